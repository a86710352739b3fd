"""What a worker tells the process that draws its figures."""

from pathlib import Path

from pydantic import BaseModel

from tastemaker.experiments.settings import Experiment
from tastemaker.resources import Resources


class Order(BaseModel):
    """Holds no URL, and so no password."""

    folder: Path
    log: Path
    experiment: Experiment | None
    resources: Resources
