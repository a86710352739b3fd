import tastemaker as tm
from benchmarks.spark_cluster import dying_once, each_iteration, kill_an_executor, overlap
from tastemaker.data.simulate.logs import shop_events
from tastemaker.data.simulate.world import World


def test_losing_executors_changes_nothing(spark, tmp_path):
    events, model = shop_events(World(users=300, items=60), 3000).read_all(), tm.ALS(factors=4, iterations=3)
    with each_iteration(lambda done: done == 2 and kill_an_executor(spark)):
        trained = tm.train(spark.createDataFrame(events), model)
    lists = dying_once(trained.recommend_all(5), tmp_path / "died").toArrow()
    assert (tmp_path / "died").exists()
    assert len(lists) == 5 * trained.blocks.users
    assert overlap(lists, tm.train(events, model).recommend_all(5).read_all()) >= 0.99
