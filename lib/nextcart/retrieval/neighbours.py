"""Tables of each product's strongest neighbours, and what they say of a user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nextcart import storage
from nextcart.arrays import Array, kernel, starts_of
from nextcart.retrieval.search import NONE, Exclusions, select_best_of_few

Csr = tuple[Array, Array, Array]
"""A sparse matrix as a kernel takes it: row starts, columns, values."""


def as_csr(matrix: sparse.csr_matrix) -> Csr:
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype("f4", copy=False),
    )


@dataclass(frozen=True)
class Neighbours:
    """Product by product, strongest first."""

    starts: Array
    product: Array
    strength: Array
    support: Array
    """How many times the two met."""

    @classmethod
    def through(cls, holders: sparse.csr_matrix, links: sparse.csr_matrix, damping: Array, count: int) -> Self:
        """The top of each row of `holders.T @ links @ holders`, without its diagonal and without building it.

        `holders` is orders (or words) by products, and `links` says how much each order counts for each other one.
        Columns are multiplied by `damping` before the cut.
        """
        matrices = as_csr(holders.T.tocsr()), as_csr(links), as_csr(holders)
        product, strength, support = _strongest(*matrices, damping.astype(np.float32), count)
        found = product != NONE
        return cls(starts_of(found.sum(axis=1)), product[found], strength[found], support[found])

    @classmethod
    def read(cls, url: str) -> Self:
        return cls(**storage.read_arrays(url))

    def write(self, url: str) -> None:
        storage.write_arrays(url, vars(self))

    def matrix(self) -> sparse.csr_matrix:
        return sparse.csr_matrix((self.strength, self.product, self.starts), (len(self.starts) - 1,) * 2)

    def where(self, wanted: Array) -> "Neighbours":
        kept = np.flatnonzero(wanted)
        return Neighbours(
            np.searchsorted(kept, self.starts), self.product[kept], self.strength[kept], self.support[kept]
        )

    def weighted(self, liking: sparse.csr_matrix) -> Csr:
        """Users by products: `liking` times this table."""
        return _times(as_csr(liking), (self.starts, self.product, self.strength))

    def companions(self, owned: Exclusions, wanted: Exclusions) -> Array:
        """For each user's wanted product, the owned one that it neighbours most strongly, or NONE."""
        table = self.starts, self.product, self.strength
        return _companions(table, owned.starts, owned.product, wanted.starts, wanted.product)


@dataclass(frozen=True)
class NeighbourOpinion:
    """Scores are users by products: each user's products, weighted, times the table of neighbours."""

    scores: Csr
    products: int
    floor: float
    """Scores are given as log(1 + score / floor)."""

    def best(self, count: int, excluded: Exclusions) -> tuple[Array, Array]:
        products, scores = _best(self.scores, self.products, excluded.starts, excluded.product, count)
        return products, self._logged(scores.clip(0))

    def score(self, user: Array, product: Array) -> Array:
        starts = starts_of(np.bincount(user, minlength=len(self.scores[0]) - 1))
        return self._logged(_look_up(self.scores, self.products, starts, product))

    def _logged(self, scores: Array) -> Array:
        return np.log(1 + scores * np.float32(1 / self.floor))


@kernel
def _strongest(held_by: Csr, links: Csr, holders: Csr, damping: Array, count: int) -> tuple[Array, Array, Array]:
    size = len(damping)
    product, strength = np.empty((size, count), np.int32), np.empty((size, count), np.float32)
    support = np.zeros((size, count), np.int32)
    total, times = np.zeros(size, np.float32), np.zeros(size, np.int32)
    met, values = np.empty(size, np.int32), np.empty(size, np.float32)
    for row in range(size):
        found = _gather(row, held_by, links, holders, total, times, met)
        for slot in range(found):
            values[slot] = -np.inf if met[slot] == row else total[met[slot]] * damping[met[slot]]
        select_best_of_few(values[:found], product[row], strength[row])
        for rank in range(count):
            if product[row, rank] != NONE:
                product[row, rank] = met[product[row, rank]]
                support[row, rank] = times[product[row, rank]]
        for slot in range(found):
            total[met[slot]], times[met[slot]] = 0, 0
    return product, strength, support


