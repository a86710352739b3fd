import numpy as np
import pytest
from scipy import sparse, stats

from tastemaker.evaluation.intervals import Sample, mean_interval
from tastemaker.evaluation.metrics import accuracy, auc
from tastemaker.kernels.csr import Csr


def relevant(*rows):
    padded = np.array([[*row, *[-1] * (20 - len(row))] for row in rows], np.int32)
    return Csr.from_padded(padded, np.ones(padded.shape, np.float32), 100)


def test_one_hit_in_ten_of_two_relevant_items():
    found = accuracy(np.arange(10)[None], relevant([2, 50]))
    ndcg = (1 / np.log2(4)) / (1 + 1 / np.log2(3))
    assert np.ravel(found) == pytest.approx([0.5, 0.1, ndcg, 1 / 6, 1 / 3, 1])


def test_a_short_list_earns_nothing_extra():
    full, short = np.array([accuracy(np.array([[7, *[rest] * 9]]), relevant([7, 50])) for rest in (3, -1)])
    assert np.array_equal(full, short)


def test_padding_is_not_the_previous_users_item():
    assert not accuracy(np.full((2, 3), -1), relevant([99], [0])).hit.any()


def test_items_that_training_never_saw_still_count():
    found = accuracy(np.array([[7, 8], [7, 8]]), relevant([7], []), np.array([4, 1]))
    assert found.recall.tolist() == [0.25, 0]
    assert found.ndcg[0] == pytest.approx(1 / (1 + 1 / np.log2(3)))


@pytest.mark.parametrize("k", [1, 5, 20])
def test_accuracy_agrees_with_trec_eval(k):
    trec = pytest.importorskip("pytrec_eval")
    rng = np.random.default_rng(k)
    truth = rng.random((200, 40)) < rng.random((200, 1)) / 2
    truth[:, 0] = True
    lists = np.argsort(rng.random(truth.shape), axis=1)[:, :k]
    lists[np.arange(k) >= rng.integers(1, 2 * k + 1, (200, 1))] = -1
    names = {"recall": f"recall_{k}", "precision": f"P_{k}", "ndcg": f"ndcg_cut_{k}", "map": f"map_cut_{k}"}
    names |= {"mrr": "recip_rank", "hit": f"success_{k}"}

    judged = {str(user): {str(item): 1 for item in np.flatnonzero(row)} for user, row in enumerate(truth)}
    run = {str(u): {str(i): -float(at) for at, i in enumerate(row) if i >= 0} for u, row in enumerate(lists)}
    theirs = trec.RelevanceEvaluator(judged, set(names.values())).evaluate(run)
    ours = accuracy(lists, Csr.of(sparse.csr_array(truth)))._asdict()
    # trec_eval divides MAP by all relevant items, even when there are more than k.
    ours["map"] *= np.minimum(truth.sum(axis=1), k) / truth.sum(axis=1)

    for metric, name in names.items():
        assert ours[metric] == pytest.approx([theirs[str(user)][name] for user in range(200)]), metric


def test_auc_is_the_mann_whitney_statistic_with_ties():
    rng = np.random.default_rng(0)
    scores, clicked = rng.integers(0, 4, (50, 9)).astype(np.float32), rng.random((50, 9)) < 0.4
    clicked[:, :2] = True, False
    pairs = Csr.from_padded(np.tile(np.arange(9), (50, 1)), scores, 9)
    expected = [
        stats.mannwhitneyu(row[hit], row[~hit]).statistic / (hit.sum() * (~hit).sum())
        for row, hit in zip(scores, clicked, strict=True)
    ]
    assert auc(pairs, clicked.ravel()) == pytest.approx(expected)


def test_differences_have_the_paired_t_interval():
    rng = np.random.default_rng(0)
    baseline = rng.random(30) / 2
    model = baseline + rng.random(30) / 10
    sample = Sample(np.arange(30), 30, {"als": {"ndcg": model}, "popular": {"ndcg": baseline}})
    found = sample.summary(0.9).models["als"]["ndcg"]
    assert found.interval == pytest.approx(stats.ttest_1samp(model, 0).confidence_interval(0.9))
    assert found.difference_interval == pytest.approx(
        stats.ttest_rel(model, baseline).confidence_interval(0.9)
    )
    assert found.verdict == "better"


def test_meeting_the_same_users_again_does_not_narrow_the_interval():
    values, users = np.random.default_rng(0).random(40), np.arange(40)
    again = mean_interval(np.tile(values, 3), np.tile(users, 3), 0.95)
    assert again[1] == pytest.approx(mean_interval(values, users, 0.95)[1])
