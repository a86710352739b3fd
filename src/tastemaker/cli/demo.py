"""tastemaker demo"""

import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tastemaker.cli.console import out, print_table, say
from tastemaker.cli.recommend import print_list
from tastemaker.cli.train import print_summary
from tastemaker.errors import needs_extra

if TYPE_CHECKING:
    from tastemaker.experiments.results import Report


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where its files go. Default: demo, or demo-live.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Run an A/B test on simulated viewers, against the real server.")
    ] = False,
    keep_serving: Annotated[
        bool | None, Option(help="With --live: serve the dashboard until Ctrl-C. Default: on a terminal.")
    ] = None,
) -> None:
    """Simulate a shop's log, train on it and show lists."""
    if live:
        _live(folder or Path("demo-live"), out.is_terminal if keep_serving is None else keep_serving)
    else:
        _shop(folder or Path("demo"))


def _shop(folder: Path) -> None:
    import numpy as np

    from tastemaker.jobs.demo import simulate_shop
    from tastemaker.jobs.nightly import run_training
    from tastemaker.recommender.recommender import Recommender

    settings = simulate_shop(folder)
    say(f"Wrote a simulated shop's events and products to {folder}.\n")
    print_summary(run_training(settings), hides_seen=False)
    recommender = Recommender.load(settings.store.path)
    data = recommender.data
    for number in np.flatnonzero(np.diff(data.histories.starts) >= 15)[:2]:
        (user,), history = data.users.to_list(np.array([number])), data.histories.take(np.array([number]))
        best = np.argsort(-history.totals, kind="stable")[:5]
        titles = recommender.titles(data.items.to_list(history.items[best]))
        say("")
        print_table(
            ["score", "title"], zip(history.totals[best].tolist(), titles, strict=True), f"User {user} liked"
        )
        say("")
        print_list(recommender, recommender.recommend(user, 5), f"For user {user}")
    say(f"\nNext: tastemaker recommend {settings.store.path} --all -n 100 --to lists.parquet")


def _live(folder: Path, keep_serving: bool) -> None:
    with needs_extra("server"):
        import_module("uvicorn")  # Better missed now than after the training.
    from tastemaker.jobs.demo_live import await_report, serving, simulate_platform
    from tastemaker.jobs.demo_viewers import send_viewers
    from tastemaker.jobs.nightly import run_training

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the server is stopped too.
    settings, world = simulate_platform(folder)
    say(f"Simulated two weeks of {world.users:,} viewers and {world.items:,} streamers in {folder}.")
    run_training(settings)
    say("Trained a model for each arm: als, item-knn, user-knn and popular.")
    with serving(folder) as server:
        say(f"The dashboard is at {server.url}")
        traffic = send_viewers(world, server.connect())
        say(f"Simulated viewers asked for {traffic.lists:,} lists and sent {traffic.events:,} events.\n")
        _print_verdict(await_report(settings, sum(traffic)))
        if not keep_serving:
            say(
                f"\nThe server has stopped. To see the dashboard: cd {quote(str(folder))} && tastemaker serve"
            )
            return
        say(f"\nSee it at {server.url} and press Ctrl-C to stop.")
        with suppress(KeyboardInterrupt):
            server.process.wait()


def _print_verdict(report: "Report") -> None:
    from tastemaker.experiments.verdict import describe

    rows = [
        (
            arm,
            report.users[arm],
            *(result.value for result in results.values()),
            describe(results[report.primary].lift, results[report.primary].lift_interval),
        )
        for arm, results in report.arms.items()
    ]
    print_table(["arm", "viewers", *report.caps, f"{report.primary} lift"], rows, "Simulated A/B test")
    say(f"\nVerdict: {report.verdict.text}")
    if sum(arm.outcome == "better" for arm in report.verdict.arms.values()) > 1:
        say(f"Several arms beat {report.control}. This one's interval starts highest.")
    say("The viewers are simulated, so this says nothing of which model suits yours.")
