"""The [store] table."""

from pathlib import Path

from pydantic import PositiveInt

from tastemaker.section import Section
from tastemaker.store.folder import KEPT_VERSIONS


class StoreSettings(Section):
    path: Path = Path("model")
    """The model folder. --out sets it."""
    keep: PositiveInt = KEPT_VERSIONS
    """Versions kept for rollback, the current one included."""
