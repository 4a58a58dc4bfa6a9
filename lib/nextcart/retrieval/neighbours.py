"""Tables of each product's strongest neighbours, and what they say of a user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nextcart import storage
from nextcart.arrays import Array, kernel, starts_of
from nextcart.retrieval.search import NONE, Exclusions, select_best

Csr = tuple[Array, Array, Array]
"""A sparse matrix as a kernel takes it: row starts, columns, values."""


def _arrays(matrix: sparse.csr_matrix) -> Csr:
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
        matrices = _arrays(holders.T.tocsr()), _arrays(links), _arrays(holders)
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

    def companions(self, owned: Exclusions, wanted: Exclusions, min_support: int, min_strength: float) -> Array:
        """For each user's wanted product, the owned one that it neighbours most strongly, or NONE."""
        strength = self.strength * ((self.support >= min_support) & (self.strength >= min_strength))
        return _companions(
            (self.starts, self.product, strength), owned.starts, owned.product, wanted.starts, wanted.product
        )


@dataclass(frozen=True)
class NeighbourOpinion:
    """Scores are users by products: each user's products, weighted, times the table of neighbours."""

    scores: sparse.csr_matrix
    floor: float
    """Scores are given as log(1 + score / floor)."""

    def best(self, count: int, excluded: Exclusions) -> tuple[Array, Array]:
        products, scores = _best(_arrays(self.scores), self.scores.shape[1], excluded.starts, excluded.product, count)
        return products, self._logged(scores.clip(0))

    def score(self, user: Array, product: Array) -> Array:
        starts = starts_of(np.bincount(user, minlength=self.scores.shape[0]))
        return self._logged(_look_up(_arrays(self.scores), self.scores.shape[1], starts, product))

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
        select_best(values[:found], product[row], strength[row])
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
        select_best(allowed[:found], products[user], best[user])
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
    size = len(starts) - 1
    result, holder, best, user_of = np.full(len(wanted), NONE), np.full(size, NONE), np.zeros(size), np.full(size, NONE)
    for user in range(len(owned_starts) - 1):
        for product in owned[owned_starts[user] : owned_starts[user + 1]]:
            for index in range(starts[product], starts[product + 1]):
                column = columns[index]
                if strengths[index] > (best[column] if user_of[column] == user else 0):
                    holder[column], best[column], user_of[column] = product, strengths[index], user
        for index in range(wanted_starts[user], wanted_starts[user + 1]):
            if user_of[wanted[index]] == user:
                result[index] = holder[wanted[index]]
    return result
