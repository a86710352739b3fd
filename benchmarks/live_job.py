"""The live-streaming job at full size: simulated daily partitions to every viewer's exact top-500."""

import argparse
import resource
import time
import zlib
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import numpy as np

from tastemaker import progress
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.logs import live_events, write_days
from tastemaker.data.simulate.world import World
from tastemaker.jobs.train import train_recommender
from tastemaker.publish.files import write_lists
from tastemaker.recommender.audience import Audience
from tastemaker.settings import compose_settings

N = 500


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the events are kept, and reused if they are there")
    parser.add_argument("--users", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=300_000)
    parser.add_argument("--events", type=int, default=250_000_000)
    parser.add_argument("--memory", default="4GB")
    parser.add_argument("--simulate-only", action="store_true")
    options = parser.parse_args()
    world, events, stages = World(options.users, options.items), options.folder / "events", Stages()
    if not events.exists():
        write_days(live_events(world, options.events, impressions=False), events)
    if options.simulate_only:
        return
    preset = Path(str(files("tastemaker") / "presets/live.toml"))
    settings = compose_settings(preset, {"source.path": events, "resources.memory": options.memory})
    with stages("Events to all lists"):
        with progress.shown_on(stages):
            recommender = train_recommender(settings)
        with stages(f"Top-{N} for everyone, to a checksum"):
            checksum = 0
            for batch in recommender.recommend_all(N):
                checksum = zlib.crc32(np.from_dlpack(batch["item_id"]).sum().tobytes(), checksum)
    data, rng = recommender.data, np.random.default_rng(0)
    with stages("Lists of a tenth of the users, to compact Parquet"):
        tenth = recommender.recommend_all(N, users=np.arange(0, len(data.users), 10))
        write_lists(tenth, options.folder / "lists.parquet", compact=True)
    spared = check_against_brute_force(recommender, rng.choice(len(data.users), 1000, replace=False))
    print_table(["stage", "seconds", "peak GB so far"], stages)
    print(f"{data.rows.read:,} events, {len(data.users):,} users, {len(data.histories.items):,} pairs")
    print(
        f"Checksum {checksum}. 1,000 users equal brute force. {spared:.1%} of the scores are pruned by norm."
    )
    print(
        "Held-out recall@500: {:.3f}, against {:.3f} for popular.".format(
            *held_out_recall(recommender, world)
        )
    )


if __name__ == "__main__":
    main()
