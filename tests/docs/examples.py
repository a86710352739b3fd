"""The fenced examples of the README and the manual. Each command of a shell block is one example."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.docs.not_run import NOT_RUN

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

_BLOCK = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1 *$", re.MULTILINE | re.DOTALL)
_END_OF_COMMAND = re.compile(r"(?<![\\|])\n")


class Example(NamedTuple):
    language: str
    text: str


def examples_in(markdown):
    for _, language, block in _BLOCK.findall(markdown):
        texts = _END_OF_COMMAND.split(block) if language in ("sh", "cron") else [block]
        yield from (Example(language, text.strip()) for text in texts if text.strip())


def examples_of(page):
    return list(examples_in(PAGES[page].read_text(encoding="utf-8")))


def runnable(page):
    excused = tuple(NOT_RUN.get(page, ()))
    return [example for example in examples_of(page) if not example.text.startswith(excused)]
