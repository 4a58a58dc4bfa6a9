"""Each model's list for the held-out users, beside what they really ordered next."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nextcart.arrays import Array, starts_of, to_lists
from nextcart.evaluation.baselines import BASELINES
from nextcart.evaluation.metrics import DEPTHS
from nextcart.history.cuts import Past
from nextcart.history.histories import Histories
from nextcart.retrieval.candidates import SOURCES
from nextcart.retrieval.search import NONE, Exclusions
from nextcart.serving.ranked import Ranked
from nextcart.serving.recommender import Recommender

CANDIDATES = "candidates"
"""Models whose names begin with this are unranked sets, and are judged by recall alone."""

SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "model": pa.string(),
        "slice": pa.string(),
        "recommended": pa.list_(pa.int32()),
        "truth": pa.list_(pa.int32()),
    }
)


def backtest_rows(recommender: Recommender, histories: Histories) -> pa.Table:
    users, tables = recommender.plan.backtest_users(histories), [SCHEMA.empty_table()]
    for block in users.blocks(recommender.block_size):
        past, following = recommender.plan.split(users.take(block), recommender.cut)
        truth = to_lists(following.line_starts, following.product)
        for model, starts, product in _lists(recommender, past):
            labels = [[model] * len(past), ["all"] * len(past)]
            lists = to_lists(starts, product.astype(np.int32))
            tables.append(pa.table([past.histories.user_id, *labels, lists, truth], schema=SCHEMA))
    return pa.concat_tables(tables)


def _lists(recommender: Recommender, past: Past) -> Iterator[tuple[str, Array, Array]]:
    depth = max(DEPTHS)
    ranked = {name: baseline(past, recommender.shelf, depth) for name, baseline in BASELINES.items()}
    if recommender.plan.trainable:
        opinions = recommender.opinions(past)
        candidates, rows = recommender.describe(past, opinions)
        ranked["nextcart"] = Ranked.top(
            candidates.starts, candidates.product, recommender.chances(candidates, rows), depth
        )
        for name in ("als", "candidate_model"):
            ranked[name] = Ranked.from_search(*opinions[name].best(depth, Exclusions.none(len(past))))
        yield CANDIDATES, candidates.starts, candidates.product
        found_by = {"own": candidates.pair < len(past.pairs)} | dict(
            zip(SOURCES, (candidates.places != NONE).T, strict=True)
        )
        for name, found in found_by.items():
            starts = starts_of(np.bincount(candidates.user[found], minlength=len(past)))
            yield f"{CANDIDATES}:{name}", starts, candidates.product[found]
    for name, lists in ranked.items():
        yield name, lists.starts, lists.product
