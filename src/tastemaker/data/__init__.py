"""From sources to one events relation, to scores, to interactions; and the item catalog."""
