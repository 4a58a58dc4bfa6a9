"""The lists for users with no history: overall, and for each value of each user attribute."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from nextcart import schemas
from nextcart.arrays import Array
from nextcart.features.products import sales_weights
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past

MAX_SEGMENTS = 250
"""An attribute with more values than this, such as a postcode, gets no lists."""
PRIOR_USERS = 50
SEGMENT = ["attribute", "segment"]


def segment_sums(past: Past, attributes: Sequence[str]) -> pd.DataFrame:
    """Per segment and product, the sum over users of the share of their orders that held it.

    Each user has one vote, so that a single large account does not speak for its segment.
    """
    pairs, weights = past.pairs, sales_weights(past)
    shares = pairs.total_over_orders(weights) / np.add.reduceat(weights, past.histories.order_starts[:-1])[pairs.user]
    votes = pd.DataFrame({"product": pairs.item, "votes": shares})
    sums = []
    for index, name in enumerate(attributes):
        segment = pd.Categorical(past.histories.attribute(index).to_pandas())[pairs.user]
        grouped = votes.assign(segment=segment).groupby(["segment", "product"], observed=True, as_index=False).sum()
        sums.append(grouped.astype({"segment": object}).assign(attribute=name))
    return pd.concat(sums)


def best_seller_table(parts: Iterator[pd.DataFrame], shelf: Shelf, catalog: Catalog, count: int) -> pa.Table:
    """A small segment's list is pulled toward the overall one, as if PRIOR_USERS average users had joined it."""
    sums, crowded = None, set[str]()
    for part in parts:
        sums = pd.concat([sums, part]).groupby([*SEGMENT, "product"], as_index=False).sum()
        segments = sums.groupby("attribute")["segment"].nunique()
        crowded |= set(segments.index[segments > MAX_SEGMENTS])
        sums = sums[~sums["attribute"].isin(crowded)]
    tables = [_rows("all", "all", shelf.best_sellers[:count], catalog)]
    for (attribute, segment), rows in sums.groupby(SEGMENT) if sums is not None else ():
        score = np.bincount(rows["product"], rows["votes"], len(catalog)) + PRIOR_USERS * shelf.order_share
        order = np.argsort(-score[shelf.best_sellers], kind="stable")
        tables.append(_rows(attribute, segment, shelf.best_sellers[order[:count]], catalog))
    return pa.concat_tables(tables)


def _rows(attribute: str, segment: str, products: Array, catalog: Catalog) -> pa.Table:
    size = len(products)
    columns = [[attribute] * size, [segment] * size, np.arange(1, size + 1), catalog.ids.take(products)]
    return pa.table(columns, schema=schemas.BEST_SELLERS)
