"""The shop job as a careful engineer would write it on Polars and implicit: `shop_script.py EVENTS TO`.

It is let off filling short lists, similar items, checking its input and storing a model.
"""

import sys

import numpy as np
import polars as pl
import scipy.sparse as sp
from implicit.nearest_neighbours import all_pairs_knn, normalize

VOTERS = VOTES = 10


def best_of_each(frame, count):
    ranked = frame.sort("user", "score", descending=[False, True])
    return ranked.filter(pl.int_range(pl.len()).over("user") < count)


def as_matrix(frame, shape):
    return sp.csr_matrix((frame["score"], (frame["user"], frame["item"])), shape, dtype=np.float64)


def lists_from(events):
    score = pl.col("action").replace_strict({"view": 1.0, "buy": 50.0}, default=None)
    pairs = (
        pl.scan_csv(events)
        .with_columns(score=score)
        .drop_nulls("score")
        .group_by("user_id", "product_id")
        .agg(pl.col("score").sum(), bought=(pl.col("action") == "buy").any())
        .with_columns(user=pl.col("user_id").rank("dense") - 1, item=pl.col("product_id").rank("dense") - 1)
        .collect()
    )
    users, items = (pairs[name].unique().sort() for name in ("user_id", "product_id"))
    shape = len(users), len(items)
    voters = all_pairs_knn(normalize(as_matrix(pairs, shape)).T.tocsr(), VOTERS + 1, show_progress=False)
    voters.data[voters.row == voters.col] = 0
    votes = voters.tocsr() @ as_matrix(best_of_each(pairs, VOTES), shape).sign()
    votes = (votes - votes.multiply(as_matrix(pairs.filter("bought"), shape).sign())).tocoo()
    lists = best_of_each(pl.DataFrame({"user": votes.row, "item": votes.col, "score": votes.data}), 100)
    return pl.DataFrame(
        {
            "user_id": users.gather(lists["user"]),
            "item_id": items.gather(lists["item"]),
            "score": lists["score"],
        }
    )


def publish(lists, url):
    import redis

    entry = pl.format("i:{};i:{};", pl.int_range(pl.len()).over("user_id"), "item_id")
    arrays = lists.with_columns(entry=entry).group_by("user_id").agg(pl.len(), pl.col("entry").str.join())
    pipeline = redis.from_url(url).pipeline(transaction=False)
    for part in arrays.iter_slices(1000):
        pipeline.mset(
            {f"script:{user}": f"a:{size}:{{{entries}}}" for user, size, entries in part.iter_rows()}
        )
    pipeline.execute()


if __name__ == "__main__":
    lists, to = lists_from(sys.argv[1]), sys.argv[2]
    if to.startswith("redis:"):
        publish(lists, to)
    else:
        lists.write_parquet(to)
