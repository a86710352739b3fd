"""ALS, top-N and cosine neighbours beside the fastest peers: public calls, preparation included."""

import argparse
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import tastemaker as tm
from benchmarks.peers import SHARED_DATA, best_of, describe_machine, restart_with_best_blas
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.logs import visit_counts
from tastemaker.data.simulate.world import World
from tastemaker.resources import thread_count

ALPHA, PENALTY, ITERATIONS = 10, 10, 10
SIMULATED = {
    "simulated 60k x 30k": (60_000, 30_000, 3_500_000),
    "simulated 140k x 30k": (140_000, 30_000, 11_000_000),
    "simulated 500k x 300k": (500_000, 300_000, 13_000_000),
}


@cache
def matrix_of(name):
    if name == "Gowalla":
        import pyarrow.parquet as pq

        users, items = (column.to_numpy() for column in pq.read_table(SHARED_DATA / "gowalla/train.parquet"))
        return sp.csr_matrix((np.ones(len(users), np.float32), (users, items)))
    users, items, visits = SIMULATED[name]
    matrix = visit_counts(World(users, items), visits)
    matrix.data = np.log2(1 + matrix.data)
    return matrix


def real_data():
    return ["Gowalla"] if SHARED_DATA.is_dir() else []


def our_als(matrix, rank, iterations=ITERATIONS):
    settings = {"alpha": ALPHA, "regularization": PENALTY, "iterations": iterations, "tolerance": 0}
    als = tm.ALS(factors=rank, **settings).fit(matrix)
    return als.user_factors, als.item_factors


def implicit_als(matrix, rank):
    from implicit.cpu.als import AlternatingLeastSquares

    confidences = matrix.copy()
    confidences.data = 1 + ALPHA * matrix.data
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(
            rank, PENALTY, iterations=ITERATIONS, num_threads=thread_count(), random_state=0
        )
        als.fit(confidences, show_progress=False)
    return als.user_factors, als.item_factors


def irspack_als(matrix, rank):
    from irspack import IALSRecommender

    same_loss = {"alpha0": 1, "nu": 0, "loss_type": "ORIGINAL", "reg": PENALTY, "train_epochs": ITERATIONS}
    als = IALSRecommender(matrix * ALPHA, rank, n_threads=thread_count(), **same_loss)
    als.start_learning()
    for _ in range(ITERATIONS):
        als.run_epoch()
    return als.get_user_embedding(), als.get_item_embedding()


def loss(matrix, users, items):
    """The shared objective in float64, over its value at zero."""
    users, items, pairs = users.astype(float), items.astype(float), matrix.tocoo()
    total = ((users.T @ users) * (items.T @ items)).sum() + PENALTY * ((users**2).sum() + (items**2).sum())
    for start in range(0, pairs.nnz, 2**14):
        part = slice(start, start + 2**14)
        scores = np.einsum("ij,ij->i", users[pairs.row[part]], items[pairs.col[part]])
        total += ((1 + ALPHA * pairs.data[part]) * (1 - scores) ** 2 - scores**2).sum()
    return total / (pairs.nnz + ALPHA * pairs.data.sum(dtype=float))


def iterations_to_reach(goal, matrix, rank):
    """The fewest iterations with which our loss is no higher than the goal."""
    count = ITERATIONS
    while loss(matrix, *our_als(matrix, rank, count)) > goal and count < 3 * ITERATIONS:
        count += 1
    while 1 < count <= ITERATIONS and loss(matrix, *our_als(matrix, rank, count - 1)) <= goal:
        count -= 1
    return count


