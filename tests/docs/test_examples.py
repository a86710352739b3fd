"""Every fenced example is run, in its page's order, or is listed in not_run.py with the reason."""

import os
import shutil
import subprocess
import sys

import pytest

from tastemaker.errors import UserError
from tests.docs.examples import PAGES, ROOT, examples_in, examples_of, runnable
from tests.docs.not_run import NOT_RUN
from tests.docs.scenes import SCENES
from tests.servers import program


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page) and page != "spark.md"])
def test_a_page_works_as_written(page, reader, request):
    if page in SCENES:
        SCENES[page](reader, request.getfixturevalue)
    for example in runnable(page):
        reader.follow(example)


def test_the_spark_page_works_as_written(samples, tmp_path):
    pytest.importorskip("pyspark", reason="install the 'spark' extra to run this test")
    program("java", "Java 17")
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    command, environment = [sys.executable, "-m", "tests.docs.on_spark"], {"PYTHONPATH": str(ROOT)}
    subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)
    written = {table.name for table in tmp_path.glob("spark-warehouse/recs.db/*")}
    assert written == {"scores", "top500"}


@pytest.mark.parametrize("page", NOT_RUN)
def test_each_excuse_still_has_its_example(page):
    texts = [example.text for example in examples_of(page)]
    assert [start for start in NOT_RUN[page] if not any(text.startswith(start) for text in texts)] == []


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "echo fine\ntastemaker inspect \\\n  events.csv --wrong", "No such option"),
        ("sh", "cat absent.log |\n  cat", "absent.log"),
        ("toml", "[scoring]\nwindow_day = 15", "window_days"),
        ("toml", '[model]\nname = "als"\nfactor = 8', "factors"),
        ("python", "import tastemaker as tm\ntm.train('absent.csv')", "absent.csv"),
        ("toml", '# to = "redis://cache.invalid/0"', "no server for"),
        ("ruby", "puts 1", "Nothing runs"),
    ],
)
def test_a_wrong_example_fails(reader, language, text, complaint):
    with pytest.raises((AssertionError, UserError), match=complaint):
        for example in examples_in(f"```{language}\n{text}\n```\n"):
            reader.follow(example)
