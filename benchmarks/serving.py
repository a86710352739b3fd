"""Top-10 for random users under wrk: `tastemaker serve` against FastAPI calling implicit's `recommend`.

Both serve the same factors, learned from simulated visits, hide what the user has seen, and cache nothing.
The peer runs with one BLAS thread a worker, in both of FastAPI's styles; compare with its better row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse

from tastemaker.cli.console import print_table
from tastemaker.resources import thread_count
from tests import servers

WRK_SCRIPT = """
request = function()
  return wrk.format("GET", "/v1/users/" .. math.random(%d) .. "/recommendations?n=10")
end
done = function(summary, latency)
  local errors = summary.errors
  print(string.format("[%%f, %%f, %%f, %%d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
"""


def build(folder, users, items, visits, rank):
    import pyarrow as pa

    import tastemaker as tm
    from tastemaker.data.simulate.logs import visit_counts
    from tastemaker.data.simulate.world import World

    counts = visit_counts(World(users=users, items=items), visits).tocoo()
    # One more visit each puts every user in the model, so that no request gets the cheap fallback list.
    extra = np.random.default_rng(0).choice(counts.col, users)
    events = {
        "user_id": np.concatenate([counts.row, np.arange(users)]) + 1,
        "item_id": np.concatenate([counts.col, extra]) + 1,
        "visits": np.concatenate([counts.data, np.ones(users, np.float32)]),
    }
    catalog = pa.table({"item_id": np.arange(items) + 1})
    recommender = tm.train(pa.table(events), tm.ALS(factors=rank), items=catalog, score="visits")
    recommender.save(folder / "model")
    seen = recommender.data.histories
    matrix = scipy.sparse.csr_matrix((seen.totals, seen.items, seen.starts), shape=(users, items))
    scipy.sparse.save_npz(folder / "seen.npz", matrix, compressed=False)
    np.save(folder / "users.npy", recommender.model.user_factors)
    np.save(folder / "items.npy", recommender.model.item_factors)


def peer():
    from fastapi import FastAPI
    from fastapi.responses import JSONResponse
    from implicit.cpu.als import AlternatingLeastSquares

    folder, app = Path(os.environ["PEER_FOLDER"]), FastAPI()
    model, seen = AlternatingLeastSquares(num_threads=1), scipy.sparse.load_npz(folder / "seen.npz")
    model.user_factors, model.item_factors = np.load(folder / "users.npy"), np.load(folder / "items.npy")

    def threaded(user_id: int, n: int = 10):
        items, scores = model.recommend(user_id - 1, seen[user_id - 1], N=n)
        pairs = zip(items.tolist(), scores.tolist(), strict=True)
        return JSONResponse({"items": [{"item_id": str(item + 1), "score": score} for item, score in pairs]})

    async def inline(user_id: int, n: int = 10):
        return threaded(user_id, n)

    app.get("/v1/users/{user_id}/recommendations")(
        inline if os.environ["PEER_STYLE"] == "async" else threaded
    )
    return app


def proportional_memory(pid):
    """Megabytes of a process and its descendants, with shared pages counted once."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(rollup.partition("Pss:")[2].split()[0]) / 1000 + sum(map(proportional_memory, children))


def measure(command, environment, script, options):
    port = servers.free_port()
    url, started = f"http://127.0.0.1:{port}", time.perf_counter()
    command = [sys.executable, "-m", *command, "--port", port, "--workers", options.workers]

    def load(seconds):
        wrk = ["wrk", "-t1", f"-c{options.connections}", f"-d{seconds}s", "-s", script, url]
        return json.loads(subprocess.check_output(wrk, text=True).splitlines()[-1])

    def ready():
        servers.answers(f"{url}/v1/users/1/recommendations")

    with servers.running(command, ready, env=os.environ | environment) as process:
        took = time.perf_counter() - started
        load(options.warm_up)
        return [*load(options.seconds), took, proportional_memory(process.pid)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=300_000)
    parser.add_argument("--visits", type=int, default=20_000_000)
    parser.add_argument("--rank", type=int, default=64)
    parser.add_argument("--workers", type=int, default=thread_count())
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--warm-up", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Build the model here, or reuse the one that is here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, script = options.keep or Path(scratch), Path(scratch, "users.lua")
        if not (folder / "items.npy").exists():
            build(folder, options.users, options.items, options.visits, options.rank)
        script.write_text(WRK_SCRIPT % len(np.load(folder / "users.npy", mmap_mode="r")))
        rows = {"tastemaker": measure(["tastemaker", "serve", folder / "model"], {}, script, options)}
        for style in ("async", "threaded"):
            command = ["uvicorn", "benchmarks.serving:peer", "--factory", "--no-access-log"]
            environment = {"PEER_FOLDER": str(folder), "PEER_STYLE": style, "OPENBLAS_NUM_THREADS": "1"}
            rows[f"FastAPI + implicit, {style}"] = measure(command, environment, script, options)
    best_peer = max(row[0] for name, row in rows.items() if name != "tastemaker")
    print_table(
        [
            "",
            "requests a second",
            "p50 ms",
            "p99 ms",
            "errors",
            "ready s",
            "memory MB",
            "speed over the peer",
        ],
        [[name, *row, row[0] / best_peer] for name, row in rows.items()],
    )


if __name__ == "__main__":
    main()
