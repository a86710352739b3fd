import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tastemaker.errors import UserError
from tastemaker.experiments.phases import end_phase, enter_phase, fingerprint, read_phases
from tastemaker.experiments.settings import Experiment


def experiment(share=0.1, factors=64, **changes):
    arms = {"old": {"share": 1 - share}, "new": {"share": share, "settings": {"model": {"factors": factors}}}}
    return Experiment.parse({"name": "home", "control": "old", "arms": arms} | changes, "experiment")


def test_the_fingerprint_follows_what_users_get_and_not_how_it_is_judged():
    base = fingerprint(experiment())
    assert fingerprint(experiment(primary="arpu", alpha=0.01)) == base
    changed = [experiment(share=0.2), experiment(factors=32), experiment(name="cart")]
    assert len({base, fingerprint(experiment(), {"rules": {"block": [1]}}), *map(fingerprint, changed)}) == 5


def test_a_restart_or_retrain_stays_in_the_phase_and_going_back_starts_another(tmp_path):
    shares = [0.1, 0.1, 0.5, 0.1]
    labels = [enter_phase(tmp_path, experiment(share), now=now).label for now, share in enumerate(shares)]
    assert labels == ["home/1", "home/1", "home/2", "home/3"]
    phases = read_phases(tmp_path)
    assert [(phase.started, phase.ended) for phase in phases] == [(0, 2), (2, 3), (3, None)]
    assert phases[0].assignment == phases[2].assignment


def test_a_pause_or_another_experiment_ends_the_phase(tmp_path):
    enter_phase(tmp_path, experiment(), now=0)
    end_phase(tmp_path, now=1)
    enter_phase(tmp_path, experiment(), now=2)
    enter_phase(tmp_path, experiment(name="cart"), now=3)
    assert [(p.label, p.ended) for p in read_phases(tmp_path)] == [
        ("home/1", 1),
        ("home/2", 3),
        ("cart/1", None),
    ]


def test_workers_that_start_together_share_one_phase(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        entered = list(pool.map(lambda _: enter_phase(tmp_path, experiment()), range(8)))
    assert entered == read_phases(tmp_path) * 8


@pytest.mark.parametrize(("text", "message"), [(json.dumps({"format": 2}), "newer"), ("{", "damaged")])
def test_a_newer_or_damaged_file_is_refused_and_kept(tmp_path, text, message):
    (tmp_path / "phases.json").write_text(text)
    with pytest.raises(UserError, match=message):
        enter_phase(tmp_path, experiment())
    assert (tmp_path / "phases.json").read_text() == text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control": "olt"}, "Did you mean 'old'"),
        ({"primary": "arpo"}, "Did you mean 'arpu'"),
        ({"arms": {"old": {"share": 0.5}, "new": {"share": 0.1}}}, "add up to 0.6"),
        ({"arms": {"old": {"share": 1}}}, "two arms"),
        (
            {"arms": {"old": {"share": 0}, "new": {"share": 1, "folder": "m", "settings": {"a": 1}}}},
            "not both",
        ),
        ({"name": "a:b"}, "experiment.name"),
    ],
)
def test_wrong_settings_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        experiment(**changes)
