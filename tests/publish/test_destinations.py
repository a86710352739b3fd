"""What Redis, in each format, and every SQL database must all do."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest

from tastemaker.errors import UserError
from tests.publish.lists import INTEGERS, TEXTS, destination, publication
from tests.publish.readers import as_text


def place(app, **settings):
    return destination(app.url, **app.settings, **settings)


def edition(number, users=range(300)):
    return {user: [number * 100 + rank for rank in range(20)] for user in users}


def pausing(content, pause):
    """The same publication, but `pause` is called halfway through its users."""

    def batches():
        for at, batch in enumerate(content.users):
            if at == 3:
                pause()
            yield batch

    return replace(content, users=pa.RecordBatchReader.from_batches(content.users.schema, batches()))


@pytest.mark.parametrize("lists", [INTEGERS, TEXTS])
def test_everything_reads_back_as_given(app, lists):
    first, second, *_ = lists.values()
    similar = {first[0]: second, second[0]: first}
    tallies = place(app).publish(publication(lists, similar, second, unavailable=first, per_batch=3))

    assert app.users() == as_text(lists)
    assert app.similar() == as_text(similar)
    assert app.fallback() == list(map(str, second))
    assert app.unavailable() == set(map(str, first))
    assert [tally.lists for tally in tallies] == [len(lists), 2, 1]
    assert tallies[0].entries == sum(map(len, lists.values()))


def test_departed_owners_go_even_when_ids_change_type(app):
    place(app).publish(publication({1: [5, 6, 7], 2: [6], 3: [7]}, {5: [6]}, unavailable=[5]))
    place(app).publish(publication({"1": ["a"], "x": ["b"]}))

    assert app.users() == {"1": ["a"], "x": ["b"]}
    assert app.similar() == {}
    assert app.unavailable() == {"5"}


def test_a_dry_run_counts_and_changes_nothing(app):
    place(app).publish(publication(INTEGERS))
    tallies = place(app).dry_run(publication(edition(1), unavailable=[1]))

    assert (tallies[0].lists, tallies[0].entries) == (300, 6000)
    assert (app.users(), app.unavailable()) == (as_text(INTEGERS), set())


def test_availability_changes_at_once_and_survives_a_running_publish(app):
    place(app).publish(publication(edition(1), unavailable=[100, 101]))
    place(app).set_available(["101", 102], False)
    place(app).set_available(["100", "0101"], True)
    assert app.unavailable() == {"101", "102"}

    content = publication(edition(2), unavailable=[200], per_batch=50)
    place(app).publish(pausing(content, lambda: place(app).set_available([201], False)))
    assert app.unavailable() == {"200", "201"}


def test_erasure_removes_those_users_and_no_others(app):
    place(app).erase([1])
    place(app).publish(publication({0: [1], 7: [1], 2**53: [1], 2**53 + 1: [1]}))
    place(app).erase(["abc", "007", str(2**53 + 1), "9" * 30])
    assert set(app.users()) == {"0", "7", str(2**53)}

    place(app).publish(publication(TEXTS))
    place(app).erase([7, "ann", "用户"])
    assert set(app.users()) == {"007", "Ann", "ann "}


def test_a_reader_never_sees_a_partial_or_missing_list(app):
    place(app).publish(publication(edition(0)))
    whole = [as_text(edition(number, [0]))["0"] for number in range(6)]
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(lambda: [place(app).publish(publication(edition(n))) for n in range(1, 6)])
        while not work.done():
            assert app.user(150) in whole
        work.result()
    assert app.user(150) == whole[-1]


def test_a_second_publish_waits_for_the_first(app):
    halfway, go_on = threading.Event(), threading.Event()
    slow = pausing(publication(edition(1), per_batch=50), lambda: (halfway.set(), go_on.wait(30)))
    later = edition(2, range(200, 400))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(place(app).publish, slow)
        assert halfway.wait(30)
        try:
            with pytest.raises(UserError, match="Another publish"):
                place(app, wait_seconds=0).publish(publication(later))
            second = pool.submit(place(app).publish, publication(later))
        finally:
            go_on.set()
        first.result(), second.result()
    assert app.users() == as_text(later)


def publish_and_hang(url, settings, halfway):
    content = publication(edition(2, range(250, 550)), per_batch=50)
    destination(url, **settings).publish(pausing(content, lambda: (halfway.set(), time.sleep(60))))


def test_a_killed_publish_leaves_whole_lists_no_lock_and_nothing_for_good(app):
    place(app).publish(publication(edition(1)))
    processes = multiprocessing.get_context("fork")
    halfway = processes.Event()
    victim = processes.Process(target=publish_and_hang, args=(app.url, app.settings, halfway))
    victim.start()
    reached = halfway.wait(30)
    victim.kill()
    victim.join()
    assert reached

    lists, old, new = app.users(), as_text(edition(1)), as_text(edition(2, range(250, 550)))
    assert lists.keys() >= old.keys()
    assert all(items in (old.get(user), new.get(user)) for user, items in lists.items())

    place(app, wait_seconds=10).publish(publication(edition(3, range(10))))
    assert app.users() == as_text(edition(3, range(10)))
