"""Ids, rules, the fallback chain and explanations, written once for every model and interface."""
