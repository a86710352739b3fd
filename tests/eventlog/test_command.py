import json
import signal
import subprocess
import sys

import pytest
from typer import Typer
from typer.testing import CliRunner

from tastemaker.cli.ingest import ingest
from tastemaker.eventlog.log import EventLog
from tests.collectors import eventually
from tests.eventlog.helpers import items, message


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.log").write_bytes(b"\n".join([*[message(0, event_id="a")] * 2, b"oops", message(1)]))
    app = Typer()
    app.command()(ingest)
    return lambda line: CliRunner().invoke(app, line)


def test_every_message_is_accounted_for(run):
    result = run("model --file events.log --once --feed-state --json")
    assert json.loads(result.stdout) == {
        "messages": 4,
        "stored": 2,
        "rejected": 1,
        "duplicates": 1,
        "erased": 0,
    }


def test_a_file_on_the_command_line_replaces_the_configured_brokers(run, tmp_path):
    (tmp_path / "tastemaker.toml").write_text('[ingest]\nbrokers = "127.0.0.1"\n[eventlog]\npath = "log"')
    said = run("model --file events.log --once").stdout
    assert "stored 3 events in log" in said and "_dead_letters.jsonl" in said


def test_no_source_names_both_kinds(run):
    assert "--brokers (ingest.brokers) or --file" in str(run("model").exception)


def test_sigterm_ends_it_cleanly(run, tmp_path):
    program = "import typer; from tastemaker.cli.ingest import ingest; typer.run(ingest)"
    command = [sys.executable, "-c", program, "model", "--file", "events.log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: items(EventLog(tmp_path / "model" / "events")))
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Read 4 messages" in process.stdout.read()
    assert process.returncode == 0
