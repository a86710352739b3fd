"""All that `tastemaker train` does: train, save and report."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tastemaker.data.interactions import BadRow
from tastemaker.jobs.summary import summarise
from tastemaker.jobs.train import train_recommender
from tastemaker.resources import limited_to
from tastemaker.settings import Settings


def run_training(settings: Settings) -> dict[str, Any]:
    folder = settings.store.path
    with limited_to(settings.resources):
        recommender = train_recommender(settings)
        recommender.save(folder, settings.store.keep)
        bad_rows = _save_bad_rows(recommender.data.bad_rows, folder / "bad_rows.jsonl")
        return {**summarise(recommender), "folder": str(folder), "bad_rows": bad_rows}


def _save_bad_rows(rows: Sequence[BadRow], path: Path) -> str | None:
    if not rows:
        path.unlink(missing_ok=True)
        return None
    path.write_text(
        "".join(json.dumps(asdict(row), ensure_ascii=False) + "\n" for row in rows), encoding="utf-8"
    )
    return str(path)
