import random
import uuid

import pytest

START = 1_767_225_600


def people(rng, users=200):
    for user in range(users):
        for _ in range(rng.choice([5, 10, 20, 120])):
            yield user, rng.randrange(1000), START + rng.randrange(30) * 86_400 + rng.randrange(50_000)


def test_each_kind_of_bot_is_found_and_no_person(report, log):
    rng = random.Random(0)
    bots = {
        "flood": [(1, START + 86_400 * (n % 30)) for n in range(3000)],
        "crawler": [(n, START + 86_400 * (n % 30)) for n in range(900)],
        "sleepless": [(1, START + 600 * n + rng.randrange(500)) for n in range(144)],
        "cron": [(1, START + 30 * n) for n in range(120)],
        "racer": [(1, START + second) for second in rng.sample(range(3600), 1200)],
    }
    rows = [*people(rng, 600), *((name, *event) for name, events in bots.items() for event in events)]
    found = {
        row["user_id"]: " ".join(row["signs"]) for row in report(log("user item ts", rows))["likely_bots"]
    }

    assert found.keys() == bots.keys()
    for name, sign in zip(
        bots, ["far more", "most of the items", "clock", "interval", "faster"], strict=True
    ):
        assert sign in found[name]


def test_a_heartbeat_that_everyone_has_is_no_sign(report, log):
    rows = [(user, user, START + 60 * minute) for user in range(30) for minute in range(120)]
    assert report(log("user item ts", rows))["likely_bots"] == []


def test_charges_are_found_by_general_signs(report, log):
    titles = {f"P-{n}": f"Thing {n}" for n in range(400)}
    titles |= {"P-1": "Carriage clock", "P-2": "Express shipping", "P-3": "补运费专拍", "ADJ": "Correction"}
    rows = [(n % 120, item, title, 1) for n, (item, title) in enumerate(titles.items())]
    rows += [(user, "P-4", "Thing 4", -5) for user in range(9)] + [
        (u, "P-5", "Thing 5", 1) for u in range(110)
    ]

    found = report(log("user item title amount", rows), "--score", "amount")["likely_non_products"]
    assert {row["item_id"] for row in found} == {"P-2", "P-3", "P-4", "P-5", "ADJ"}


@pytest.mark.parametrize(
    "make_id",
    [
        lambda rng: uuid.UUID(int=rng.getrandbits(128)),
        lambda rng: "".join(rng.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=16)),
        lambda rng: rng.randrange(10**6),
    ],
)
def test_random_ids_break_no_pattern(report, log, make_id):
    rng = random.Random(0)
    assert (
        report(log("user item", [(n % 50, make_id(rng)) for n in range(2000)]))["likely_non_products"] == []
    )


def test_ids_that_differ_only_by_case(report, log):
    found = report(
        log("user item", [("Ann", "7a"), ("ann", "7A"), ("bob", "8a"), ("Éva", "9"), ("éva", "9")])
    )
    assert found["case_twins"] == {"users": [["Ann", "ann"], ["Éva", "éva"]], "items": [["7A", "7a"]]}


def test_a_real_shops_postage_and_its_kin(report, real_data):
    found = report(real_data / "online-retail" / "online_retail.csv.gz", "--score", "Quantity")

    flagged = {row["item_id"] for row in found["likely_non_products"]}
    assert {"POST", "DOT", "M", "C2", "D", "BANK CHARGES", "CRUK"} <= flagged
    assert len(flagged) < 15
    assert ["85123A", "85123a"] in found["case_twins"]["items"]
