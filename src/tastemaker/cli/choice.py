"""What `auto` tried, and why it chose."""

from typing import Any

from tastemaker.cli.console import print_table, say


def print_choice(choice: dict[str, Any]) -> None:
    name = _title(choice["model"])
    if choice["reused"]:
        say(f"Using {name}, as chosen earlier. To search again: tastemaker tune")
        return
    if choice["trials"]:
        say(f"\nCompared models on {choice['validation']}.")
        rows = [
            (
                trial["model"]["name"],
                trial["score"],
                f"±{trial['margin']:.3f}",
                trial["tried"],
                _details(trial["model"]),
            )
            for trial in choice["trials"]
        ]
        print_table(["model", "NDCG@50", "95%", "tried", "best settings"], rows)
    if choice["passed_over"]:
        say("Not tried: " + "; ".join(f"{kind} ({why})" for kind, why in choice["passed_over"].items()) + ".")
    say(f"Chose {name}: {choice['reason']}.\n")


def _title(table: dict[str, Any]) -> str:
    return f"a blend of {_details(table)}" if "members" in table else str(table["name"])


def _details(table: dict[str, Any]) -> str:
    if "members" in table:
        pairs = zip(table["weights"], table["members"], strict=True)
        return ", ".join(f"{weight:.0%} {member['name']}" for weight, member in pairs)
    shown = {key: f"{value:.3g}" if isinstance(value, float) else value for key, value in table.items()}
    return " ".join(f"{key}={value}" for key, value in shown.items() if key != "name")
