"""tastemaker explain"""

from typing import Annotated

from typer import Option

from tastemaker.cli import options
from tastemaker.cli.console import print_json, print_table, say
from tastemaker.cli.recommend import split_ids
from tastemaker.errors import UserError


def explain(
    folder: options.Folder,
    item: Annotated[str, Option(metavar="ID", help="The recommended item.")],
    user: Annotated[str | None, Option(metavar="ID", help="Whom it is for.")] = None,
    history: Annotated[
        str | None, Option(metavar="ID,ID", help="Items liked, alone or added to --user.")
    ] = None,
    n: Annotated[int, Option("-n", min=1, help="Reasons to show. The rest are summed.")] = 10,
    as_json: options.AsJson = False,
) -> None:
    """Show the past items or neighbours behind a recommendation."""
    if user is None and history is None:
        raise UserError("Say whom the item is for: --user ID or --history ID,ID.")
    from tastemaker.recommender.recommender import Recommender

    recommender = Recommender.load(folder)
    found = recommender.explain(user, item, history=split_ids(history))
    if as_json:
        reasons = [{**reason._asdict(), "id": str(reason.id)} for reason in found.reasons]
        print_json({"item_id": item, **found._asdict(), "reasons": reasons})
        return
    shown, rest = found.reasons[:n], found.reasons[n:]
    title, *titles = recommender.titles([item, *(reason.id for reason in shown)])
    say(f"{title or item} scores {found.score:.4g}, from {found.source}.")
    if not found.eligible:
        say("It is not listed: it is seen, unavailable or ruled out.")
    rows: list[tuple[object, ...]] = [
        (
            reason.contribution,
            reason.model,
            f"{reason.kind} {reason.id}",
            None if reason.kind == "user" else own,
        )
        for reason, own in zip(shown, titles, strict=True)
    ]
    if rest:
        rows.append((sum(reason.contribution for reason in rest), "", f"{len(rest):,} more", None))
    print_table(["contribution", "model", "because of", "title" if title else ""], rows)
