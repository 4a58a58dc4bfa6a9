"""Going back to an old run must not bring back a product since blocked, or a user who has since opted out."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextcart import storage
from nextcart.console import log
from nextcart.history.catalog import Catalog
from nextcart.locks import lock
from nextcart.rules import Rules
from nextcart.runs import Run
from nextcart.schemas import LINK_WORDS


def under_current_rules(run: Run) -> Run:
    """The run itself if it keeps to the rules that later runs have read, and else a copy that does."""
    later = [
        other
        for other in Run.all(run.output)
        if other.manifest.started_at > run.manifest.started_at and "prepare" in other.manifest.stages
    ]
    # The very latest may have been refused because a table of rules went missing, so the last good one counts too.
    good = [other for other in later if other.is_finished and not other.verdict.objections]
    if not later:
        return run
    censor = Censor(run, [Rules.read(other) for other in (*good[-1:], later[-1])])
    if not any(censor.changes(name) for name in run.manifest.files if name.startswith("tables/")):
        return run
    copy = _amended(run, censor)
    log.info("run %s is a copy of %s without what the current rules forbid", copy.id, run.id)
    return copy


@dataclass(frozen=True)
class Censor:
    run: Run
    rules: Sequence[Rules]

    @cached_property
    def _forbidden(self) -> tuple[pa.Array, pa.Array]:
        """Products' ids and names."""
        catalog = Catalog.read(self.run.catalog)
        forbidden = pa.array(~np.logical_and.reduce([rules.allows(catalog) for rules in self.rules]))
        return catalog.ids.filter(forbidden), catalog.names.filter(forbidden)

    def applies_to(self, name: str) -> bool:
        has_rows = name.startswith(("tables/", "data/histories/", "data/newcomers/", "data/ratings/", "data/watched"))
        return has_rows and name.endswith(".parquet")

    def changes(self, name: str) -> bool:
        is_idle = not len(self._forbidden[0]) and not any(len(rules.opted_out) for rules in self.rules)
        if is_idle or not self.applies_to(name):
            return False
        table = storage.read_table(f"{self.run.folder}/{name}")
        return not self.apply(table).equals(table)

    def apply(self, table: pa.Table) -> pa.Table:
        ids, names = self._forbidden
        for rules in self.rules:
            table = rules.without_opted_out(table)
        for column in {"product_id", "similar_product_id"}.intersection(table.column_names):
            table = table.filter(pc.invert(pc.is_in(table[column], ids)))
        if "rank" not in table.column_names or not len(table):
            return table
        owner = table.select(table.column_names[: table.column_names.index("rank")]).to_pandas()
        table = _with(table, "rank", pa.array(owner.groupby(list(owner)).cumcount() + 1))
        if "reason" in table.column_names:
            named = pc.replace_substring_regex(table["reason"], f"^({'|'.join(LINK_WORDS.values())})", "")
            table = _with(table, "reason", pc.if_else(pc.is_in(named, names), "from the catalogue", table["reason"]))
        return table


def _with(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), table.field(name), values.cast(table.field(name).type))


def _amended(run: Run, censor: Censor) -> Run:
    changes = {"run_id": f"{run.id}-{secrets.token_hex(2)}", "amends": run.id, "files": {}}
    copy = Run(run.output, run.manifest.model_copy(update=changes, deep=True))
    with lock(run.output, f"run-{copy.id}"):
        copy.manifest.stages, stages = {}, copy.manifest.stages
        copy.save()
        for name in run.manifest.files:
            source, target = f"{run.folder}/{name}", f"{copy.folder}/{name}"
            if censor.applies_to(name):
                storage.write_table(target, censor.apply(storage.read_table(source)))
            elif not name.endswith(".crc"):  # Hadoop's checksums are of the old bytes
                storage.copy(source, target)
        stages["publish"].facts["rows"] = copy.rows_on_disk()
        copy.manifest.stages = stages
        copy.seal()
    return copy
