import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tastemaker as tm


@pytest.mark.parametrize("frame", [pa.table, pd.DataFrame, pl.DataFrame])
def test_ids_come_back_as_they_went_in(frame, tmp_path):
    users, items = (
        [7, 2**32 + 7, 2**53 + 1, -(2**63)],
        ["007", "7", "商品", "3f2b8c1e-0000-4000-8000-000000000000"],
    )
    tm.train(frame({"user_id": users, "item_id": items}), "popular").save(tmp_path)
    recommender = tm.load(tmp_path)
    for user, own in zip(users, items, strict=True):
        for spelling in (user, str(user)):
            assert {entry.item_id for entry in recommender.recommend(spelling)} == set(items) - {own}
    for stranger in ("07", 2**53, 2**70, " 7", "٧"):
        assert len(recommender.recommend(stranger)) == 4
    assert set(recommender.recommend_all().read_all()["user_id"].to_pylist()) == set(users)


def test_similar_users_leave_out_the_user_and_the_unrelated():
    events = pa.table({"user_id": ["a", "a", "b", "b", "c", "d"], "item_id": [1, 2, 1, 2, 1, 3]})
    recommender = tm.train(events, "user-knn")
    assert recommender.similar_users("a") == [("b", pytest.approx(1)), ("c", pytest.approx(0.5**0.5))]
    with pytest.raises(tm.UserError, match="no user 'z'"):
        recommender.similar_users("z")
    with pytest.raises(tm.UserError, match="list of item ids"):
        recommender.recommend(history="12")
