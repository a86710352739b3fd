import json
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from tastemaker.data.histories import PAIR_COLUMNS
from tastemaker.errors import UserError
from tastemaker.eventlog.event import Event
from tastemaker.jobs.checks import require_finite
from tastemaker.jobs.erase import erase_users
from tastemaker.jobs.rollback import roll_back
from tastemaker.jobs.shared_state import state_of
from tastemaker.jobs.status import read_status
from tastemaker.recommender.recommender import Recommender
from tastemaker.store.folder import ModelFolder
from tests.server.harness import Shop


@pytest.fixture
def shop(tmp_path):
    shop = Shop.create(tmp_path, "[state]\nretry_hours = 0\n")
    shop.train()
    return shop


def post(shop, user, item, action="view", **fields):
    with closing(state_of(shop.settings())) as state:
        state.append([Event(user_id=user, item_id=item, action=action, **fields)])


def totals(shop, user):
    data = Recommender.load(shop.model).data
    number = data.users.find(user)
    return data.histories.take(slice(number, number + 1)).totals.tolist() if number >= 0 else None


def test_a_first_run_leaves_only_the_model(shop):
    assert {path.name for path in shop.model.glob("[!.]*")} == {"current", "versions"}


def test_unchanged_data_does_not_reshuffle_the_lists(shop):
    assert shop.train()["list_change"] == 0
    assert 0.2 < shop.train(model__name="popular")["list_change"] <= 1


@pytest.mark.parametrize(
    ("damage", "reason"), [({"users": 100}, "100 users"), ({"tastes": False}, "quality")]
)
def test_a_far_worse_model_is_refused_unless_forced(shop, damage, reason):
    folder = ModelFolder(shop.model)
    before = folder.current()
    shop.write_events(**damage)
    with pytest.raises(UserError, match=f"(?s){reason}.*--force"):
        shop.train()
    assert folder.versions() == [folder.current()] == [before]
    assert reason in shop.train(force=True)["warnings"][0]
    assert folder.current() != before
    shop.write_events()
    shop.train()  # Good data needs no force to come back.


def test_a_model_that_is_not_finite_is_refused(shop):
    recommender = Recommender.load(shop.model)
    recommender.model.learned["item_factors"][3, 1] = np.nan
    with pytest.raises(UserError, match="item_factors are not finite"):
        require_finite(recommender)


def test_posted_events_are_learned_with_their_own_fields_and_ids_stay_integers(shop):
    post(shop, 1000, 5, "buy", quantity=3)
    post(shop, 1000, 6, "buy")
    post(shop, 1000, 7, "buy", Quantity="2")
    post(shop, 1000, 8, "buy", quantity="many")
    assert "1 logged events were left out" in shop.train()["warnings"][0]
    assert totals(shop, 1000) == [150, 1, 100]
    assert Recommender.load(shop.model).data.users.is_integer
    shop.train(store__learn_from_log=False)
    assert totals(shop, 1000) is None


def test_a_source_that_is_the_log_counts_once(shop):
    post(shop, 1000, 5)
    shop.train(force=True, source__path=shop.model / "events", scoring__weights={"view": 1})
    assert totals(shop, 1000) == [1]


def test_dated_events_do_not_age_a_source_without_times(shop):
    shop.train(source__time=False)
    post(shop, 1000, 5)
    assert shop.train(source__time=False)["list_change"] < 0.3
    assert Recommender.load(shop.model).data.as_of is None


def test_dated_events_do_not_age_such_a_source_in_a_first_model(tmp_path):
    shop = Shop.create(tmp_path)
    with closing(state_of(shop.settings())) as state:
        state.append(
            [Event(user_id=user, item_id=51 + user % 50, action="view") for user in range(1000, 1300)]
        )
    shop.train(source__time=False)
    assert totals(shop, 1000) == [1]
    assert {entry.item_id for entry in Recommender.load(shop.model).fallback(2)} == {1, 101}


def test_logged_times_count_as_soon_as_the_source_has_times(shop):
    shop.train(source__time=False)
    post(shop, 1000, 5)
    shop.train()
    assert Recommender.load(shop.model).data.as_of == pytest.approx(time.time(), abs=600)


def test_the_state_is_trimmed_only_below_the_oldest_version_kept(shop):
    post(shop, "a", 5)
    with closing(state_of(shop.settings())) as state:
        for held in (1, 1, 0):
            shop.train()
            assert len(state.user("a", 0).events) == held
    assert len(ModelFolder(shop.model).versions()) == 3


def test_rollback_goes_back_one_or_to_a_number(shop):
    first, second = ModelFolder(shop.model).current(), shop.train()["model_version"]
    assert roll_back(shop.settings())["model_version"] == first
    with pytest.raises(UserError, match="no version before"):
        roll_back(shop.settings())
    assert roll_back(shop.settings(), "2")["model_version"] == second == ModelFolder(shop.model).current()


def test_erasure_reaches_the_log_every_version_and_later_training(shop):
    post(shop, 7, 5, note="a private note")
    shop.train()
    neighbour = Recommender.load(shop.model).recommend(8)
    subprocess.run(shop.command("erase", "--user", 7), check=True, capture_output=True)
    assert Recommender.load(shop.model).recommend(8) == neighbour
    for version in ModelFolder(shop.model).versions():
        stored = Recommender.load(shop.model, version)
        assert stored.recommend(7) == stored.fallback()
        assert not stored.model.user_factors[7].any()
    assert not any(b"a private note" in path.read_bytes() for path in shop.model.rglob("*") if path.is_file())
    assert shop.train()["rows"]["dropped"] == {"erased user": 12}


def test_erasing_several_users_blanks_their_rows_and_no_others(shop):
    before = Recommender.load(shop.model).data.histories.take(np.arange(400))
    with closing(state_of(shop.settings())) as state:
        erase_users(shop.settings(), state, ["399", "nobody", "0", "7", "7"])
        assert state.erased() == {"399", "nobody", "0", "7"}
    after = Recommender.load(shop.model).data.histories
    erased = np.isin(after.owners(), [0, 7, 399])
    assert after.items[erased].tolist() == [*range(12)] * 3
    for name in PAIR_COLUMNS:
        assert np.array_equal(getattr(after, name)[~erased], getattr(before, name)[~erased])
        assert name == "items" or not getattr(after, name)[erased].any()


def test_a_killed_run_leaves_no_lock_and_two_at_once_both_succeed(shop):
    holding = "import sys, pathlib; from tastemaker.jobs.turns import turn_in\n"
    holding += "with turn_in(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holding, shop.model], **pipes) as holder:
        holder.stdout.readline()
        runs = [subprocess.Popen(shop.command("train"), stdout=subprocess.DEVNULL) for _ in range(2)]
        holder.kill()
    assert [run.wait(60) for run in runs] == [0, 0]
    versions = ModelFolder(shop.model).versions()
    assert (
        len(versions) == 3
        and len({tuple(Recommender.load(shop.model, one).recommend(1)) for one in versions}) == 1
    )


def test_status_fails_when_the_model_or_its_newest_event_is_old(shop):
    assert read_status(shop.settings())["ok"]
    assert "model is" in read_status(shop.settings(store__max_model_age_hours=1e-9))["problems"][0]
    shop.write_events(end=int(time.time()) - 5 * 86400)
    shop.train()
    python, *arguments = shop.command("status", "--json")
    done = subprocess.run([python, "-X", "importtime", *arguments], capture_output=True, text=True)
    assert done.returncode == 1 and "newest event" in json.loads(done.stdout)["problems"][0]
    assert "numba" not in done.stderr
