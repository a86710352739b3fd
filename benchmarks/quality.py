"""`auto` with no settings, against the best of four peers that are tuned on auto's own validation cut."""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import optuna
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import tastemaker as tm
from benchmarks.peers import SHARED_DATA
from tastemaker.cli.console import print_table
from tastemaker.evaluation.metrics import accuracy
from tastemaker.evaluation.splits import random_split, time_split
from tastemaker.evaluation.targets import targets_of
from tastemaker.jobs.train import events_of, recommender_for
from tastemaker.models.likes import Shape, Training
from tastemaker.recommender.audience import Audience
from tastemaker.settings import compose_settings
from tastemaker.tuning.validation import Validation

K = 20
RETAIL = {
    "path": "online-retail/online_retail.csv.gz",
    "user": "CustomerID",
    "item": "StockCode",
    "time": "InvoiceDate",
}
RETAILROCKET = [
    {"path": f"retailrocket/{action}_ecommerce.dat", "fixed_action": action}
    for action in ("view", "add_to_cart", "purchase")
]
MOVIELENS = [{"path": "movielens-small/ratings.csv"}]
SETS = {
    "retail": ([RETAIL], "Quantity", time_split),
    "kuairand": ([{"path": "kuairand/impressions.parquet", "time": "time_ms"}], "is_click", time_split),
    "retailrocket": (RETAILROCKET, None, random_split),
    "movielens": (MOVIELENS, None, time_split),
    # Few of its users come back, so the split by time tests too few to tell.
    "movielens-random": ([{**MOVIELENS[0], "time": False}], None, random_split),
}


def implicit_als(matrix, trial):
    from implicit.cpu.als import AlternatingLeastSquares

    confidences = matrix.copy()
    confidences.data = 1 + trial.suggest_float("alpha", 0.3, 100, log=True) * matrix.data
    factors = trial.suggest_int("factors", 8, 256, log=True)
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(
            factors, trial.suggest_float("reg", 1, 1000, log=True), iterations=10, random_state=0
        )
        als.fit(confidences, show_progress=False)
    return lambda users: als.user_factors[users] @ als.item_factors.T


def irspack_ease(matrix, trial):
    from irspack import DenseSLIMRecommender

    return DenseSLIMRecommender(matrix, trial.suggest_float("reg", 10, 10_000, log=True)).learn().get_score


def irspack_rp3beta(matrix, trial):
    from irspack import RP3betaRecommender

    alpha, beta = trial.suggest_float("alpha", 0.1, 1.5), trial.suggest_float("beta", 0, 0.9)
    return (
        RP3betaRecommender(matrix, alpha, beta, trial.suggest_int("top_k", 10, 1000, log=True))
        .learn()
        .get_score
    )


def irspack_knn(matrix, trial):
    from irspack import CosineKNNRecommender

    settings = {
        "shrinkage": trial.suggest_float("shrinkage", 0.1, 1000, log=True),
        "top_k": trial.suggest_int("top_k", 10, 1000, log=True),
        "feature_weighting": trial.suggest_categorical("weighting", ["NONE", "TF_IDF", "BM_25"]),
    }
    return CosineKNNRecommender(matrix, normalize=True, **settings).learn().get_score


PEERS = {"ALS": implicit_als, "EASE": irspack_ease, "RP3beta": irspack_rp3beta, "KNN": irspack_knn}
EASE_PENALTIES = [30, 100, 300, 1000, 3000]


def peer_ndcg(fit, trial, likes, hidden, targets):
    matrix = sp.csr_matrix(likes.matrix.to_scipy(), copy=True)
    binary = matrix.data.min() == matrix.data.max() or trial.suggest_categorical("binary", [True, False])
    matrix.data = np.ones_like(matrix.data) if binary else np.log1p(matrix.data)
    scores = np.array(fit(matrix, trial)(targets.users))
    scores[hidden.per_entry(np.arange(len(scores))), hidden.indices] = -np.inf
    best = np.argpartition(-scores, K, axis=1)[:, :K]
    lists = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, axis=1)), axis=1)
    return accuracy(lists, targets.relevant, targets.counts).ndcg


def tuned_peers(train, data, targets, trials):
    whole, results = Training.of(data).likes, {}
    cut = Validation.cut(train, Shape.of(whole), None)
    for name, fit in PEERS.items():
        sampler = optuna.samplers.TPESampler(seed=0)
        if name == "EASE":  # One setting, and a slow fit: a grid does better than a search.
            sampler = optuna.samplers.GridSampler(
                {"reg": EASE_PENALTIES, "binary": [True, False][: 1 + (np.ptp(whole.matrix.data) > 0)]}, 0
            )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(
            lambda trial, fit=fit: peer_ndcg(fit, trial, cut.training.likes, cut.hidden, cut.targets).mean(),
            trials,
        )
        hidden = Audience.known(data, targets.users).hidden(None)
        results[name] = peer_ndcg(fit, optuna.trial.FixedTrial(study.best_params), whole, hidden, targets)
    return results


def compare(name, options):
    sources, score, divide = SETS[name]
    sources = [{**source, "path": str(SHARED_DATA / source["path"])} for source in sources]
    settings = compose_settings(None, {"source": sources, "scoring.score": score})
    with events_of(settings) as events:
        split = divide(events.cached())
        ours = recommender_for(split.train, settings, {})
        targets = targets_of(split.test, ours.data)
        kept = options.keep and options.keep / f"{name}-{options.trials}.pickle"
        peers = (
            pickle.loads(kept.read_bytes())
            if kept and kept.exists()
            else tuned_peers(split.train, ours.data, targets, options.trials)
        )
    if kept:
        kept.write_bytes(pickle.dumps(peers))
    lists = ours.ranking.personal(Audience.known(ours.data, targets.users), K, ours.plan()).indices
    ndcg, best = accuracy(lists, targets.relevant, targets.counts).ndcg, max(peers.values(), key=np.mean)
    gains = (ndcg - best) / best.mean()
    gain = f"{gains.mean():+.1%} ±{1.96 * gains.std() / len(gains) ** 0.5:.1%}"
    return name, len(ndcg), float(ndcg.mean()), *(float(one.mean()) for one in peers.values()), gain


def gowalla(models):
    """The published split. Training sees only its training file."""
    rows = []
    for model in models:
        started = time.perf_counter()
        test = {
            "evaluation.test": str(SHARED_DATA / "gowalla/test.parquet"),
            "evaluation.k": K,
            "evaluation.models": [model],
        }
        found = tm.evaluate(SHARED_DATA / "gowalla/train.parquet", settings=test).models[model["name"]]
        rows.append((str(model), found["recall"].value, found["ndcg"].value, time.perf_counter() - started))
    print_table(["model", "recall@20", "NDCG@20", "seconds, test included"], rows, "Gowalla")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=[*SETS, "gowalla", "published"], default=[*SETS, "gowalla"]
    )
    parser.add_argument("--trials", type=int, default=25, help="for each peer")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the peers' results between runs")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    if rows := [compare(name, options) for name in options.only if name in SETS]:
        print_table(
            ["data", "users", "auto", *PEERS, "over the best peer"], rows, "NDCG@20 of returning users"
        )
    if "gowalla" in options.only:
        gowalla([{"name": "auto"}])
    if "published" in options.only:
        gowalla(
            [
                {"name": "popular"},
                {"name": "item-knn", "shrinkage": 0, "neighbors": 100},
                {"name": "ease", "regularization": 80, "neighbors": 2000},
            ]
        )


if __name__ == "__main__":
    main()
