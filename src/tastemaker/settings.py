"""tastemaker.toml: every package's settings in one file."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tastemaker.data.settings import CatalogSource, Scoring, Source
from tastemaker.errors import UserError
from tastemaker.evaluation.settings import EvaluationSettings
from tastemaker.eventlog.settings import EventLogSettings, IngestSettings
from tastemaker.experiments.settings import Experiment
from tastemaker.publish.settings import PublishSettings
from tastemaker.recommender.settings import Rules
from tastemaker.resources import Resources
from tastemaker.section import Section
from tastemaker.server_settings import ServerSettings
from tastemaker.spark.settings import SparkSettings
from tastemaker.state.settings import StateSettings
from tastemaker.store.settings import StoreSettings

DEFAULT_FILE = Path("tastemaker.toml")


class Settings(Section):
    source: list[Source] = Field(default_factory=list)
    """[source] for one, or [[source]] for each of several."""
    catalog: CatalogSource = Field(default_factory=CatalogSource)
    scoring: Scoring = Field(default_factory=Scoring)
    model: dict[str, Any] = Field(default_factory=dict)
    """`name`, and that model's Python arguments."""
    rules: Rules = Field(default_factory=Rules)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    resources: Resources = Field(default_factory=Resources)
    publish: PublishSettings = Field(default_factory=PublishSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    state: StateSettings = Field(default_factory=StateSettings)
    eventlog: EventLogSettings = Field(default_factory=EventLogSettings)
    ingest: IngestSettings = Field(default_factory=IngestSettings)
    spark: SparkSettings = Field(default_factory=SparkSettings)
    experiment: Experiment | None = None

    @field_validator("source", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, dict) else given


def load_settings(
    config: Path | None, overrides: Sequence[str] | None = None, flags: Mapping[str, Any] | None = None
) -> Settings:
    """Read `config`, or else ./tastemaker.toml if it exists. Then apply `flags`, then each KEY=VALUE."""
    if config is None and DEFAULT_FILE.is_file():
        config = DEFAULT_FILE
    return compose_settings(config, {**(flags or {}), **split_overrides(overrides)})


def compose_settings(config: Path | None, changes: Mapping[str, Any]) -> Settings:
    """`changes` has dotted keys, such as "model.factors". A value of None changes nothing."""
    tables = {} if config is None else _read(config)
    changes = {key: value for key, value in changes.items() if value is not None}
    named = tables["model"].get("name") if isinstance(tables.get("model"), dict) else None
    if named and changes.get("model.name", named) != named:
        del tables["model"]  # Its keys belong to the other model.
    if "source.path" in changes and isinstance(tables.get("source"), list) and len(tables["source"]) > 1:
        raise UserError(
            f"{config} lists several sources, so a SOURCE cannot replace them. Give one or the other."
        )
    for key, value in changes.items():
        _assign(tables, key.split("."), value, key)
    return Settings.parse(tables)


def split_overrides(overrides: Sequence[str] | None) -> dict[str, Any]:
    """Each KEY=VALUE, with the value read as TOML or else as bare text."""
    return dict(map(_split_override, overrides or ()))


def _read(config: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(
            f"Cannot read {config}: {error.strerror}. `tastemaker init shop` writes one."
        ) from None
    except ValueError as error:
        raise UserError(f"{config} is not valid UTF-8 TOML: {error}") from None


def _split_override(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"--set takes KEY=VALUE, such as model.factors=64, not '{override}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text


def _assign(table: Any, path: list[str], value: Any, key: str) -> None:
    """A key under a list of tables, such as [[source]], is set in each."""
    if isinstance(table, list):
        for member in table:
            _assign(member, path, value, key)
    elif not isinstance(table, dict):
        raise UserError(f"Cannot set {key}: '{path[0]}' would be inside a plain value.")
    elif len(path) == 1:
        table[path[0]] = value
    else:
        _assign(table.setdefault(path[0], {}), path[1:], value, key)
