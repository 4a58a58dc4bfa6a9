"""The lists that need no training. They are the yardstick of the backtest, and what a very small shop gets.

Each scores the user's own products and `count` best sellers that the user never bought.
"""

from collections.abc import Callable

import numpy as np

from nextcart.arrays import Array, sort_order, starts_of
from nextcart.features.shelf import Shelf
from nextcart.history.cuts import Past
from nextcart.retrieval.candidates import Opinion
from nextcart.retrieval.search import NONE, Exclusions, VectorIndex, VectorOpinion
from nextcart.serving.scored import Scored


def one_source(past: Past, opinion: Opinion, count: int) -> Scored:
    """What a single source of candidates would recommend by itself."""
    pairs = past.pairs
    new, _ = opinion.best(count, Exclusions(pairs.user_starts, pairs.item))
    user = np.concatenate([pairs.user, np.nonzero(new != NONE)[0]])
    rows = sort_order(user)
    user, product = user[rows], np.concatenate([pairs.item, new[new != NONE]])[rows]
    return Scored(
        starts_of(np.bincount(user, minlength=len(past))), product, opinion.score(user, product), rows < len(pairs)
    )


def best_sellers(past: Past, shelf: Shelf, count: int) -> Scored:
    """The score is the share of orders that hold the product."""
    return one_source(past, popularity_opinion(past, shelf, shelf.order_share, count), count)


def top_frequency(past: Past, shelf: Shelf, count: int) -> Scored:
    """What the user buys most, then best sellers. The score adds one average order to the user's own."""
    popular = best_sellers(past, shelf, count)
    times = np.zeros(len(popular.product))
    times[popular.is_repeat] = past.pairs.count
    score = (times + popular.score) / (past.histories.order_counts[popular.owner] + 1)
    return Scored(popular.starts, popular.product, score, popular.is_repeat)


def popularity_opinion(past: Past, shelf: Shelf, scores: Array, count: int) -> Opinion:
    """The same scores for everyone. Only as many best sellers are searched as any user could need."""
    enough = shelf.best_sellers[: count + np.diff(past.pairs.user_starts).max()]
    return VectorOpinion(
        VectorIndex(scores.astype(np.float32).reshape(-1, 1), enough), np.ones((len(past), 1), np.float32)
    )


BASELINES: dict[str, Callable[[Past, Shelf, int], Scored]] = {
    "top_frequency": top_frequency,
    "best_sellers": best_sellers,
}
