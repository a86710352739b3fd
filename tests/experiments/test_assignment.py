import json
import os
import shutil
import subprocess
import uuid
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import chi2_contingency

from tastemaker.errors import UserError
from tastemaker.experiments.assignment import Assignment, bucket, buckets

ROOT = Path(__file__).parents[2]
VECTORS = [
    ("homepage", 1, 7061),
    ("homepage", 42, 4819),
    ("homepage", "007", 1005),
    ("homepage", 9007199254740993, 1878),
    ("homepage", "观众-7", 1033),
    ("homepage2", 42, 9397),
]
USERS = pa.array(range(100_000))


def test_fixed_vectors_hold_for_one_user_for_many_and_in_the_manual():
    manual = (ROOT / "docs/experiments.md").read_text(encoding="utf-8")
    for experiment, user, expected in VECTORS:
        assert bucket(experiment, user) == bucket(experiment, str(user)) == expected
        assert buckets(experiment, pa.array([user])).tolist() == [expected]
        assert f"| `{experiment}` | `{user}` | {expected} |" in manual


@pytest.mark.parametrize("kind", [pa.int64(), pa.string(), pa.large_string()])
def test_many_users_get_the_arms_that_each_gets_alone(kind):
    assignment = Assignment.deal("home", {"popular": 0.7, "als": 0.1, "knn": 0.2})
    ids = pa.chunked_array([range(-5, 70_000), range(2**53, 2**53 + 70_000)]).cast(kind)
    numbers = assignment.arm_numbers(ids)
    assert [assignment.arms[number] for number in numbers] == [assignment.arm(one) for one in ids.to_pylist()]
    assert np.bincount(numbers) / len(ids) == pytest.approx([0.1, 0.2, 0.7], abs=0.005)
    assert len(assignment.arm_numbers(pa.array([], kind))) == 0


def test_php_agrees():
    if not shutil.which("php") and not os.environ.get("CI"):
        pytest.skip("Install PHP's command line to check deploy/assignment.php.")
    first = Assignment.deal("home", {"a": 0.1, "b": 0.1, "c": 0.8})
    assignment = Assignment.deal("home", {"a": 0.5, "b": 0.2, "c": 0.3}, first)
    users = [*range(-10, 2000), *(str(uuid.UUID(int=n)) for n in range(200)), "007", "1e3", "观众"]
    script = """
        require $argv[1];
        [$vectors, $assignment, $users] = json_decode(stream_get_contents(STDIN), true);
        echo json_encode([
            array_map(fn($vector) => tastemaker_bucket($vector[0], $vector[1]), $vectors),
            array_map(fn($user) => tastemaker_arm($assignment, $user), $users),
        ]);"""
    output = subprocess.check_output(
        ["php", "-r", script, ROOT / "deploy/assignment.php"],
        input=json.dumps([VECTORS, asdict(assignment), users]).encode(),
    )
    assert json.loads(output) == [[vector[2] for vector in VECTORS], [assignment.arm(user) for user in users]]


def test_going_from_a_tenth_to_half_moves_nobody_out_of_the_new_arm():
    tenth = Assignment.deal("home", {"old": 0.9, "new": 0.1})
    half = Assignment.deal("home", {"old": 0.5, "new": 0.5}, tenth)
    was_new, is_new = tenth.arm_numbers(USERS) == 0, half.arm_numbers(USERS) == 0
    assert is_new[was_new].all()
    assert is_new.mean() == pytest.approx(0.5, abs=0.01)


def test_through_any_changes_only_a_shrinking_arm_loses_users_and_no_more_than_it_must():
    rng = np.random.default_rng(0)
    before = Assignment.deal("home", {"a": 0.5, "b": 0.5})
    for _ in range(30):
        arms = rng.choice(list("abcde"), rng.integers(2, 6), replace=False).tolist()
        shares = dict(
            zip(
                arms,
                (1 + rng.multinomial(100 - len(arms), rng.dirichlet([1] * len(arms)))) / 100,
                strict=True,
            )
        )
        after = Assignment.deal("home", shares, before)
        assert after.shares == pytest.approx(shares)
        for arm, share in before.shares.items():
            stayed = sum(old == new == arm for old, new in zip(before.owners, after.owners, strict=True))
            assert stayed / 10_000 == pytest.approx(min(share, shares.get(arm, 0)))
        before = after


@pytest.mark.parametrize("names", [("home", "home2"), ("home-1", "home-2"), ("home", "Home")])
def test_experiments_with_similar_names_are_independent(names):
    first, second = (buckets(name, USERS) // 1000 for name in names)
    assert chi2_contingency(np.bincount(first * 10 + second).reshape(10, 10)).pvalue > 0.001


def test_a_share_below_one_bucket_is_refused():
    with pytest.raises(UserError, match="'tiny' is too small"):
        Assignment.deal("home", {"tiny": 0.00001, "rest": 0.99999})