def compare_als(options):
    our_als(sp.eye(10, format="csr"), 4)
    rows = []
    for name in options.data or [*real_data(), "simulated 140k x 30k", "simulated 500k x 300k"]:
        matrix = matrix_of(name)
        for rank in options.ranks:
            runs = [best_of(3, partial(fit, matrix, rank)) for fit in (our_als, implicit_als, irspack_als)]
            times, losses = [run[0] for run in runs], [loss(matrix, *run[1]) for run in runs]
            peer = 1 + np.argmin(times[1:])
            count = iterations_to_reach(losses[peer], matrix, rank)
            seconds = (
                times[0] if count == ITERATIONS else best_of(3, partial(our_als, matrix, rank, count))[0]
            )
            ratios = [f"{times[peer] / own:.1f}x" for own in (times[0], seconds)]
            gap = f"{losses[0] / min(losses[1:]) - 1:+.2%}"
            rows.append((name, rank, *times, ratios[0], gap, count, ratios[1]))
    columns = ["data", "rank", "ours s", "implicit s", "irspack s", "ratio", "loss vs best peer"]
    title = f"ALS, {ITERATIONS} iterations; then ours only until it reaches the faster peer's loss"
    print_table([*columns, "iterations", "ratio"], rows, title)


def implicit_top_n(users, items, n, seen, blas_threads):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(users.shape[1], num_threads=thread_count())
    als.user_factors, als.item_factors = users, items
    with threadpool_limits(blas_threads, "blas"):
        return als.recommend(np.arange(len(users)), seen, n)


def faiss_top_n(users, items, n, seen):
    """faiss cannot skip a user's own items, so it is let off that work."""
    import faiss

    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    return index.search(users, n)[::-1]


def compare_top_n(options):
    rows, rng = [], np.random.default_rng(0)
    for name in options.data or [
        *real_data(),
        "simulated 140k x 30k",
        "simulated 500k x 300k",
        "Gaussian 300k",
    ]:
        matrix = matrix_of("simulated 500k x 300k" if name == "Gaussian 300k" else name)
        chosen = rng.choice(np.flatnonzero(np.diff(matrix.indptr)), options.users, replace=False)
        if name == "Gaussian 300k":
            users, items = (rng.standard_normal((count, 64), np.float32) for count in matrix.shape)
        else:
            users, items = our_als(matrix, 64)
        users, seen = users[chosen], matrix[chosen]
        for n in (10, 500):
            ours, theirs, faiss = (
                partial(rank, users, items, n, seen) for rank in (tm.top_n, implicit_top_n, faiss_top_n)
            )
            either_way = [best_of(1, partial(theirs, blas_threads)) for blas_threads in (1, thread_count())]
            runs = [best_of(3, ours), min(either_way, key=lambda run: run[0]), best_of(2, faiss)]
            np.testing.assert_allclose(runs[0][1][1], runs[1][1][1], atol=1e-5 * runs[1][1][1].max())
            rates = [round(len(users) / seconds) for seconds, _ in runs]
            rows.append((name, n, *rates, f"{rates[0] / max(rates[1:]):.1f}x"))
    title = f"Top-N for {options.users:,} users, rank 64, seen items excluded, in users a second"
    print_table(["factors", "n", "ours", "implicit", "faiss flat", "ratio"], rows, title)


def compare_neighbours(options):
    import similaripy

    tm.nearest_neighbors(sp.eye(10), 1)
    rows = []
    for name in options.data or [*real_data(), "simulated 60k x 30k"]:
        for side, matrix in (("users", matrix_of(name)), ("items", matrix_of(name).T.tocsr())):
            ours, found = best_of(2, partial(tm.nearest_neighbors, matrix, 50))
            settings = {"k": 51, "verbose": False, "num_threads": thread_count(), "format_output": "csr"}
            peer, theirs = best_of(2, partial(similaripy.cosine, matrix, **settings))
            np.testing.assert_allclose(found.sum(), theirs.sum() - theirs.diagonal().sum(), rtol=1e-3)
            rows.append((name, matrix.nnz, side, ours, peer, f"{peer / ours:.1f}x"))
    print_table(
        ["data", "pairs", "between", "ours s", "similaripy s", "ratio"], rows, "Cosine top-50 neighbours"
    )


def main():
    restart_with_best_blas()
    parts = {"als": compare_als, "top-n": compare_top_n, "neighbours": compare_neighbours}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", nargs="+", choices=["Gowalla", *SIMULATED, "Gaussian 300k"])
    parser.add_argument("--ranks", nargs="+", type=int, default=[64])
    parser.add_argument("--users", type=int, default=4000, help="for top-n")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)
    describe_machine("implicit", "irspack", "faiss-cpu", "similaripy", "numba")


if __name__ == "__main__":
    main()
