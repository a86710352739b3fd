"""ALS on a cluster, in two jobs an iteration. Users stay in their blocks; item factors are broadcast."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, cast

import numpy as np
from pyspark import RDD, Broadcast

from tastemaker.arrays import Array, Floats
from tastemaker.kernels import pool
from tastemaker.kernels.csr import Csr, starts_of
from tastemaker.models.als import ALS
from tastemaker.models.alternation import (
    CONVERGED,
    ROUGH,
    Axes,
    principal_axes,
    refuse_overflow,
    starting_factors,
)
from tastemaker.progress import stage
from tastemaker.spark.blocks import Block, Blocks
from tastemaker.spark.half_steps import ItemStep, Solved, UserRows, solve
from tastemaker.spark.pooled import likes_in
from tastemaker.spark.session import discard, kept

CHECKPOINT_EVERY = 4
_ENTRIES_FOR_A_FACTOR_ROW = 8


class _Totals(NamedTuple):
    gram: Array
    change: float
    penalty: float

    @classmethod
    def of(cls, solved: Solved) -> "_Totals":
        with np.errstate(all="ignore"):
            gram = (solved.factors.T @ solved.factors).astype(np.float64)
        return cls(gram, solved.change, solved.penalty)

    @classmethod
    def summed(cls, parts: Iterable["_Totals"]) -> "_Totals":
        totals = cls._make(map(sum, zip(*parts, strict=True)))
        refuse_overflow(totals.change, totals.gram)
        return totals


def fit_als(model: ALS, blocks: Blocks, audiences: Array) -> RDD[Block]:
    """Fill `model.learned` with all but the user factors, which the returned blocks hold."""
    likes, compressing = likes_in(blocks), model.unfitted()
    compressing.learned.update(model.learned)

    def values(block: Block) -> Csr:
        return compressing.values(likes(block))

    users = _Users(_started(model, blocks, values))
    try:
        at_zero = _choose_objective(model, users.rows, blocks, audiences)
        step = _item_step(model, blocks, audiences)
        return _alternate(model, users, step, at_zero, blocks, values)
    finally:
        users.close()


def _alternate(
    model: ALS,
    users: "_Users",
    step: ItemStep,
    at_zero: float,
    blocks: Blocks,
    values: Callable[[Block], Csr],
) -> RDD[Block]:
    context, objective = users.rows.context, model.objective
    items = context.broadcast(np.zeros((len(blocks.common.items), model.factors), np.float32))
    users.needs(items)
    of_users, losses = users.totals(), list[float]()
    with stage("Fitting ALS", model.iterations) as advance:
        while True:
            before = principal_axes(of_users.gram, objective)
            solved = _solve_items(step, users.rows, items, before)
            of_items = _Totals.summed([_Totals.of(solved)])
            last = model.is_done([*losses, 1 + (of_users.penalty + of_items.change) / at_zero])
            rotation, spectrum = principal_axes(of_items.gram, objective)
            items = context.broadcast(solved.factors @ rotation)
            advance(1)
            if last:
                break
            users.improve(step, items, Axes(before.rotation @ rotation, spectrum))
            of_users = users.totals()
            losses.append(max(1 + (of_items.penalty + of_users.change) / at_zero, 0.0))

    def converged(block: Block) -> Block:
        """From zero, exactly as a history is folded in later."""
        return replace(block, solved=solve(values(block), objective, None, items.value, spectrum, CONVERGED))

    final = kept(blocks.records.map(converged))
    of_users = _Totals.summed(final.map(lambda block: _Totals.of(cast(Solved, block.solved))).collect())
    losses.append(max(1 + (of_items.penalty + of_users.change) / at_zero, 0.0))
    model.learned.update(item_factors=items.value, spectrum=spectrum, losses=np.array(losses))
    return final


class _Users:
    """The newest user factors, and only as much of their past as it takes to compute them again."""

    def __init__(self, rows: RDD[UserRows]) -> None:
        self.rows = kept(rows)
        self._earlier: list[RDD[UserRows]] = []
        self._broadcasts: list[Broadcast[Floats]] = []

    def needs(self, items: Broadcast[Floats]) -> None:
        self._broadcasts.append(items)

    def improve(self, step: ItemStep, items: Broadcast[Floats], axes: Axes) -> None:
        objective = step.objective

        def improved(rows: UserRows) -> UserRows:
            start = rows.solved.factors @ axes.rotation
            return rows._replace(
                solved=solve(rows.values, objective, start, items.value, axes.spectrum, ROUGH)
            )

        self._earlier.append(self.rows)
        self.needs(items)
        self.rows = kept(self.rows.map(improved), checkpoint=len(self._earlier) == CHECKPOINT_EVERY)

    def totals(self) -> _Totals:
        """This is the job that computes the rows."""
        totals = _Totals.summed(self.rows.map(lambda rows: _Totals.of(rows.solved)).collect())
        if self.rows.isCheckpointed():
            self._forget(self._earlier, self._broadcasts[:-1])
            self._earlier, self._broadcasts = [], self._broadcasts[-1:]
        elif self._earlier:
            self._earlier[-1].unpersist()
        return totals

    def close(self) -> None:
        self._forget([*self._earlier, self.rows], self._broadcasts)

    @staticmethod
    def _forget(records: list[RDD[UserRows]], broadcasts: list[Broadcast[Floats]]) -> None:
        for rows in records:
            discard(rows)
        for items in broadcasts:
            items.destroy()


def _started(model: ALS, blocks: Blocks, values: Callable[[Block], Csr]) -> RDD[UserRows]:
    first_user, seed, rank = blocks.first_user, model.seed, model.factors

    def start(block: Block) -> UserRows:
        rows = slice(first_user[block.index], first_user[block.index] + len(block.users))
        return UserRows(block.index, values(block), Solved(starting_factors(seed, rows, rank)))

    return blocks.records.map(start)


def _choose_objective(model: ALS, rows: RDD[UserRows], blocks: Blocks, audiences: Array) -> float:
    """Returns its value when every factor is zero."""
    values = rows.map(lambda rows: rows.values)
    sums = values.map(lambda part: (part.data.sum(dtype=np.float64), np.count_nonzero(part.lengths)))
    total, active = np.sum(sums.collect(), axis=0)
    model.choose_objective(total / blocks.pairs, blocks.pairs, int(active), int(np.count_nonzero(audiences)))
    return max(sum(values.map(model.objective.at_zero).collect()), 1e-300)


def _item_step(model: ALS, blocks: Blocks, audiences: Array) -> ItemStep:
    """As few spans as keep each core busy and each task in its limit, for each gets a copy of its users."""
    limit, cores = blocks.settings.task_rows, blocks.records.context.defaultParallelism
    most = limit if blocks.users > limit else limit * _ENTRIES_FOR_A_FACTOR_ROW
    crowded = np.flatnonzero(audiences > limit // 2) if blocks.users > limit else np.zeros(0, np.int64)
    before = starts_of(audiences)
    spans = pool.weighted_spans(before, ceil(blocks.pairs / (cores * ceil(blocks.pairs / most / cores))))
    cuts = np.unique([0, *(span.stop for span in spans), *crowded, *(crowded + 1)]).tolist()
    return ItemStep(
        model.objective, blocks.users, [slice(*ends) for ends in pairwise(cuts)], frozenset(crowded.tolist())
    )


def _solve_items(step: ItemStep, rows: RDD[UserRows], items: Broadcast[Floats], axes: Axes) -> Solved:
    def receive(number: int, mail: Iterable[Any]) -> Iterator[tuple[slice, Solved]]:
        if parts := [part for _, part in mail]:
            yield step.spans[number], step.receive(parts, items.value[step.spans[number]], axes)

    delivered = rows.flatMap(lambda rows: step.send(rows, axes)).partitionBy(len(step.spans), int)
    results = delivered.mapPartitionsWithIndex(receive).collect()
    delivered.cleanShuffleDependencies()
    factors = np.zeros_like(items.value)
    for span, solved in results:
        factors[span] = solved.factors
    return Solved(factors, sum(one.change for _, one in results), sum(one.penalty for _, one in results))
