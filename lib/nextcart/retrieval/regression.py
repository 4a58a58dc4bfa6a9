"""EASE (Steck 2019): a ridge regression of each well-selling product on all the others."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from nextcart.arrays import Array
from nextcart.history.cuts import Past

PRODUCTS = 2500
"""The fit takes time with the cube of this."""
RIDGE = 8.0
"""In units of an average product's own weight, so that it suits a shop of any size."""
DECAY = 0.9


def _purchases(past: Past, products: int) -> sparse.csr_matrix:
    return past.pairs.matrix(np.sqrt(past.pairs.total_over_orders(DECAY**past.histories.order_age)), products)


@dataclass(frozen=True)
class Regression:
    products: Array
    weights: Array

    @classmethod
    def fit(cls, past: Past, products: int) -> "Regression":
        purchases = _purchases(past, products)
        buyers = purchases.getnnz(axis=0)
        top = np.argsort(-buyers, kind="stable")[: min(PRODUCTS, np.count_nonzero(buyers))]
        gram = (purchases[:, top].T @ purchases[:, top]).toarray()
        gram[np.diag_indices_from(gram)] += RIDGE * gram.diagonal().mean()
        inverse = linalg.inv(gram, overwrite_a=True, check_finite=False)
        weights = np.ascontiguousarray(inverse / -inverse.diagonal())
        np.fill_diagonal(weights, 0)
        return cls(top, weights)

    def scores(self, past: Past, products: int) -> sparse.csr_matrix:
        purchases = _purchases(past, products)[:, self.products]
        lengths = np.sqrt(np.asarray(purchases.power(2).sum(axis=1))) + 1e-6
        dense = (purchases @ self.weights / lengths).astype(np.float32)
        starts = np.arange(len(past) + 1) * len(self.products)
        return sparse.csr_matrix(
            (dense.ravel().clip(0), np.tile(self.products.astype(np.int32), len(past)), starts), (len(past), products)
        )
