"""The base of every settings class."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tastemaker.errors import UserError, did_you_mean, problem_text


class Section(BaseModel):
    """One table of tastemaker.toml. Its keys are also its Python arguments."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"There is no setting '{key}'. {did_you_mean(str(key), known)}")
        return given

    @classmethod
    def parse(cls, given: dict[str, Any], table: str = "") -> Self:
        """Validate settings that a user wrote, naming each wrong one by its dotted key under `table`."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise UserError("\n".join(problem_text(problem, table) for problem in error.errors())) from None
