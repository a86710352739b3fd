"""tastemaker demo"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tastemaker.cli.console import print_table, say
from tastemaker.cli.recommend import print_list
from tastemaker.cli.train import print_summary


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where its files go.")] = Path("demo"),
) -> None:
    """Simulate a shop's log, train on it and show lists."""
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
