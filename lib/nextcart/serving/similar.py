"""Each product's nearest neighbours by the cosine of ALS vectors: an exact table, and an Annoy index beside it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from annoy import AnnoyIndex

from nextcart import schemas, storage
from nextcart.arrays import Array, owners, places, spans, starts_of, to_lists
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.retrieval.content import unit_rows
from nextcart.retrieval.neighbours import Neighbours
from nextcart.retrieval.search import NONE, Exclusions, VectorIndex

FEW_SALES = 5
TREES = 12
RECALL_DEPTH, RECALL_SAMPLE, WANTED_RECALL = 20, 200, 0.95


@dataclass(frozen=True)
class Neighbourhood:
    index: VectorIndex
    products: Array
    """All that have a vector, best-selling first. The searchable ones come first."""
    lines: Array
    catalog: Catalog

    @classmethod
    def of(cls, vectors: Array, shelf: Shelf, catalog: Catalog, searchable: int) -> Self:
        products = shelf.best_sellers[vectors.any(axis=1)[shelf.best_sellers]]
        return cls(VectorIndex(unit_rows(vectors), products[:searchable]), products, shelf.lines, catalog)

    def table(self, products: Array, count: int, alike: Neighbours | None) -> pa.Table:
        """A product with too few buyers to go by takes its neighbours from the catalogue, if it has any there."""
        tables = []
        by_content = np.zeros(len(products), bool)
        if alike:
            sizes = np.diff(alike.starts)[products]
            by_content = (self.lines[products] < FEW_SALES) & (sizes > 0)
            sizes = np.minimum(sizes[by_content], count)
            rows = spans(alike.starts[products[by_content]], sizes)
            tables.append(self._rows(products[by_content], starts_of(sizes), alike.product[rows], alike.strength[rows]))
        rest = products[~by_content & self.index.vectors[products].any(axis=1)]
        themselves = Exclusions(np.arange(len(rest) + 1), rest)
        found, cosines = self.index.best(self.index.vectors[rest], count, themselves)
        real = found != NONE
        return pa.concat_tables([*tables, self._rows(rest, starts_of(real.sum(axis=1)), found[real], cosines[real])])

    def _rows(self, products: Array, starts: Array, similar: Array, cosines: Array) -> pa.Table:
        ids = self.catalog.ids
        columns = [ids.take(products[owners(starts)]), places(starts) + 1, ids.take(similar), cosines.clip(-1, 1)]
        return pa.table(columns, schema=schemas.SIMILAR_PRODUCTS)

    def save_annoy(self, folder: str, seed: int) -> dict[str, float]:
        """Write `index.ann` and `products.parquet`, whose row i is item i. Returns how to search it, and how well."""
        vectors, items = self.index.vectors[self.products], len(self.index.searchable)
        annoy = AnnoyIndex(vectors.shape[1], "angular")
        annoy.set_seed(seed + 1)
        for item, vector in enumerate(vectors[:items].tolist()):
            annoy.add_item(item, vector)
        annoy.build(TREES, n_jobs=1)  # more threads would make the trees differ from run to run
        with tempfile.TemporaryDirectory() as scratch:
            annoy.save(f"{scratch}/index.ann")
            storage.upload(Path(scratch, "index.ann"), f"{folder}/index.ann")
            search_k, recall = self._search_effort(annoy, seed)
            annoy.unload()
        lists = to_lists(np.arange(len(vectors) + 1) * vectors.shape[1], vectors.ravel())
        storage.write_table(
            f"{folder}/products.parquet",
            pa.table({"product_id": self.catalog.ids.take(self.products), "vector": lists}),
        )
        return {"dimensions": vectors.shape[1], "items": items, "search_k": search_k, "recall": round(recall, 4)}

    def _search_effort(self, annoy: AnnoyIndex, seed: int) -> tuple[int, float]:
        """Annoy fails silently on some vectors, so search harder until it agrees with exact search on a sample."""
        searchable = self.index.searchable
        queries = self.index.vectors[np.random.default_rng(seed).permutation(searchable)[:RECALL_SAMPLE]]
        depth = min(RECALL_DEPTH, len(searchable))
        _, exact = self.index.best(queries, depth, Exclusions.none(len(queries)))
        search_k = TREES * RECALL_DEPTH
        while True:
            found = [searchable[annoy.get_nns_by_vector(query, depth, search_k)] for query in queries.tolist()]
            # Judged by score and not by id, since products bought by the same users tie.
            rows = zip(found, queries, exact[:, -1] - 1e-5, strict=True)
            recall = (
                sum(int((self.index.vectors[some] @ query >= floor).sum()) for some, query, floor in rows) / exact.size
            )
            if recall >= WANTED_RECALL or search_k >= TREES * len(searchable):
                return search_k, recall
            search_k *= 2
