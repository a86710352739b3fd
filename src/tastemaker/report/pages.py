"""HTML from Jinja2 templates. Every value is escaped unless it is `Markup`, as charts are."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from tastemaker.errors import needs_extra

with needs_extra("report"):
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(template: str, package: str = "tastemaker.report", /, **context: Any) -> str:
    """A template in `package`/templates, which may extend base.html and import components.html."""
    return _environment(package).get_template(template).render(context)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tastemaker.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "percent": _percent, "day": _day}
    return environment


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _day(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()
