"""Ranked lists as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nextcart.arrays import Array, owners, starts_of, top_of_each
from nextcart.retrieval.search import NONE


@dataclass(frozen=True)
class Ranked:
    """A list per user (or per product), best first."""

    starts: Array
    product: Array
    score: Array

    @classmethod
    def top(cls, starts: Array, product: Array, score: Array, count: int) -> Self:
        rows, kept_starts = top_of_each(starts, score, count)
        return cls(kept_starts, product[rows], score[rows])

    @classmethod
    def from_search(cls, products: Array, scores: Array) -> Self:
        found = products != NONE
        return cls(starts_of(np.count_nonzero(found, axis=1)), products[found], scores[found])

    @cached_property
    def owner(self) -> Array:
        return owners(self.starts)
