import tastemaker as tm


def test_default_lists_beat_popular_on_the_last_month_of_a_real_shop(real_data):
    personal = ["als", "user-knn", "item-knn"]
    evaluation = tm.evaluate(
        real_data / "online-retail/online_retail.csv.gz",
        user="CustomerID",
        item="StockCode",
        time="InvoiceDate",
        score="Quantity",
        settings={
            "evaluation.models": [*personal, {"name": "popular", "recency": False}],
            "evaluation.test_days": 30,
            "evaluation.k": 10,
        },
    )
    ndcg = {name: metrics["ndcg"].value for name, metrics in evaluation.groups["known users"].models.items()}
    all_time = ndcg["popular #2"]
    assert min(ndcg[name] for name in personal) > 1.5 * all_time
    assert ndcg["als"] > 1.3 * ndcg["popular"] > 2 * all_time
