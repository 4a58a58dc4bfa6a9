"""Exact top-n search over inner products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextcart.arrays import Array, kernel

NONE = -1
"""Pads a list for which there are too few products."""

SCORES_AT_ONCE = 2_500_000  # about what a processor's cache holds


@dataclass(frozen=True)
class Exclusions:
    """Some products for each query or user; in a search, those that must not be returned."""

    starts: Array
    product: Array

    @classmethod
    def none(cls, queries: int) -> "Exclusions":
        return cls(np.zeros(queries + 1, np.int64), np.zeros(0, np.int32))


@dataclass(frozen=True)
class VectorIndex:
    vectors: Array
    """A row per product in the catalogue."""
    searchable: Array
    """The products that a search may return. Putting likely winners first makes it faster."""

    @cached_property
    def _matrix(self) -> Array:
        return np.ascontiguousarray(self.vectors[self.searchable].T)

    @cached_property
    def _column(self) -> Array:
        column = np.full(len(self.vectors), NONE, np.int32)
        column[self.searchable] = np.arange(len(self.searchable))
        return column

    def best(self, queries: Array, count: int, excluded: Exclusions) -> tuple[Array, Array]:
        """Each query's best products and their scores, best first, padded with NONE."""
        columns, scores = np.empty((len(queries), count), np.int32), np.empty((len(queries), count), np.float32)
        step = max(SCORES_AT_ONCE // max(len(self.searchable), 1), 32)
        buffer = np.empty((min(step, len(queries)), len(self.searchable)), np.float32)
        banned = self._column[excluded.product]
        for first in range(0, len(queries), step):
            rows = slice(first, first + step)
            block = np.matmul(queries[rows], self._matrix, out=buffer[: len(queries[rows])])
            _best_of_rows(block, excluded.starts[first:], banned, columns[rows], scores[rows])
        return np.append(self.searchable, NONE).astype(np.int32)[columns], scores


@dataclass(frozen=True)
class VectorOpinion:
    """A query per user. A product's score is its vector's inner product with that."""

    index: VectorIndex
    queries: Array

    def best(self, count: int, excluded: Exclusions) -> tuple[Array, Array]:
        return self.index.best(self.queries, count, excluded)

    def score(self, user: Array, product: Array) -> Array:
        return _inner_products(self.queries, user, self.index.vectors, product)


@kernel
def _best_of_rows(block: Array, starts: Array, banned: Array, columns: Array, scores: Array) -> None:
    for row in range(len(block)):
        for column in banned[starts[row] : starts[row + 1]]:
            if column != NONE:
                block[row, column] = -np.inf
        select_best(block[row], columns[row], scores[row])


@kernel
def select_best(values: Array, places: Array, best: Array) -> None:
    """Fill `places` and `best` with the highest values, best first. Earlier places win ties; -inf never wins."""
    places[:] = NONE
    best[:] = -np.inf
    floor, filled = best[-1], 0
    for place in range(len(values)):
        value = values[place]
        if value > floor:
            slot = min(filled, len(best) - 1)
            while slot and best[slot - 1] < value:
                best[slot], places[slot] = best[slot - 1], places[slot - 1]
                slot -= 1
            best[slot], places[slot] = value, place
            floor, filled = best[-1], filled + 1


@kernel
def select_best_of_few(values: Array, places: Array, best: Array) -> None:
    """The same, for float32 values from 0 up or -inf. It is quicker where many would enter the best and drop out."""
    order = _nearly_best_first(values, len(best))
    select_best(values[order], places, best)
    for rank in range(min(len(order), len(places))):
        places[rank] = order[places[rank]]


@kernel
def _nearly_best_first(values: Array, count: int) -> Array:
    """The places of at least `count` highest values, sorted by their first 12 bits alone. Ties keep their order."""
    bits, free = values.view(np.int32), np.zeros(1 << 12, np.int32)
    highest = 0
    for value in bits:
        if value >= 0:
            free[value >> 19] += 1
            highest = max(highest, value >> 19)
    size, lowest = 0, highest + 1
    for band in range(highest, -1, -1):
        if size < count:
            lowest, held = band, free[band]
            free[band] = size
            size += held
    order = np.empty(size, np.int32)
    for place in range(len(bits)):
        band = bits[place] >> 19
        if band >= lowest:
            order[free[band]] = place
            free[band] += 1
    return order


@kernel
def _inner_products(queries: Array, query: Array, vectors: Array, product: Array) -> Array:
    result = np.empty(len(query), np.float32)
    for row in range(len(query)):
        left, right, total = queries[query[row]], vectors[product[row]], np.float32(0)
        for index in range(len(left)):
            total += left[index] * right[index]
        result[row] = total
    return result
