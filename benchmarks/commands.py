"""Whole commands on simulated shops, from process start to exit."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pyarrow import csv

import tastemaker
from benchmarks.peers import best_of
from tastemaker.cli.console import print_table
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World


def main():
    compileall.compile_dir(tastemaker.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        csv.write_csv(shop_events(World(2099, 1000), 60_000).read_all(), folder / "small.csv")
        csv.write_csv(shop_events(World(5000, 3000), 100_000).read_all(), folder / "medium.csv")

        def seconds(repeats, line, cache="warm"):
            def run():
                words = line.replace("NEW", tempfile.mkdtemp(dir=folder)).split()
                environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
                command = [sys.executable, "-m", "tastemaker", *words]
                subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

            return line, best_of(repeats, run)[0]

        rows = [
            ("first ever", *seconds(1, "train small.csv --model user-knn --out model")),
            ("first ever", *seconds(1, "train small.csv --model als --out NEW", cache="other")),
            *(
                ("cached", *seconds(4, f"train small.csv --model {name} --out NEW"))
                for name in ("user-knn", "als")
            ),
            ("cached", *seconds(3, "recommend model --all -n 100 --to lists.parquet")),
            ("cached", *seconds(3, "recommend model --user 7")),
            ("cached", *seconds(2, "train medium.csv --out NEW")),
            ("", *seconds(3, "--help")),
        ]
    print_table(
        ["kernels", "tastemaker ...", "seconds"],
        rows,
        "small: 2,099 users, 60,000 events; medium: 100,000 events",
    )


if __name__ == "__main__":
    main()
