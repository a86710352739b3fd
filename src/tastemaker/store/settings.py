"""The [store] table."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from tastemaker.section import Section
from tastemaker.store.folder import KEPT_VERSIONS


class StoreSettings(Section):
    path: Path = Path("model")
    """The model folder. --out sets it."""
    keep: PositiveInt = KEPT_VERSIONS
    """Versions kept for rollback, the current one included."""
    learn_from_log: bool = True
    """Train on the event log beside the sources. Turn it off if the sources hold the same events."""
    min_data_ratio: float = Field(0.5, ge=0, le=1)
    """Refuse a model with less than this share of the current one's users or pairs."""
    min_quality_ratio: float = Field(0.5, ge=0, le=1)
    """Refuse a model that finds less than this share of the likes that the current one finds."""
    max_model_age_hours: PositiveFloat = 48
    """`status` fails if the current model was trained longer ago."""
    max_event_age_hours: PositiveFloat = 48
    """`status` fails if the newest event that the model learned from is older."""
