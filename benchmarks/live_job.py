"""The live-streaming job at full size: simulated daily partitions to every viewer's exact top-500."""

import argparse
import resource
import time
import zlib
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import tastemaker as tm
from benchmarks.kernels import faiss_top_n, implicit_top_n
from benchmarks.peers import best_of, restart_with_best_blas
from tastemaker import progress
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.logs import live_events, write_days
from tastemaker.data.simulate.world import World
from tastemaker.jobs.train import train_recommender
from tastemaker.publish.files import write_lists
from tastemaker.recommender.audience import Audience
from tastemaker.resources import thread_count
from tastemaker.settings import compose_settings

N = 500
SAMPLE = 20_000


class Stages(list):
    @contextmanager
    def __call__(self, title, total=None):
        started = time.perf_counter()
        yield lambda done: None
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        self.append((title, time.perf_counter() - started, peak))
        print(self[-1], flush=True)


def check_against_brute_force(recommender, users):
    """Returns the share of scores that the norm bound spares, since their items are never reached."""
    model, audience = recommender.model, Audience.known(recommender.data, users)
    lists = recommender.ranking.personal(audience, N, recommender.plan())
    items = model.item_factors * model.learned["item_weights"][:, None].astype(float)
    for user, indices in zip(model.user_factors[users], lists.indices, strict=True):
        exact = items @ user
        np.testing.assert_allclose(exact[indices], -np.sort(-exact)[:N], atol=1e-5 * exact.max())
    reach = np.linalg.norm(model.user_factors[users], axis=1)[:, None] * model.scorer.packed.norms
    return float((reach < lists.scores[:, -1:]).mean())


def held_out_recall(recommender, world):
    """The share of 10,000 further visits that are to the user's top-500, and to the popular one."""
    later, data, plan = world.visits(10_000, np.random.default_rng(1)), recommender.data, recommender.plan()
    users, items = (
        data.users.find_all(world.user_ids(later.users)),
        data.items.find_all(world.item_ids(later.items)),
    )
    users, items = users[users >= 0], items[users >= 0]
    return [
        float((recommender.ranking.personal(audience, N, plan).indices == items[:, None]).any(axis=1).mean())
        for audience in (Audience.known(data, users), Audience.newcomers(data))
    ]


def compare_on_a_sample(recommender, rng):
    """Users a second through each library's public call, with our own rate on Gaussian factors."""
    model = recommender.model
    users = model.user_factors[rng.choice(len(model.user_factors), SAMPLE, replace=False)]
    items = model.item_factors * model.learned["item_weights"][:, None]
    noise = [rng.standard_normal(side.shape, np.float32) for side in (users, items)]
    nothing = sp.csr_matrix((len(users), len(items)), dtype=np.float32)
    runs = {
        "ours": partial(tm.top_n, users, items, N),
        "implicit, one BLAS thread": partial(implicit_top_n, users, items, N, nothing, 1),
        "implicit": partial(implicit_top_n, users, items, N, nothing, thread_count()),
        "faiss flat": partial(faiss_top_n, users, items, N, nothing),
        "ours, on Gaussian factors": partial(tm.top_n, *noise, N),
    }
    rates = [(name, round(SAMPLE / best_of(1, run)[0])) for name, run in runs.items()]
    print_table([f"top-{N} of {SAMPLE:,} users", "users a second"], rates)


def main():
    restart_with_best_blas()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the events are kept, and reused if they are there")
    parser.add_argument("--model", choices=["als", "user-knn"], default="als")
    parser.add_argument("--users", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=300_000)
    parser.add_argument("--events", type=int, default=250_000_000)
    parser.add_argument("--memory", default="4GB")
    options = parser.parse_args()
    world, events, stages = World(options.users, options.items), options.folder / "events", Stages()
    if not events.exists():
        write_days(live_events(world, options.events, impressions=False), events)
    preset = Path(str(files("tastemaker") / "presets/live.toml"))
    settings = compose_settings(preset, {"source.path": events, "resources.memory": options.memory})
    if options.model != "als":
        settings = settings.model_copy(update={"model": {"name": options.model}})
    with stages("Events to all lists"):
        with progress.shown_on(stages):
            recommender = train_recommender(settings)
        with stages(f"Top-{N} for everyone, to a checksum"):
            checksum = 0
            for batch in recommender.recommend_all(N):
                checksum = zlib.crc32(np.from_dlpack(batch["item_id"]).sum().tobytes(), checksum)
    data, rng = recommender.data, np.random.default_rng(0)
    print(f"{data.rows.read:,} events, {len(data.users):,} users, {len(data.histories.items):,} pairs")
    print(f"Checksum {checksum}.", *recommender.model.caveats())
    own, popular = held_out_recall(recommender, world)
    print(f"Held-out recall@{N}: {own:.3f}, against {popular:.3f} for popular.")
    if options.model == "als":
        print(f"Loss {recommender.model.losses[-1]:.4f} after {len(recommender.model.losses)} iterations.")
        with stages("Lists of a tenth of the users, to compact Parquet"):
            tenth = recommender.recommend_all(N, users=np.arange(0, len(data.users), 10))
            write_lists(tenth, options.folder / "lists.parquet", compact=True)
        spared = check_against_brute_force(recommender, rng.choice(len(data.users), 1000, replace=False))
        print(f"1,000 users equal brute force. {spared:.1%} of the scores are pruned by norm.")
        compare_on_a_sample(recommender, rng)
    print_table(["stage", "seconds", "peak GB so far"], stages)


if __name__ == "__main__":
    main()
