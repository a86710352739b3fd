"""Look at a log before training on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tastemaker.data.columns import USUAL_NAMES, is_position, named, usual
from tastemaker.data.events import open_events
from tastemaker.data.interactions import Interactions
from tastemaker.data.profile import Profile
from tastemaker.data.settings import Source
from tastemaker.data.sources import open_table
from tastemaker.data.suspects import case_twins, likely_bots, likely_non_products
from tastemaker.data.workspace import open_workspace
from tastemaker.errors import UserError
from tastemaker.progress import stage
from tastemaker.settings import Settings


@dataclass(frozen=True)
class Exports:
    matrix: Path | None = None
    user_neighbors: Path | None = None
    item_neighbors: Path | None = None
    k: int = 50

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.matrix, self.user_neighbors, self.item_neighbors) if path]


def inspect_events(
    settings: Settings, user: str | None = None, top: int = 10, exports: Exports | None = None
) -> dict[str, Any]:
    """Everything that `tastemaker inspect` shows, as plain data."""
    exports = exports or Exports()
    inputs = {Path(one.path).resolve() for one in (*settings.source, settings.catalog) if one.path}
    for path in exports.paths:
        if path.resolve() in inputs:
            raise UserError(f"{path} is an input, and the export would replace it. Choose another name.")
    with open_events(settings.source, settings.scoring, settings.catalog) as opened:
        with stage("Reading events"):
            events = opened.cached()
        data = events.interactions()
        with stage("Looking at the data"):
            report = _report(Profile(events, data, settings.catalog, top), user)
    return report | {"written": [str(path) for path in _export(data, exports)]}


def means_a_column(value: str, source: Source) -> bool:
    """Whether `--user VALUE` names the user column, as it does for `train`, or else one user."""
    if source.path in (None, "-"):  # Standard input can be read only once.
        return source.user is None
    if is_position(value) and source.user is None and (is_position(source.item) or source.header is False):
        return True
    with open_workspace() as space:
        columns = list(open_table(space, source).fields)
    if not is_position(value) and named(value, columns):
        return True
    return source.user is None and not usual(USUAL_NAMES["user"], columns)


def _report(profile: Profile, user: str | None) -> dict[str, Any]:
    events, data = profile.events, profile.data
    number = None if user is None else data.users.find(user)
    if number == -1:
        feed = events.feeds[0]
        raise UserError(
            f"No counted event has the user '{user}' in column '{feed.user.name}'. "
            f"If you meant a column, give --user-column one of: {', '.join(list(feed.table.fields)[:30])}."
        )
    return {
        "columns": profile.columns(),
        "rows": data.rows.as_dict(),
        "dates": profile.dates(),
        "actions": profile.actions(),
        "sparsity": profile.sparsity(),
        "repeats": profile.repeats(),
        "active_users": profile.active_users(),
        "active_items": profile.active_items(),
        "reach": profile.widest_reach(),
        "likely_bots": [
            {"user_id": bot.id, "events": bot.size, "signs": bot.signs} for bot in likely_bots(events, data)
        ],
        "likely_non_products": [
            profile.item(item.id) | {"users": item.size, "signs": item.signs}
            for item in likely_non_products(events.space, data)
        ],
        "case_twins": {
            "users": case_twins(events, "user_id"),
            "items": case_twins(events, "item_id"),
        },
        "user": None if number is None else profile.preferences(number),
    }


def _export(data: Interactions, exports: Exports) -> list[Path]:
    if not exports.paths:
        return []
    from tastemaker.models.likes import Training
    from tastemaker.models.neighbors import nearest_neighbors
    from tastemaker.publish.matrix import write_matrix, write_neighbors

    scores = Training.of(data).likes.matrix.to_scipy()
    written = write_matrix(scores, data.users, data.items, exports.matrix) if exports.matrix else []
    for path, rows, ids, name in (
        (exports.user_neighbors, scores, data.users, "user_id"),
        (exports.item_neighbors, scores.T, data.items, "item_id"),
    ):
        if path:
            write_neighbors(nearest_neighbors(rows, exports.k), ids, name, path)
            written.append(path)
    return written
