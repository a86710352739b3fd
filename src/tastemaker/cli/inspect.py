"""tastemaker inspect"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.console import err, plain, print_json, print_table, say
from tastemaker.errors import UserError

Row = dict[str, Any]
_EXPORTS = "Exports for other programs"
_OFTEN_REPEATED = 0.2


def inspect(
    source: options.SourcePath = None,
    items: options.Items = None,
    user: Annotated[
        str | None, Option(metavar="COL|ID", help="The user column if it names one; else a user to show.")
    ] = None,
    user_id: Annotated[str | None, Option(metavar="ID", help="Show this user's preferences.")] = None,
    user_column: Annotated[str | None, Option(metavar="COL", help="The user column.")] = None,
    item: options.ItemColumn = None,
    time: options.TimeColumn = None,
    action: options.ActionColumn = None,
    score: options.Score = None,
    top: Annotated[int, Option("-n", min=1, help="Rows in each ranking.")] = 10,
    matrix: Annotated[
        Path | None, Option(help="The scores as .npz or .csv, with id maps.", rich_help_panel=_EXPORTS)
    ] = None,
    neighbors: Annotated[
        Path | None,
        Option(help="Each user's nearest, as .csv, .parquet or .jsonl.", rich_help_panel=_EXPORTS),
    ] = None,
    item_neighbors: Annotated[
        Path | None, Option(help="The same for items.", rich_help_panel=_EXPORTS)
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="Neighbours for each.", rich_help_panel=_EXPORTS)] = 50,
    config: options.Config = None,
    overrides: options.Overrides = None,
    threads: options.Threads = None,
    memory: options.Memory = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what a log holds, how it was understood, and what looks wrong in it."""
    from tastemaker.jobs.inspect import Exports, inspect_events, means_a_column
    from tastemaker.resources import limited_to
    from tastemaker.settings import Settings, load_settings

    def settings_with(column: str | None) -> Settings:
        flags = options.source_flags(source, items, column, item, time, action, score)
        return load_settings(
            config, overrides, flags | {"resources.threads": threads, "resources.memory": memory}
        )

    settings = settings_with(user_column)
    with limited_to(settings.resources):
        if user is not None and settings.source:
            if user_id is not None and user_column is not None:
                raise UserError(
                    "--user stands for --user-id or --user-column, and both are given. Leave it out."
                )
            if user_column is None and (user_id is not None or means_a_column(user, settings.source[0])):
                settings, meaning = settings_with(user), "a column. For one user's preferences, use --user-id"
            else:
                user_id, meaning = user, "a user's id. For a column, use --user-column"
            err.print(plain(f"--user {user} is taken as {meaning}."), style="dim")
        report = inspect_events(settings, user_id, top, Exports(matrix, neighbors, item_neighbors, k))
    if as_json:
        print_json(report)
        return
    _show_log(report)
    _show_shape(report, settings.scoring.hide_seen is True)
    _show_suspects(report, top)
    if preferences := report["user"]:
        counts = f"likes {preferences['liked']:,} items and dislikes {preferences['disliked']:,}"
        _table(f"User {preferences['user_id']} {counts}", preferences["items"])
        _table("Their categories", preferences["categories"])
    for path in report["written"]:
        say(f"Wrote {path}")


def _show_log(report: Row) -> None:
    for name in dict.fromkeys(row["source"] for row in report["columns"]):
        _table(
            f"Columns of {name}",
            [row | {"source": None} for row in report["columns"] if row["source"] == name],
        )
    rows = report["rows"]
    say(f"Rows: {rows['read']:,} read, {rows['kept']:,} kept")
    for reason, count in rows["dropped"].items():
        say(f"  {count:,} dropped: {reason}")
    if dates := report["dates"]:
        say(f"Dates: {dates['first']} to {dates['last']}, with events on {dates['active_days']:,} days")
        if dates["as_of"] and dates["as_of"] != dates["last"]:
            say(f"  Training takes {dates['as_of']} as the end of the log.")
    say("" if dates else "Dates: none. If a column holds them, name it with --time.\n")
    _table("Actions", report["actions"])
    weights = {row["action"]: row["suggested_weight"] for row in report["actions"] if row["suggested_weight"]}
    if len(weights) > 1:
        entries = ", ".join(f"{_toml(action)} = {weight:g}" for action, weight in weights.items())
        say(f"To weigh actions by their rarity, put under [scoring]:\n  weights = {{ {entries} }}\n")


def _show_shape(report: Row, hides_seen: bool) -> None:
    shape, repeats = report["sparsity"], report["repeats"]
    say(
        "Matrix: {users:,} users x {items:,} items, with {pairs:,} liked pairs\n"
        "  Density {percent:.3g}%, sparsity {rest:.6g}%\n"
        "  The median user likes {median_items_a_user:g} items; {users_with_one_item:,} like only one\n"
        "  The median item has {median_users_an_item:g} users; {items_nobody_likes:,} have none".format(
            **shape, percent=100 * shape["density"], rest=100 - 100 * shape["density"]
        )
    )
    later = repeats["on_a_later_day"]
    say(
        f"Repeat rate: {repeats['rate']:.1%} of events"
        + ("" if later is None else f"; {later:.1%} on a later day")
    )
    if hides_seen and (repeats["rate"] if later is None else later) > _OFTEN_REPEATED:
        say("  Users often come back, yet seen items are hidden. To show them: scoring.hide_seen = false")
    say("")
    _table("Most active users", report["active_users"])
    _table("Most active items", report["active_items"])
    _table("Widest reach, with each user's scores adding up to 1", report["reach"])


def _show_suspects(report: Row, top: int) -> None:
    bots, items = report["likely_bots"], report["likely_non_products"]
    if _findings("Likely bots", bots, top):
        say("To limit what one account can add, set scoring.max_user_total.\n")
    if _findings("Likely non-products", items, top):
        denied = ", ".join(_toml(row["item_id"]) for row in items[:top])
        say(f"To keep those that you agree with out of lists, put under [rules]:\n  deny = [{denied}]\n")
    twins = [{"kind": kind, "ids": ids} for kind, groups in report["case_twins"].items() for ids in groups]
    if _findings("Ids that differ only by case", twins, top):
        say("Each counts as an id of its own. If they are the same, mend them at the source.\n")


def _findings(title: str, rows: Sequence[Row], top: int) -> bool:
    if not rows:
        say(f"{title}: none found\n")
    _table(title + (f" ({top} of {len(rows):,}; --json has all)" if len(rows) > top else ""), rows[:top])
    return bool(rows)


def _table(title: str, rows: Sequence[Row]) -> None:
    """Leaves out empty columns."""
    if rows:
        names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
        cells = [[_cell(name, row[name]) for name in names] for row in rows]
        print_table([name.replace("_", " ") for name in names], cells, title)
        say("")


def _cell(name: str, value: Any) -> object:
    if isinstance(value, list):
        return "; ".join(value)
    return f"{value:6.1%}" if name == "share" else value


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
