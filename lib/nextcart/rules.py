"""The shop's rules as one run read them: which products may be offered, and which users have opted out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextcart import storage
from nextcart.arrays import Array, hash_texts
from nextcart.errors import InputError
from nextcart.history.catalog import Catalog
from nextcart.runs import Run
from nextcart.settings import RulesSettings, nearest

YES, NO = r"^(true|t|yes|y|in stock|available|0*[1-9]\d*([.,]\d+)?)$", r"^(false|f|no|n|out of stock|0([.,]0+)?|-\d+)$"


@dataclass(frozen=True)
class Rules:
    settings: RulesSettings
    available: pa.ChunkedArray | None
    blocked: pa.ChunkedArray | None
    opted_out: Array
    """Hashes, so that a run does not hold the ids."""

    @classmethod
    def read(cls, run: Run) -> Self:
        def column(name: str) -> pa.ChunkedArray | None:
            return storage.read_table(run.rule(name)).column(0) if name in run.manifest.inputs.tables else None

        opted_out = column("opt_out")
        hashes = np.zeros(0, np.uint64) if opted_out is None else opted_out.to_numpy()
        return cls(run.settings.rules, column("available_products"), column("blocked_products"), hashes)

    def allows(self, catalog: Catalog) -> Array:
        allowed = np.ones(len(catalog), bool)
        if self.available is not None:
            allowed &= np.asarray(pc.is_in(catalog.ids, self.available))
        if self.blocked is not None:
            allowed &= ~np.asarray(pc.is_in(catalog.ids, self.blocked))
        for label, names in self._blocked_labels.items():
            if names:
                allowed &= ~np.isin(_folded(catalog.table[label]), _folded(pa.array(names)))
        return allowed

    def check(self, catalog: Catalog) -> None:
        """A misspelt aisle would block nothing, and nobody would notice."""
        for label, names in self._blocked_labels.items():
            known = pc.unique(catalog.table[label]).drop_null()
            for name in names:
                if not np.isin(_folded(pa.array([name])), _folded(known)):
                    hint = f"; the nearest is {nearest(name, known.to_pylist())!r}" if len(known) else ""
                    raise InputError(f"rules.blocked_{label}s: no product has the {label} {name!r}{hint}")
        if not self.allows(catalog).any():
            raise InputError("the rules leave no product to recommend; check the ids in available_products")

    def without_opted_out(self, table: pa.Table) -> pa.Table:
        """The rows of any table that are not about such a user."""
        if len(self.opted_out) and "user_id" in table.column_names:
            return table.filter(~self._is_out(table["user_id"]))
        if len(self.opted_out) and "record" in table.column_names:
            # A rejected row may be too broken to say which field is the user, so any field counts.
            fields = pc.split_pattern_regex(table["record"].combine_chunks(), r'\s*(\.0+)?["\',;\t|]\s*|\.0+$')
            texts = pc.replace_substring(fields.flatten(), "\\/", "/")
            rows = pc.list_parent_indices(fields).to_numpy()[self._is_out(texts)]
            return table.filter(~np.isin(np.arange(len(table)), rows))
        return table

    def _is_out(self, ids: pa.Array | pa.ChunkedArray) -> Array:
        return np.isin(hash_texts(ids), self.opted_out)

    @property
    def _blocked_labels(self) -> dict[str, list[str]]:
        return {"aisle": self.settings.blocked_aisles, "department": self.settings.blocked_departments}


def store_rules(run: Run, parts: Mapping[str, Sequence[str]]) -> None:
    """Keep each table of rules with the run, given its staged parts."""
    for name, urls in parts.items():
        key = "user_id" if name == "opt_out" else "product_id"
        tables = [_in_stock(run, storage.read_table(url)) for url in urls]
        ids = pc.unique(
            pa.chunked_array([table[key].cast(pa.string()).combine_chunks() for table in tables], pa.string())
        )
        storage.write_table(run.rule(name), pa.table({key: hash_texts(ids) if name == "opt_out" else ids}))


def _in_stock(run: Run, table: pa.Table) -> pa.Table:
    if "available" not in table.column_names:
        return table
    words = pc.utf8_lower(table["available"].cast(pa.string())).fill_null("")
    is_yes, is_no = (pc.match_substring_regex(words, pattern) for pattern in (YES, NO))
    if len(unclear := words.filter(pc.invert(pc.or_(is_yes, is_no)))):
        file = run.manifest.inputs.tables["available_products"][0].url
        raise InputError(f"{file}: column available holds {unclear[0].as_py()!r}; use true or false, or a count")
    return table.filter(is_yes)


def _folded(labels: pa.Array | pa.ChunkedArray) -> Array:
    return hash_texts(pc.utf8_lower(labels.cast(pa.string()).fill_null("")))
