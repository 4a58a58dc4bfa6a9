"""From a past to candidates, features and chances: one path for training, the backtest and tonight's lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from nextcart.arrays import Array
from nextcart.features.rows import Rows, ranker_rows
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Cut, Past
from nextcart.history.plan import Plan
from nextcart.retrieval.candidates import Candidates, Opinion, find_candidates
from nextcart.runs import Run
from nextcart.serving.opinions import Panel, load_keras
from nextcart.serving.scored import Scored

ROWS_PER_BLOCK = 100_000
ROWS_PER_CALL = 8192  # the network's layers then stay in the processor's cache


@dataclass(frozen=True)
class Recommender:
    run: Run
    plan: Plan
    cut: Cut
    catalog: Catalog

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf.read(self.run, self.cut)

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.run, self.plan, self.cut, self.catalog, self.shelf)

    @property
    def block_size(self) -> int:
        """How many users to pass at a time."""
        return ROWS_PER_BLOCK // (2 * self.plan.new_candidates) + 1

    def describe(self, past: Past, opinions: Mapping[str, Opinion] | None = None) -> tuple[Candidates, Rows]:
        counts = self.plan.own_candidates, self.plan.new_candidates
        candidates = find_candidates(past, opinions or self.panel.ask(past), *counts)
        return candidates, ranker_rows(past, candidates, self.shelf, self.catalog)

    def score(self, past: Past, candidates: Candidates, rows: Rows) -> Scored:
        ranker = load_keras(self.run.model("ranker.keras"))
        starts, lists = candidates.starts, candidates.user.astype(np.int32)
        chances: list[Array] = [np.zeros(0, np.float32)]
        for first, last in pairwise(np.unique(np.append(starts[lists[::ROWS_PER_CALL]], starts[-1]))):
            inputs = {name: values[first:last] for name, values in vars(rows).items()}
            chances.append(ranker.predict_on_batch(inputs | {"lists": lists[first:last] - lists[first]}))
        return Scored(starts, candidates.product, np.concatenate(chances), candidates.pair < len(past.pairs))
