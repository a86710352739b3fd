import csv
import json

import pytest
from typer import Typer
from typer.testing import CliRunner

from tastemaker.cli.inspect import inspect


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    app = Typer()
    app.command()(inspect)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def report(run):
    return lambda *arguments: json.loads(run(*arguments, "--json").stdout)


@pytest.fixture
def log(tmp_path):
    def write(header, rows, name="events.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header.split(), *rows] if header else rows)
        return tmp_path / name

    return write
