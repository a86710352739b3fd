"""Destinations' URLs and the passwords in them."""

import re

from tastemaker.variables import VARIABLE

HIDDEN = "***"
_PASSWORD = re.compile(r"(://[^:/]*:)(.*)(?=@)|([?&]\w*pass\w*=)([^&]*)", re.DOTALL)


def without_password(url: str, keep_variables: bool = False) -> str:
    def hide(match: re.Match[str]) -> str:
        label, password = match.group(1, 2) if match[1] else match.group(3, 4)
        return label + (password if keep_variables and VARIABLE.fullmatch(password) else HIDDEN)

    return _PASSWORD.sub(hide, url)
