"""Tastemaker beside MLlib in one Spark application with two executor processes, on simulated visits.

fit      time and held-out recall, from the same cached DataFrame
top-n    users a second, on the same users and then on many more
same     loss and lists against one machine
kill     the result with an executor killed during the fit, and during top-N
soak     lineage and driver memory over many iterations, and over ten times the events
crowded  an item that every user has
bytes    what an iteration shuffles and broadcasts
"""

import argparse
import gc
import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.recommendation import ALS as MllibALS

import tastemaker as tm
from benchmarks.spark_cluster import dying_once, each_iteration, kill_an_executor, local_cluster, overlap
from tastemaker.data.simulate.logs import visit_counts
from tastemaker.data.simulate.world import World
from tastemaker.evaluation.metrics import accuracy
from tastemaker.kernels.csr import Csr

ALPHA, PENALTY = 10.0, 30.0
AS_GIVEN = {"score": "rating"}


class Bench:
    def __init__(self, spark, folder, options):
        self.spark, self.folder, self.options = spark, folder, options

    def fit(self):
        size = self.options
        known, held = split(pairs_of(size.users, size.items, size.pairs))
        frame = self.frame(known)
        self.warm_up()
        with timed() as ours:
            trained = tm.train(frame, self.model(), **AS_GIVEN)
        trained.save(self.folder / "model")
        trained.close()
        loaded = tm.load(self.folder / "model")
        ids = (loaded.data.users.ids.to_numpy(), loaded.data.items.ids.to_numpy())
        factors = map(by_id, ids, (loaded.model.user_factors, loaded.model.item_factors), known.shape)
        print(f"{known.nnz:,} pairs, rank {size.rank}, {size.iterations} iterations")
        row("", "seconds", "recall@10")
        row("Tastemaker", f"{ours():.1f}", f"{recall(*factors, known, held):.4f}")
        with timed() as theirs:
            fitted = self.mllib(size.iterations).fit(frame)
        tables = (fitted.userFactors.toArrow(), fitted.itemFactors.toArrow())
        factors = (
            by_id(one["id"].to_numpy(), one["features"].combine_chunks().flatten().to_numpy(), rows)
            for one, rows in zip(tables, known.shape, strict=True)
        )
        row("MLlib", f"{theirs():.1f}", f"{recall(*factors, known, held):.4f}", f"{theirs() / ours():.1f}x")

    def top_n(self):
        size = self.options
        few = np.arange(size.few_users)
        matrix = pairs_of(size.many_users, size.list_items, 20 * size.many_users)
        every_item = np.arange(size.list_items)
        matrix += type(matrix)(
            (np.ones(len(every_item)), (np.resize(few, len(every_item)), every_item)), matrix.shape
        )
        trained = tm.train(self.frame(matrix), self.model(iterations=4), **AS_GIVEN)
        fitted = self.mllib(1).fit(self.frame(matrix[few]))  # Its time does not depend on the factors.
        subset = trained.among(few.tolist())
        subset.records.cache().count()
        for warm in (
            subset.recommend_all(size.n),
            fitted.recommendForUserSubset(self.frame(matrix[:20]), size.n),
        ):
            drain(warm)
        print(f"Top-{size.n} of {size.list_items:,} items")
        row("", "users", "seconds", "users a second")
        rates = []
        for name, users, lists in (
            ("MLlib", len(few), lambda: fitted.recommendForAllUsers(size.n)),
            ("Tastemaker", len(few), lambda: subset.recommend_all(size.n)),
            ("Tastemaker", trained.blocks.users, lambda: trained.recommend_all(size.n)),
        ):
            with timed() as seconds:
                drain(lists())
            rates.append(users / seconds())
            row(name, f"{users:,}", f"{seconds():.1f}", f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.1f}x")

    def same(self):
        matrix = self.small()
        self.compare(matrix, tm.train(self.frame(matrix), self.model(), **AS_GIVEN))

    def crowded(self):
        matrix = self.small().tolil()
        matrix[:, 0] = 1
        matrix, model = matrix.tocsr(), self.model(iterations=3)
        limit = {"spark.task_rows": matrix.shape[0] * 9 // 10}
        print(f"All {matrix.shape[0]:,} users have one item, with {limit}")
        self.compare(matrix, tm.train(self.frame(matrix), model, settings=limit, **AS_GIVEN))

    def kill(self):
        frame = self.frame(self.small())
        calm = tm.train(frame, self.model(), **AS_GIVEN)
        lists = calm.recommend_all(20).toArrow()
        with each_iteration(lambda done: done == 3 and kill_an_executor(self.spark)):
            shaken = tm.train(frame, self.model(), **AS_GIVEN)
        row("killed during", "overlap", "score drift")
        for name, other in (
            ("nothing", tm.train(frame, self.model(), **AS_GIVEN).recommend_all(20)),
            ("fit", shaken.recommend_all(20)),
            ("top-N", dying_once(calm.recommend_all(20), self.folder / "died")),
        ):
            found = other.toArrow()
            drift = np.abs(found["score"].to_numpy() - lists["score"].to_numpy()).max()
            row(name, f"{overlap(found, lists):.3%}", f"{drift:.1e}")

    def soak(self):
        size, samples = self.options, []
        jvm = self.spark.sparkContext._jvm
        runtime = jvm.Runtime.getRuntime()

        def sample(done):
            if done % (size.soak_iterations // 5) == 0:
                gc.collect()
                jvm.System.gc()
                cached = self.spark.sparkContext._jsc.getPersistentRDDs().values()
                lineage = max(len(one.toDebugString().splitlines()) for one in cached)
                heap = runtime.totalMemory() - runtime.freeMemory()
                files = len(list((self.folder / "checkpoints").glob("*/rdd-*")))
                samples.append(
                    (done, lineage, files, megabytes(tracemalloc.get_traced_memory()[0]), megabytes(heap))
                )

        tiny = self.frame(pairs_of(500, 100, 5000))
        tracemalloc.start()
        with each_iteration(sample):
            tm.train(tiny, self.model(iterations=size.soak_iterations, factors=8), **AS_GIVEN).close()
        row("iteration", "lineage", "checkpoints", "Python MB", "JVM heap MB")
        for one in samples:
            row(*one)
        row("pairs", "Python peak MB")
        for times in (1, 10):
            frame = self.frame(pairs_of(size.small_users * times, size.small_items, size.small_pairs * times))
            gc.collect()
            tracemalloc.reset_peak()
            trained = tm.train(frame, self.model(iterations=2), **AS_GIVEN)
            drain(trained.recommend_all(10))
            row(f"{trained.blocks.pairs:,}", megabytes(tracemalloc.get_traced_memory()[1]))
            trained.close()
        tracemalloc.stop()

    def bytes(self):
        matrix, context = self.small(), self.spark.sparkContext._jsc.sc()
        frame, (users, items) = self.frame(matrix), matrix.shape

        def shuffled():
            context.listenerBus().waitUntilEmpty()
            executors = context.statusStore().executorList(False)
            return sum(executors.apply(at).totalShuffleWrite() for at in range(executors.size()))

        print(f"{users:,} users, {items:,} items, {matrix.nnz:,} pairs, rank {self.options.rank}")
        print(f"Each iteration broadcasts {megabytes(items * self.options.rank * 4)} MB of item factors.")
        row("task_rows", "reading MB", "iteration MB", "bytes a pair")
        for limit in (2_000_000, users * 9 // 10):
            marks = [shuffled()]
            with each_iteration(lambda done, marks=marks: marks.append(shuffled())):
                tm.train(
                    frame, self.model(iterations=2), settings={"spark.task_rows": limit}, **AS_GIVEN
                ).close()
            first, second = np.diff(marks)
            row(f"{limit:,}", megabytes(first - second), megabytes(second), f"{second / matrix.nnz:.0f}")

    def compare(self, matrix, trained):
        local = tm.train(table_of(matrix), trained.model, **AS_GIVEN)
        ours, theirs = trained.model.losses[-1], local.model.losses[-1]
        shared = overlap(trained.recommend_all(20).toArrow(), local.recommend_all(20).read_all())
        row("loss on Spark", "on one machine", "difference", "top-20 overlap")
        row(f"{ours:.6f}", f"{theirs:.6f}", f"{abs(ours / theirs - 1):.5%}", f"{shared:.3%}")

    def model(self, **changes):
        """MLlib's objective, but for its penalty, which grows with a row's number of pairs."""
        settings = {"factors": self.options.rank, "iterations": self.options.iterations, **changes}
        return tm.ALS(
            alpha=ALPHA, regularization=PENALTY, tolerance=0, compression="none", trend=0, **settings
        )

    def mllib(self, iterations):
        return MllibALS(
            rank=self.options.rank,
            maxIter=iterations,
            implicitPrefs=True,
            alpha=ALPHA,
            regParam=self.options.mllib_penalty,
            numUserBlocks=self.options.mllib_blocks,
            numItemBlocks=self.options.mllib_blocks,
            userCol="user_id",
            itemCol="item_id",
            seed=0,
        )

    def warm_up(self):
        frame = self.frame(pairs_of(500, 100, 5000))
        tm.train(frame, self.model(iterations=2), **AS_GIVEN).close()
        self.mllib(2).fit(frame)

    def small(self):
        return pairs_of(self.options.small_users, self.options.small_items, self.options.small_pairs)

    def frame(self, matrix):
        path = Path(tempfile.mkdtemp(dir=self.folder)) / "pairs.parquet"
        pq.write_table(table_of(matrix), path, row_group_size=matrix.nnz // 8 + 1)
        frame = self.spark.read.parquet(str(path)).cache()
        frame.count()
        return frame


def pairs_of(users, items, pairs):
    """About this many, each valued by the logarithm of its visits."""
    world = World(users=users, items=items, repeat_share=0.05)
    matrix = visit_counts(world, pairs)
    matrix = visit_counts(world, int(pairs * (pairs / matrix.nnz) ** 1.25))
    matrix.data = np.log2(1 + matrix.data)
    return matrix


def split(matrix):
    """Hold out a fifth of the pairs of one user in fifty."""
    judged = np.repeat(np.arange(matrix.shape[0]) % 50 == 0, np.diff(matrix.indptr))
    held = judged & (np.random.default_rng(0).random(matrix.nnz) < 0.2)
    return [Csr.of(matrix).keep(part).to_scipy() for part in (~held, held)]


def table_of(matrix):
    cells = matrix.tocoo()
    return pa.table({"user_id": cells.row, "item_id": cells.col, "rating": cells.data.astype(np.float32)})


def by_id(ids, factors, rows):
    factors = factors.reshape(len(ids), -1)
    placed = np.zeros((rows, factors.shape[1]), np.float32)
    placed[ids] = factors
    return placed


def recall(users, items, known, held):
    rows = np.flatnonzero(np.diff(held.indptr))
    lists, _ = tm.top_n(users[rows], items, n=10, exclude=known[rows])
    return accuracy(lists, Csr.of(held[rows])).recall.mean()


@contextmanager
def timed():
    start = time.perf_counter()
    yield lambda: stop - start
    stop = time.perf_counter()


def drain(frame):
    frame.write.format("noop").mode("overwrite").save()


def megabytes(count):
    return f"{count / 1e6:,.1f}"


def row(*cells):
    print("".join(f"{cell!s:>16}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="+", choices=["fit", "top-n", "same", "kill", "soak", "crowded", "bytes"]
    )
    sizes = {
        **{"pairs": 20_000_000, "users": 400_000, "items": 50_000, "rank": 64, "iterations": 10},
        **{"n": 500, "list-items": 300_000, "few-users": 5000, "many-users": 100_000},
        **{"small-pairs": 400_000, "small-users": 40_000, "small-items": 4000, "soak-iterations": 200},
        **{"executor-mb": 4096, "mllib-blocks": 2, "mllib-penalty": 0.1},
    }
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"default: {default:,}")
    options = parser.parse_args()
    # Spark's own record of finished jobs is bounded, but by default only at a thousand.
    history = {f"spark.ui.retained{kind}": 50 for kind in ("Jobs", "Stages")}
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(Path(folder), options.executor_mb, **history) as spark,
    ):
        for part in options.parts:
            print(f"\n{part}")
            getattr(Bench(spark, Path(folder), options), part.replace("-", "_"))()
            spark.catalog.clearCache()


if __name__ == "__main__":
    main()
