"""A history split into liked and disliked lines, as tokens that the ranker embeds and pools."""

import numpy as np

from nextcart.arrays import Array, places, starts_of
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past
from nextcart.settings import Split

LENGTH = 32
PRODUCT_TOKENS, AISLE_TOKENS, HOUR_TOKENS = 2**14, 2**9, 24
"""Tokens count from 1, and 0 is masked."""


def product_tokens(catalog: Catalog, product: Array) -> Array:
    tokens: Array = (catalog.key[product] % PRODUCT_TOKENS).astype(np.int32) + 1
    return tokens


def split_histories(past: Past, catalog: Catalog, split: Split, mean_order_number: float) -> Array:
    """(users, 4, LENGTH): the latest liked products, disliked products, aisles and hours, newest first."""
    histories, liked = past.histories, liked_lines(past, split, mean_order_number)
    product, everything = product_tokens(catalog, histories.product), np.ones(len(liked), bool)
    aisle = catalog.aisle_key[histories.product] % AISLE_TOKENS + 1
    hour = histories.moments.hour[histories.line_order] + 1
    columns = (product, liked), (product, ~liked), (aisle, everything), (hour, everything)
    return np.stack([_latest(past, tokens, wanted) for tokens, wanted in columns], axis=1)


def liked_lines(past: Past, split: Split, mean_order_number: float) -> Array:
    histories, pairs = past.histories, past.pairs
    is_reorder = np.ones(len(histories.product), bool)
    is_reorder[pairs.line[pairs.starts[:-1]]] = False
    is_late: Array = (places(histories.order_starts) + 1 >= mean_order_number)[histories.line_order]
    if split == "per_user":
        prefers_late = _foresight(past, is_late) > _foresight(past, is_reorder)
        return np.where(prefers_late[histories.line_user], is_late, is_reorder)
    return is_reorder if split == "reorder" else is_late


def _foresight(past: Past, liked: Array) -> Array:
    """Per user: the F1 with which the liked products of their earlier orders foretell their last one."""
    pairs, age = past.pairs, past.histories.order_age
    guessed = pairs.total(liked[pairs.line] & (age[pairs.order] > 0)) > 0
    bought = age[pairs.last_order] == 0
    hits, guesses, size = (np.bincount(pairs.user, flags, len(past)) for flags in (guessed & bought, guessed, bought))
    f1: Array = 2 * hits / (guesses + size)
    return f1


def _latest(past: Past, tokens: Array, wanted: Array) -> Array:
    starts = starts_of(np.bincount(past.histories.line_user[wanted], minlength=len(past)))
    rows = starts[1:, None] - 1 - np.arange(LENGTH)
    padded = np.append(tokens[wanted].astype(np.int32), np.int32(0))
    latest: Array = padded[np.where(rows >= starts[:-1, None], rows, -1)]
    return latest
