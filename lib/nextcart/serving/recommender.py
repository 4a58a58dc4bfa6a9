"""From a past to candidates, features and chances. Training, the backtest and tonight's lists all pass through here."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from nextcart import storage
from nextcart.arrays import Array
from nextcart.features.rows import Rows, ranker_rows
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Cut, Past
from nextcart.history.plan import Plan
from nextcart.retrieval.als import Als
from nextcart.retrieval.candidates import Candidates, Opinion, find_candidates
from nextcart.retrieval.search import VectorIndex
from nextcart.retrieval.sequences import Sequences, Vocabulary
from nextcart.runs import Run

ROWS_PER_BLOCK = 100_000
ROWS_PER_CALL = 4096  # the network's layers then stay in the processor's cache


def als_url(run: Run, step: int) -> str:
    return run.work(f"als/{step}.npz")


def candidate_model_folder(run: Run, step: int) -> str:
    """The newest fit is the one that is published. Older ones only describe older cuts to the ranker."""
    return run.model("candidate_model") if step == 1 else run.work(f"candidate_models/{step}")


@dataclass(frozen=True)
class Recommender:
    """Holds only what was fitted before its cut, and the ranker."""

    run: Run
    plan: Plan
    cut: Cut
    catalog: Catalog

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf.read(self.run, self.cut)

    @property
    def block_size(self) -> int:
        """How many users to pass at a time."""
        return ROWS_PER_BLOCK // (2 * self._count(self.run.settings.retrieval.new_products)) + 1

    def opinions(self, past: Past) -> dict[str, Opinion]:
        ones = np.ones((len(past), 1), np.float32)
        wanted = self._count(self.run.settings.retrieval.new_products) + np.diff(past.pairs.user_starts).max()
        tastes = self._tower.predict_on_batch(self._vocabulary.encode(Sequences.latest(past.histories)))
        return {
            "best_sellers": Opinion(VectorIndex(self._popularity, self.shelf.best_sellers[:wanted]), ones),
            "als": Opinion(self._als_index, self._als.queries(past)),
            "candidate_model": Opinion(self._tower_index, np.hstack([tastes, ones])),
        }

    def describe(self, past: Past, opinions: dict[str, Opinion] | None = None) -> tuple[Candidates, Rows]:
        retrieval = self.run.settings.retrieval
        counts = self._count(retrieval.own_products), self._count(retrieval.new_products)
        candidates = find_candidates(past, opinions or self.opinions(past), *counts)
        return candidates, ranker_rows(past, candidates, self.shelf, self.catalog)

    def chances(self, candidates: Candidates, rows: Rows) -> Array:
        """For each candidate, the chance of being in the user's next order."""
        starts, lists = candidates.starts, candidates.user.astype(np.int32)
        bounds = np.unique(np.append(starts[candidates.user[::ROWS_PER_CALL]], starts[-1]))
        chunks = [slice(first, last) for first, last in pairwise(bounds)]
        inputs = (
            {name: values[chunk] for name, values in vars(rows).items()} | {"lists": lists[chunk] - lists[chunk.start]}
            for chunk in chunks
        )
        return np.concatenate([self._ranker.predict_on_batch(chunk) for chunk in inputs])

    def _count(self, setting: int) -> int:
        return max(setting, self.run.settings.recommend.k)

    def _index(self, vectors: Array, known: Array) -> VectorIndex:
        ranking = self.shelf.best_sellers
        return VectorIndex(vectors, ranking[known[ranking]][: self.run.settings.retrieval.searchable])

    @cached_property
    def _popularity(self) -> Array:
        logs: Array = np.log(self.shelf.order_share + 1e-6).astype(np.float32)[:, None]
        return logs

    @cached_property
    def _als(self) -> Als:
        step = self.cut.step and self.plan.fit_for(self.cut)
        return Als(storage.read_arrays(als_url(self.run, step))["vectors"], self.run.settings.als)

    @cached_property
    def _als_index(self) -> VectorIndex:
        return self._index(self._als.vectors, self._als.vectors.any(axis=1))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.read(f"{self._tower_folder}/vocabulary.parquet", self.catalog)

    @property
    def _tower_folder(self) -> str:
        return candidate_model_folder(self.run, self.plan.fit_for(self.cut))

    @cached_property
    def _tower(self) -> Any:
        return _load(f"{self._tower_folder}/model.keras")

    @cached_property
    def _tower_index(self) -> VectorIndex:
        tokens = self._vocabulary.tokens()[1:]
        embeddings = self._tower.get_layer("product_embedding").get_weights()[0][tokens] * (tokens > 0)[:, None]
        return self._index(np.hstack([embeddings, self._popularity]), tokens > 0)

    @cached_property
    def _ranker(self) -> Any:
        return _load(self.run.model("ranker.keras"))


def _load(url: str) -> Any:
    from nextcart.models.files import load_model  # TensorFlow takes seconds to import, and drivers never need it

    return load_model(url)
