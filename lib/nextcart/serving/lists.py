"""Ranked lists as rows of a table, each with a reason that is true of it and that a shopper can read."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextcart import schemas
from nextcart.arrays import Array, places
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past
from nextcart.retrieval.neighbours import Neighbours
from nextcart.retrieval.search import NONE, Exclusions
from nextcart.serving.scored import Scored

RECENT_ORDERS = 5
BEST_SELLERS_NAMED = 100
# For each table of neighbours: how a link reads, and the meetings and strength that make it true. The first applies.
LINKS = {
    "bought_together": ("often bought with ", 5, 0.0),
    "bought_next": ("often bought by people who buy ", 10, 0.0),
    "content": ("similar to ", 1, 0.3),
}


@dataclass(frozen=True)
class ListWriter:
    shelf: Shelf
    catalog: Catalog
    neighbours: dict[str, Neighbours]
    """Those of LINKS that the run has."""

    def tables(self, past: Past, scored: Scored, count: int, boost: Array | None = None) -> tuple[pa.Table, pa.Table]:
        """The recommendations and the discoveries."""
        best, discoveries = scored.top(count, boost), scored.discoveries.top(count, boost)
        reasons, new = self._new_reasons(past, discoveries), best.discoveries
        # A user's new recommendations are the first of their discoveries.
        shared = reasons.take(discoveries.starts[new.owner] + places(new.starts))
        return self._table(past, best, shared), self._table(past, discoveries, reasons)

    def _table(self, past: Past, ranked: Scored, new_reasons: pa.Array) -> pa.Table:
        repeats = ranked.repeats
        reasons = [_repeat_reasons(past, past.pairs.find(repeats.owner, repeats.product)), new_reasons]
        source = np.empty(len(ranked.product), np.int64)
        source[np.argsort(~ranked.is_repeat, kind="stable")] = np.arange(len(source))
        columns = {
            "user_id": past.histories.user_id.take(ranked.owner),
            "rank": places(ranked.starts) + 1,
            "product_id": self.catalog.ids.take(ranked.product),
            "score": ranked.score,
            "is_repeat": ranked.is_repeat,
            "reason": pa.concat_arrays(reasons).take(source),
        }
        return pa.table(columns, schemas.LISTS)

    def _new_reasons(self, past: Past, new: Scored) -> pa.Array:
        shelf, options = self.shelf, []
        owned, wanted = Exclusions(past.pairs.user_starts, past.pairs.item), Exclusions(new.starts, new.product)
        for name, table in self.neighbours.items():
            words, min_support, min_strength = LINKS[name]
            companion = table.companions(owned, wanted, min_support, min_strength)
            names = self.catalog.names.take(pa.array(companion, mask=companion == NONE))
            options.append(pc.binary_join_element_wise(words, names, ""))
        top = shelf.best_sellers[: min(BEST_SELLERS_NAMED, 1 + np.count_nonzero(shelf.lines) // 10)]
        plain = pa.array(["from the catalogue", "bought by other customers", "a best seller"])
        return pc.coalesce(*options, plain.take((shelf.lines[new.product] > 0) * (1 + np.isin(new.product, top))))


def _repeat_reasons(past: Past, pair: Array) -> pa.Array:
    pairs, histories = past.pairs, past.histories
    recent = pairs.total_over_orders(histories.order_age < RECENT_ORDERS)[pair].astype(np.int64)
    window = np.minimum(histories.order_counts[pairs.user[pair]], RECENT_ORDERS)
    shape = RECENT_ORDERS + 1, RECENT_ORDERS + 1, pairs.count.max() + 1
    cases, case = np.unique(np.ravel_multi_index((recent, window, pairs.count[pair]), shape), return_inverse=True)
    texts = [_repeat_reason(*facts) for facts in zip(*np.unravel_index(cases, shape), strict=True)]
    return pa.array(texts, pa.string()).take(case)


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
