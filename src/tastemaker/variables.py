"""${NAME} in a path or URL, which keeps a password out of the settings."""

import os
import re
from urllib.parse import quote

from tastemaker.errors import UserError

VARIABLE = re.compile(r"\$\{(\w+)\}")


def with_variables(place: str) -> str:
    """Replace each ${NAME} by the environment's value, percent-encoded in a URL's login or options."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"A path or URL uses ${{{match[1]}}}. Set that environment variable.")
        before, after = place[: match.start()], place[match.end() :]
        is_login = "://" in before and "/" not in before.partition("://")[2] and "@" in after
        is_option = "?" in before and before.endswith("=") and ("://" in before or place.startswith("${"))
        return quote(os.environ[match[1]], safe="") if is_login or is_option else os.environ[match[1]]

    return VARIABLE.sub(value, place)
