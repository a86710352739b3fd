import json
import subprocess
import sys
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tastemaker as tm
from tastemaker.jobs.report import read_evaluation, report_on_events, report_on_folder
from tastemaker.report import charts
from tastemaker.settings import compose_settings
from tests.evaluation.logs import table, tastes

MARKUP = '</text></svg><img src=x> & "茶" {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A log whose ids, titles and actions look like markup, and a model trained on it."""
    folder, log = tmp_path_factory.mktemp("report"), tastes().to_pydict()
    log["title"] = [f"{MARKUP} {item}" for item in log["item_id"]]
    log["user_id"] = [f"<b>{user}</b>" for user in log["user_id"]]
    log["action"] = [action.replace("buy", MARKUP) for action in log["action"]]
    pq.write_table(pa.table(log), folder / "log.parquet")
    tm.train(folder / "log.parquet", tm.ALS(factors=4), hide_seen=False).save(folder / "model")
    return folder


def opened(browser, html, width=1200):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.set_content(html)
    return page


def run(folder, *arguments):
    command = [sys.executable, "-m", "tastemaker", "report", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_a_source_gives_a_whole_page_that_loads_nothing_and_keeps_text_as_text(browser, folder):
    done = run(folder, "log.parquet", "--model", "als", "--set", "model.factors=4")
    assert done.returncode == 0, done.stderr
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((folder / "report.html").as_uri())

    assert (requests, complaints) == ([page.url], [])
    charted = page.locator(".card:has(svg) h3").all_inner_texts()
    assert charted == [
        "Quality of the lists",
        "Gain over the popular list",
        "The long tail",
        "Volume by day",
        "Loss",
    ]
    assert page.locator("img, script, b").count() == 0
    assert page.locator("#lists bdi").first.text_content().startswith(MARKUP)
    assert page.locator("#lists h3").first.text_content().startswith("User <b>")
    assert any(text.startswith("</text>") for text in page.locator("#data svg text").all_text_contents())

    page.set_viewport_size({"width": 375, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_folder_alone_shows_the_lists_that_it_serves(browser, folder):
    page = opened(browser, report_on_folder(folder / "model", compose_settings(None, {})).html)
    card = page.locator("#lists .card").first
    served = tm.load(folder / "model").recommend(card.locator("h3").text_content().removeprefix("User "), 8)
    assert card.locator("ol").last.locator("bdi").all_text_contents() == [
        f"{MARKUP} {one.item_id}" for one in served
    ]
    assert "--events SOURCE" in page.inner_text("#comparison")


def test_a_folder_is_tested_as_it_was_trained(browser, folder):
    done = run(folder, "model", "--events", "log.parquet", "--out", "tested.html")
    assert done.returncode == 0, done.stderr
    expected = tm.evaluate(folder / "log.parquet", tm.ALS(factors=4), hide_seen=False).models["als"]["ndcg"]
    page = opened(browser, (folder / "tested.html").read_text(encoding="utf-8"))
    assert page.locator("#comparison td").first.inner_text().startswith(f"{expected.value:.4f}")


def test_a_saved_evaluation_can_be_shown(browser, folder, tmp_path):
    evaluation = tm.evaluate(folder / "log.parquet", "item-knn")
    (saved := tmp_path / "saved.json").write_text(json.dumps(asdict(evaluation)))
    assert read_evaluation(saved) == evaluation
    page = opened(browser, report_on_folder(folder / "model", compose_settings(None, {}), evaluation).html)
    assert "item-knn" in page.locator("#comparison svg text").all_text_contents()

    saved.write_text(json.dumps(asdict(evaluation) | {"format": 2}))
    with pytest.raises(tm.UserError, match="this version"):
        read_evaluation(saved)


def test_the_automatic_choice_shows_its_trials_and_owns_up_to_hindsight(browser, tmp_path):
    pq.write_table(tastes(), log := tmp_path / "log.parquet")
    tm.train(log, "auto", settings={"model.models": ["popular", "item-knn"]}).save(tmp_path / "model")
    page = opened(
        browser, report_on_folder(tmp_path / "model", compose_settings(None, {"source.path": log})).html
    )
    drawn = page.locator(".card", has_text="The automatic choice").locator("text").all_text_contents()
    assert {"popular", "item-knn"} <= set(drawn)
    assert "flatters" in page.inner_text("#comparison")


def test_a_source_that_has_gone_costs_only_the_comparison(folder):
    report = report_on_folder(folder / "model", compose_settings(None, {"source.path": folder / "gone.csv"}))
    assert "gone.csv" in report.notes[0]
    assert "The long tail" in report.html


@pytest.mark.parametrize("dropped", [[], ["timestamp"]])
def test_a_log_of_one_event_still_has_a_report(tmp_path, dropped):
    pq.write_table(table((1, 1, 0)).drop_columns(dropped), tmp_path / "log.parquet")
    report = report_on_events(compose_settings(None, {"source.path": tmp_path / "log.parquet"}))
    assert report.notes[0].startswith("Nothing could be tested.")
    assert "User 1" in report.html


def test_the_page_never_replaces_a_data_file(folder):
    done = run(folder, "model", "--out", "log.parquet")
    assert (done.returncode, ".html" in done.stderr) == (2, True)


def test_an_interval_is_drawn_to_scale(browser):
    rows = [charts.Interval("wide", 0.2, (-0.1, 0.3)), charts.Interval("<i>narrow</i>", 0.15, (0.1, 0.2))]
    page = opened(browser, charts.interval_chart(rows, "Lift", reference=0))
    boxes = page.locator(".mark-rule.role-mark line").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )
    zero, wide, narrow = boxes
    assert wide["width"] == pytest.approx(4 * narrow["width"], rel=0.01)
    assert zero["x"] == pytest.approx(wide["x"] + wide["width"] / 4, abs=1)
    assert "<i>narrow</i>" in page.locator("text").all_text_contents()
