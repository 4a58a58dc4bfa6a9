"""The lists that need no training. They are the yardstick of the backtest, and what a very small shop gets."""

from collections.abc import Callable

import numpy as np

from nextcart.arrays import sort_order, starts_of
from nextcart.features.shelf import Shelf
from nextcart.history.cuts import Past
from nextcart.serving.ranked import Ranked


def best_sellers(past: Past, shelf: Shelf, count: int) -> Ranked:
    """The same list for everyone. The score is the share of orders that hold the product."""
    top = shelf.best_sellers[:count]
    product = np.tile(top, len(past))
    return Ranked(np.arange(len(past) + 1) * len(top), product, shelf.order_share[product])


def top_frequency(past: Past, shelf: Shelf, count: int) -> Ranked:
    """What the user buys most, then best sellers. The score adds one average order to the user's own."""
    pairs, popular = past.pairs, best_sellers(past, shelf, count)
    is_new = pairs.find(popular.owner, popular.product) == len(pairs)
    user = np.concatenate([pairs.user, popular.owner[is_new]])
    product = np.concatenate([pairs.item, popular.product[is_new]])
    times = np.concatenate([pairs.count, np.zeros(is_new.sum())])
    score = (times + shelf.order_share[product]) / (past.histories.order_counts[user] + 1)
    rows = sort_order(user)
    return Ranked.top(starts_of(np.bincount(user, minlength=len(past))), product[rows], score[rows], count)


BASELINES: dict[str, Callable[[Past, Shelf, int], Ranked]] = {
    "top_frequency": top_frequency,
    "best_sellers": best_sellers,
}
