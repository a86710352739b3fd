from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse import load_npz

from tastemaker.data.events import open_events
from tastemaker.data.settings import Scoring, Source
from tastemaker.errors import UserError

USERS = [f"用户{n:02}" for n in range(30)]
ITEMS = ["007", "7", "a,b", 'say "hi"', *(f"z{n:02}" for n in range(16))]


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    return (rng.uniform(1, 9, (30, 20)) * (rng.random((30, 20)) < 0.4)).astype(np.float32)


@pytest.fixture
def events(log, scores):
    return log("user item value", [(USERS[u], ITEMS[i], scores[u, i]) for u, i in np.argwhere(scores)])


@pytest.mark.parametrize("name", ["scores.npz", "scores.csv"])
def test_the_matrix_comes_with_its_id_maps(run, events, scores, name):
    run(events, "--score", "value", "--matrix", name)

    written = load_npz(name).toarray() if name.endswith("npz") else np.loadtxt(name, delimiter=",")
    np.testing.assert_allclose(written, scores, rtol=1e-6)
    assert Path("scores.users.txt").read_text(encoding="utf-8").splitlines() == USERS
    assert Path("scores.items.txt").read_text(encoding="utf-8").splitlines() == ITEMS


@pytest.mark.parametrize(("flag", "ids"), [("--neighbors", USERS), ("--item-neighbors", ITEMS)])
def test_neighbours_equal_brute_force(run, events, scores, flag, ids):
    run(events, "--score", "value", flag, "near.parquet", "-k", 3)

    rows = scores if ids is USERS else scores.T
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    cosines = unit @ unit.T - 2 * np.eye(len(ids))
    expected = [
        (ids[row], ids[other], rank, pytest.approx(cosines[row, other], abs=1e-5))
        for row in range(len(ids))
        for rank, other in enumerate(np.argsort(-cosines[row])[:3], 1)
    ]
    assert [tuple(row.values()) for row in pq.read_table("near.parquet").to_pylist()] == expected


def test_a_refused_export_writes_nothing(run, events, monkeypatch):
    monkeypatch.setattr("tastemaker.publish.matrix.MOST_DENSE_CELLS", 100)
    with pytest.raises(UserError, match=r"30 x 20.*Use \.npz"):
        run(events, "--matrix", "scores.csv")
    assert list(events.parent.iterdir()) == [events]


def test_an_export_never_replaces_the_log(run, events):
    before = events.read_bytes()
    with pytest.raises(UserError, match="is an input"):
        run(events, "--matrix", events.name)
    assert events.read_bytes() == before


@pytest.mark.parametrize("name", ["scores.npz", "scores.csv"])
def test_the_matrix_reads_back_as_a_source(run, events, scores, name):
    run(events, "--score", "value", "--matrix", name)

    source = Source(path=name, format="matrix", user_ids="scores.users.txt", item_ids="scores.items.txt")
    with open_events([source], Scoring()) as reopened:
        data = reopened.interactions()
    assert (data.users.ids.to_pylist(), data.items.ids.to_pylist()) == (USERS, ITEMS)
    np.testing.assert_allclose(data.histories.totals, scores[scores > 0], rtol=1e-6)
