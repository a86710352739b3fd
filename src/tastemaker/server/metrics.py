"""Prometheus metrics. Each worker counts in its own mapped file, and whichever is asked adds them up."""

import os
from collections import Counter as Sums
from collections.abc import Iterable
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from tastemaker.state.backend import Receipt

_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5)


class Metrics:
    def __init__(self) -> None:
        own = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tastemaker_{name}", meaning, labels, registry=own)

        seconds = Histogram(
            "tastemaker_request_seconds", "Time taken to answer", ["route"], registry=own, buckets=_BUCKETS
        )
        self._seconds = cache(seconds.labels)
        self._requests = cache(counter("requests", "Requests answered", "route", "status").labels)
        self._lists = cache(counter("lists", "Lists for users, personal or fallback", "kind").labels)
        self._events = cache(counter("events", "Events posted", "outcome").labels)
        self.stateless_reads = counter("stateless_reads", "Lists made while the state was unreachable")
        self.failed_swaps = counter("failed_swaps", "New versions that could not be loaded")
        self._all = MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else own  # type: ignore[no-untyped-call]

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_list(self, personal: bool) -> None:
        self._lists("personal" if personal else "fallback").inc()

    def count_events(self, receipt: Receipt) -> None:
        for outcome, count in receipt._asdict().items():
            self._events(outcome).inc(count)

    def summary(self) -> dict[str, Any]:
        """Totals of all workers since the server started. A latency is the upper bound of its bucket."""
        sums, within = Sums[tuple[str, str]](), Sums[float]()
        for sample in (sample for family in self._all.collect() for sample in family.samples):
            name, labels, count = sample.name.removeprefix("tastemaker_"), sample.labels, int(sample.value)
            if name == "requests_total" and labels["route"].startswith("/v1/"):
                sums["requests", labels["status"][0]] += count
            elif name == "request_seconds_bucket" and labels["route"].startswith("/v1/"):
                within[float(labels["le"])] += count
            elif name in ("lists_total", "events_total"):
                sums[name, *labels.values()] += count  # type: ignore[index]
        requests = sum(count for (name, _), count in sums.items() if name == "requests")
        lists = sums["lists_total", "personal"] + sums["lists_total", "fallback"]

        def quantile(share: float) -> float | None:
            bounds = (bound for bound in _BUCKETS if within[bound] >= share * within[float("inf")])
            return next(bounds, _BUCKETS[-1]) if requests else None

        return {
            "requests": requests,
            "refused": sums["requests", "4"],
            "failed": sums["requests", "5"],
            "p50_seconds": quantile(0.5),
            "p99_seconds": quantile(0.99),
            "lists": lists,
            "fallback_rate": sums["lists_total", "fallback"] / lists if lists else None,
            "events": sums["events_total", "accepted"],
        }

    def exposition(self, model_age: float, event_age: float | None) -> bytes:
        gauges = [
            ("model_age_seconds", "Time since the model was trained", model_age),
            ("newest_event_age_seconds", "Age of the newest event that the model learned from", event_age),
            ("fallback_rate", "Share of lists with nothing personal", self.summary()["fallback_rate"] or 0),
        ]
        families = [
            GaugeMetricFamily(f"tastemaker_{name}", meaning, value)
            for name, meaning, value in gauges
            if value is not None
        ]
        return generate_latest(_Collected([*self._all.collect(), *families]))


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self
