"""A reader who types a page's examples one after another, in the working folder."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import tomli_w
from typer.testing import CliRunner

from tastemaker.cli.app import app
from tastemaker.settings import load_settings
from tests import servers

_ADDRESS = re.compile(r"(?:(?<!hive)://(?:[^\s/@]*@)?|(?=localhost|\b[\w.-]+:\d{4,5}\b))([\w.:-]+)")
_USUAL_TABLES = {"source": {"path": "events.csv"}, "catalog": {"path": "products.csv"}}


class Reader(ExitStack):
    """Each language has a method, which raises if the example fails. Leaving stops the servers."""

    def __init__(self):
        super().__init__()
        self.moved = {}
        """What the page says, such as an address, and the test's own that replaces it."""
        self.names = {}
        """The globals of the page's Python."""
        self.config = Path("example.toml")
        """Where each TOML example goes. Most are asides, which the page's later commands must not read."""
        self.job = "tastemaker train --force --out trial"
        """The command that puts it to use."""
        self.database = None
        self._settings = ""
        self._answers = []

    def follow(self, example):
        run = getattr(self, f"_{example.language}", None)
        assert run, f"Nothing runs '{example.language}' examples. Teach Reader, or list it in not_run.py."
        text = example.text
        for written, ours in self.moved.items():
            text = text.replace(written, ours)
        ours = {address for moved in self.moved.values() for address in _ADDRESS.findall(moved)}
        others = set(_ADDRESS.findall(text)) - ours
        assert not others, f"The test has no server for {others}. Start one in scenes.py."
        try:
            run(text)
        except Exception as error:
            error.add_note(f"In the example:\n{example.text}")
            raise

    def type(self, command):
        """Run a shell command. Tastemaker's run in this process, which saves a second of imports each."""
        if not command.startswith("tastemaker "):
            return _bash(command)
        words = _bash(f"""tastemaker() {{ printf '%s\\0' "$@"; }}\n{command}""").split("\0")[:-1]
        if words[0] == "serve":
            return self._serve(words)
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def _serve(self, words):
        port = servers.free_port()
        command = [sys.executable, "-m", "tastemaker", *words, "--port", port, "--workers", 1]
        self.enter_context(
            servers.running(command, lambda: servers.answers(f"http://127.0.0.1:{port}/readyz"))
        )
        self.moved["localhost:8000"] = f"127.0.0.1:{port}"

    def _sh(self, text):
        self._answers.append(self.type(text))

    def _cron(self, text):
        """A variable, or a job after its five times. A job that prints has mailed someone a problem."""
        if not re.match(r"\w+=", text):
            assert _bash(text.split(maxsplit=5)[5]) == ""

    def _toml(self, text):
        """Settings add to the page's earlier ones, unless they repeat a table."""
        try:
            tomllib.loads(joined := f"{self._settings}\n{text}")
        except tomllib.TOMLDecodeError:
            joined = text
        self._settings = joined
        self.config.write_text(tomli_w.dumps(_USUAL_TABLES | tomllib.loads(joined)))
        load_settings(self.config)
        if self.job:
            self.type(f"{self.job} --config {self.config}")

    def _python(self, text):
        exec(text, self.names)

    def _php(self, text):
        strict = "set_error_handler(fn ($level, $message) => throw new ErrorException($message));"
        subprocess.run([servers.program("php", "php-cli"), "-r", strict + text], check=True)

    def _sql(self, text):
        assert self.database.run(text)

    def _json(self, text):
        """A sample answer has the keys of a real one that the page has fetched."""
        real = [json.loads(answer) for answer in self._answers if answer and answer.startswith("{")]
        assert _keys(json.loads(text)) in [_keys(answer) for answer in real]


def _keys(value):
    if isinstance(value, list):
        return [_keys(first) for first in value[:1]]
    return {key: _keys(inner) for key, inner in value.items()} if isinstance(value, dict) else None


def _bash(command):
    for name in {"curl", "jq"}.intersection(command.split()):
        servers.program(name)
    strict_curl = """curl() { command curl --silent --fail-with-body --noproxy '*' "$@"; }"""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"{strict_curl}\n{command}"],
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
