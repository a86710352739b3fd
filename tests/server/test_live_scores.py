import time

import pytest

from tastemaker.eventlog.event import Event
from tastemaker.server.service import Service
from tests.server.harness import Shop

DAY = 86_400
SCORING = {
    "scoring__weights": {"view": 1, "buy": "price * quantity"},
    "scoring__half_life_days": 2,
    "scoring__window_days": 10,
}


def totals(service, user):
    model = service.edition.main
    row = model.audience(user, service.since_training(model, user), None).histories
    pairs = zip(model.stock.trained.data.items.to_list(row.items), row.totals.tolist(), strict=True)
    return {item: total for item, total in pairs if total}


def test_late_events_with_the_apps_own_fields_score_the_same_live_as_after_training(tmp_path):
    shop, end = Shop.create(tmp_path), int(time.time()) - 3600
    rows = [f"{user},{user % 20 + 1},buy,5,1,{end}" for user in range(100)]
    (tmp_path / "events.csv").write_text(
        "\n".join(["user_id,item_id,action,price,quantity,timestamp", *rows])
    )
    shop.train(**SCORING)
    service, bought = Service(shop.settings(**SCORING)), {"action": "buy", "price": 12.5, "quantity": 2}
    service.add_events(
        [
            Event(user_id="new", item_id=item, timestamp=end - age * DAY, **bought)
            for item, age in {1: 0, 2: 4, 3: 11}.items()
        ]
    )
    expected = pytest.approx({1: 25, 2: 25 / 4})
    assert totals(service, "new") == expected

    shop.train(**SCORING)
    service.load(shop.settings(**SCORING))
    assert not service.since_training(service.edition.main, "new").events
    assert totals(service, "new") == expected
    service.state.close()
