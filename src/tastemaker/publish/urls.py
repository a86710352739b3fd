"""Destinations' URLs and the passwords in them."""

import os
import re
from urllib.parse import quote

from tastemaker.errors import UserError

HIDDEN = "***"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD = re.compile(r"(://[^:/]*:)(.*)(?=@)|([?&]\w*pass\w*=)([^&]*)", re.DOTALL)


def with_variables(url: str) -> str:
    """Replace each ${NAME} by the environment's value, percent-encoded where it is a login."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UserError(f"publish.to names the environment variable {match[1]}, which is not set.")
        is_login = "@" in url[match.end() :] or url[: match.start()].endswith("=")
        return quote(os.environ[match[1]], safe="") if is_login else os.environ[match[1]]

    return _VARIABLE.sub(value, url)


def without_password(url: str, keep_variables: bool = False) -> str:
    def hide(match: re.Match[str]) -> str:
        label, password = match.group(1, 2) if match[1] else match.group(3, 4)
        return label + (password if keep_variables and _VARIABLE.fullmatch(password) else HIDDEN)

    return _PASSWORD.sub(hide, url)
