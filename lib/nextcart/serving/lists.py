"""Ranked lists as rows of a table, each with a reason that a shopper can read."""

import numpy as np
import pyarrow as pa

from nextcart import schemas
from nextcart.arrays import Array, places
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past
from nextcart.serving.ranked import Ranked

RECENT_ORDERS = 5
BEST_SELLERS_NAMED = 100


def list_table(past: Past, ranked: Ranked, shelf: Shelf, catalog: Catalog) -> pa.Table:
    pair = past.pairs.find(ranked.owner, ranked.product)
    is_repeat = pair < len(past.pairs)
    reason = np.empty(len(pair), object)
    reason[is_repeat] = _repeat_reasons(past, pair[is_repeat])
    reason[~is_repeat] = _new_reasons(ranked.product[~is_repeat], shelf)
    columns = {
        "user_id": past.histories.user_id.take(ranked.owner),
        "rank": places(ranked.starts) + 1,
        "product_id": catalog.ids.take(ranked.product),
        "score": ranked.score,
        "is_repeat": is_repeat,
        "reason": reason,
    }
    return pa.table(columns, schemas.LISTS)


def _repeat_reasons(past: Past, pair: Array) -> Array:
    pairs, histories = past.pairs, past.histories
    recent = pairs.total_over_orders(histories.order_age < RECENT_ORDERS)[pair].astype(np.int64)
    window = np.minimum(histories.order_counts[pairs.user[pair]], RECENT_ORDERS)
    shape = RECENT_ORDERS + 1, RECENT_ORDERS + 1, pairs.count.max() + 1
    cases, case = np.unique(np.ravel_multi_index((recent, window, pairs.count[pair]), shape), return_inverse=True)
    texts: Array = np.array(
        [_repeat_reason(*facts) for facts in zip(*np.unravel_index(cases, shape), strict=True)], object
    )[case]
    return texts


def _repeat_reason(recent: int, window: int, times: int) -> str:
    """
    >>> _repeat_reason(4, 5, 9), _repeat_reason(1, 1, 1), _repeat_reason(0, 5, 2)
    ('bought in 4 of your last 5 orders', 'bought in your last order', 'bought 2 times before')
    """
    if not recent:
        return "bought once before" if times == 1 else f"bought {times} times before"
    if window == 1:
        return "bought in your last order"
    return f"bought in {'each' if recent == window else recent} of your last {window} orders"


def _new_reasons(product: Array, shelf: Shelf) -> Array:
    sold = shelf.lines[product] > 0
    top = shelf.best_sellers[: min(BEST_SELLERS_NAMED, 1 + np.count_nonzero(shelf.lines) // 10)]
    texts = np.array(["from the catalogue", "bought by other customers", "a best seller"], object)
    reasons: Array = texts[sold * (1 + np.isin(product, top))]
    return reasons