@kernel
def _gather(row: int, held_by: Csr, links: Csr, holders: Csr, total: Array, times: Array, met: Array) -> int:
    """Add one row of the product of the three matrices into `total`, and list the columns that it meets."""
    found = 0
    for first in range(held_by[0][row], held_by[0][row + 1]):
        holder = held_by[1][first]
        for second in range(links[0][holder], links[0][holder + 1]):
            linked, weight = links[1][second], held_by[2][first] * links[2][second]
            for third in range(holders[0][linked], holders[0][linked + 1]):
                column = holders[1][third]
                if not times[column]:
                    met[found] = column
                    found += 1
                times[column] += 1
                total[column] += weight * holders[2][third]
    return found


@kernel
def _best(scores: Csr, size: int, banned_starts: Array, banned: Array, count: int) -> tuple[Array, Array]:
    starts, columns, values = scores
    products, best = np.empty((len(starts) - 1, count), np.int32), np.empty((len(starts) - 1, count), np.float32)
    banned_for, allowed = np.full(size, NONE), np.empty(size, np.float32)
    for user in range(len(products)):
        for index in range(banned_starts[user], banned_starts[user + 1]):
            banned_for[banned[index]] = user
        first, found = starts[user], starts[user + 1] - starts[user]
        for slot in range(found):
            allowed[slot] = -np.inf if banned_for[columns[first + slot]] == user else values[first + slot]
        select_best_of_few(allowed[:found], products[user], best[user])
        for rank in range(count):
            if products[user, rank] != NONE:
                products[user, rank] = columns[first + products[user, rank]]
    return products, best


@kernel
def _look_up(scores: Csr, size: int, wanted_starts: Array, wanted: Array) -> Array:
    starts, columns, values = scores
    result, row = np.empty(len(wanted), np.float32), np.zeros(size, np.float32)
    for user in range(len(starts) - 1):
        for index in range(starts[user], starts[user + 1]):
            row[columns[index]] = values[index]
        for index in range(wanted_starts[user], wanted_starts[user + 1]):
            result[index] = row[wanted[index]]
        for index in range(starts[user], starts[user + 1]):
            row[columns[index]] = 0
    return result


@kernel
def _companions(table: Csr, owned_starts: Array, owned: Array, wanted_starts: Array, wanted: Array) -> Array:
    starts, columns, strengths = table
    result, best = np.full(len(wanted), NONE), np.zeros(len(wanted), np.float32)
    row_of = np.full(len(starts) - 1, NONE, np.int32)
    for user in range(len(owned_starts) - 1):
        first, last = wanted_starts[user], wanted_starts[user + 1]
        for row in range(first, last):
            row_of[wanted[row]] = row
        for product in owned[owned_starts[user] : owned_starts[user + (last > first)]]:
            for index in range(starts[product], starts[product + 1]):
                row = row_of[columns[index]]
                if row >= first and strengths[index] > best[row]:
                    result[row], best[row] = product, strengths[index]
    return result


@kernel
def _times(left: Csr, right: Csr) -> Csr:
    """SciPy's product would go through everything twice, first to count. `right` is square."""
    most = sum([right[0][row + 1] - right[0][row] for row in left[1]])
    starts, columns, values = np.zeros(len(left[0]), np.int64), np.empty(most + 1, np.int32), np.empty(most, np.float32)
    total, size = np.zeros(len(right[0]) - 1, np.float32), 0
    for user in range(len(starts) - 1):
        for first in range(left[0][user], left[0][user + 1]):
            row, weight = left[1][first], left[2][first]
            for second in range(right[0][row], right[0][row + 1]):
                column = right[1][second]
                columns[size] = column
                size += total[column] == 0  # no branch, as it could not be foreseen
                total[column] += max(weight * right[2][second], np.float32(1e-30))
        for index in range(starts[user], size):
            values[index], total[columns[index]] = total[columns[index]], 0
        starts[user + 1] = size
    return starts, columns[:size], values[:size]
