"""tastemaker recommend, and tastemaker similar"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.console import err, plain, print_json, print_table, say
from tastemaker.errors import UserError

if TYPE_CHECKING:
    from tastemaker.recommender.lists import Recommendation
    from tastemaker.recommender.recommender import Recommender

_RULES = "Rules, on top of those that the model was trained with"

Everyone = Annotated[bool, Option("--all", help="Every list, streamed to the file --to.")]
Target = Annotated[Path | None, Option("--to", metavar="FILE", help="A .parquet, .csv or .jsonl file.")]
Compact = Annotated[bool, Option("--compact", help="In Parquet, write one row a list.")]
Categories = Annotated[
    list[str] | None, Option("--category", help="Only this category.", rich_help_panel=_RULES)
]
Deny = Annotated[str | None, Option(metavar="ID,ID", help="Never these items.", rich_help_panel=_RULES)]
RuleOverrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Any rule, such as rules.where.price.max=20.",
        rich_help_panel=_RULES,
    ),
]


def recommend(
    folder: options.Folder,
    user: Annotated[
        str | None, Option(metavar="ID", help="A user. A stranger gets the popular list.")
    ] = None,
    history: Annotated[
        str | None, Option(metavar="ID,ID", help="Items liked, alone or added to --user.")
    ] = None,
    everyone: Everyone = False,
    n: options.Count = 10,
    to: Target = None,
    compact: Compact = False,
    candidates: Annotated[
        str | None, Option(metavar="ID,ID", help="Rank only these.", rich_help_panel=_RULES)
    ] = None,
    category: Categories = None,
    deny: Deny = None,
    overrides: RuleOverrides = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """List the best items for a user, for a history, or for everyone."""
    if everyone == (user is not None or history is not None):
        raise UserError("Say whom the lists are for: --user ID, --history ID,ID or --all.")
    from tastemaker.recommender.recommender import Recommender
    from tastemaker.resources import Resources, limited_to

    recommender, rules = Recommender.load(folder), _rules(overrides, category, deny, candidates)
    if everyone:
        with limited_to(Resources(threads=threads)):
            _write(recommender.recommend_all(n, rules=rules), to, compact, as_json)
        return
    if user is not None and recommender.data.users.find(user) < 0:
        err.print(plain(f"The model has no user '{user}'."))
    items = recommender.recommend(user, n, history=split_ids(history), rules=rules)
    _show(recommender, items, ("user_id", user or "", "item_id"), to, compact, as_json)


def similar(
    folder: options.Folder,
    item: Annotated[str | None, Option(metavar="ID", help="List items like this one.")] = None,
    user: Annotated[str | None, Option(metavar="ID", help="List users like this one.")] = None,
    everyone: Everyone = False,
    n: options.Count = 10,
    to: Target = None,
    compact: Compact = False,
    category: Categories = None,
    deny: Deny = None,
    overrides: RuleOverrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List similar items or users."""
    if [item is not None, user is not None, everyone].count(True) != 1:
        raise UserError("Give one of --item ID, --user ID or --all.")
    if user is not None and (to or category or deny or overrides):
        raise UserError("Rules and --to are for items. For similar users, use --json.")
    from tastemaker.recommender.recommender import Recommender

    recommender, rules = Recommender.load(folder), _rules(overrides, category, deny)
    if item is not None:
        if recommender.data.items.find(item) < 0:
            err.print(plain(f"The model has no item '{item}'."))
        items = recommender.similar_items(item, n, rules=rules)
        _show(recommender, items, ("item_id", item, "similar_id"), to, compact, as_json)
    elif user is not None:
        users = [(str(other), score) for other, score in recommender.similar_users(user, n)]
        if as_json:
            print_json({"users": [{"user_id": other, "score": score} for other, score in users]})
        else:
            print_table(["user", "similarity"], users)
    else:
        _write(recommender.similar_all(n, rules=rules), to, compact, as_json)


def print_list(recommender: "Recommender", items: Sequence["Recommendation"], heading: str = "") -> None:
    titles = recommender.titles([item.item_id for item in items])
    shown = 5 if any(titles) else 4
    rows = [
        (rank, str(item.item_id), item.score, item.source, title)[:shown]
        for rank, (item, title) in enumerate(zip(items, titles, strict=True), 1)
    ]
    print_table(["rank", "item", "score", "source", "title"][:shown], rows, heading)


def _show(
    recommender: "Recommender",
    items: Sequence["Recommendation"],
    owner: tuple[str, str, str],
    to: Path | None,
    compact: bool,
    as_json: bool,
) -> None:
    from tastemaker.recommender.answers import list_body, list_table

    if to:
        _write(list_table(recommender.data, items, *owner).to_reader(), to, compact, as_json)
    elif as_json:
        print_json(list_body(items, recommender.version))
    else:
        print_list(recommender, items)


def _write(lists: Any, to: Path | None, compact: bool, as_json: bool) -> None:
    from tastemaker.publish.files import write_lists

    if to is None:
        raise UserError("--all needs a file to write, such as --to lists.parquet.")
    entries = write_lists(lists, to, compact)
    if as_json:
        print_json({"path": str(to), "entries": entries})
    else:
        say(f"Wrote {entries:,} entries to {to}.")


def _rules(
    overrides: list[str] | None, categories: list[str] | None, deny: str | None, allow: str | None = None
) -> Any:
    if not (overrides or categories or deny or allow):
        return None
    from tastemaker.settings import compose_settings, split_overrides

    changes = split_overrides(overrides)
    if other := [key for key in changes if not key.startswith("rules.")]:
        raise UserError(f"Only rules.* can be set here. To change {other[0]}, train again.")
    flags = {
        "rules.categories": categories or None,
        "rules.deny": split_ids(deny),
        "rules.allow": split_ids(allow),
    }
    return compose_settings(None, flags | changes).rules


def split_ids(ids: str | None) -> list[str] | None:
    return None if ids is None else [one.strip() for one in ids.split(",")]
