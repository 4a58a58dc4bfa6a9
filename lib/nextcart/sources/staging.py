"""One task's share of reading: validate a file or a partition, and write its kept and its rejected rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextcart import schemas, storage
from nextcart.errors import InputError
from nextcart.runs import Run
from nextcart.sources.chunk import Chunk
from nextcart.sources.columns import Match, match_columns
from nextcart.sources.spelling import Clue, Reading
from nextcart.sources.tables import LAYOUTS, Table
from nextcart.sources.times import DAY
from nextcart.sources.validate import ROUTINE, sort_rows


@dataclass
class Staged:
    """What reading a table, or some of it, has written and found."""

    parts: list[str] = field(default_factory=list)
    guest_parts: list[str] = field(default_factory=list)
    """The ids of Instacart orders that have no user."""
    product_parts: list[str] = field(default_factory=list)
    """The distinct product ids of each of `parts`, which spare the catalogue a pass over all lines."""
    mapping: dict[str, str] = field(default_factory=dict)
    """The shop's name for each staged column."""
    headers: set[str] = field(default_factory=set)
    """All names that were used, since files may differ."""
    kept: int = 0
    late: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each reason: a file and a record."""
    clues: dict[str, dict[Clue, str]] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    """For each column: a file that has it, and its name there."""

    @property
    def read(self) -> int:
        return self.kept + self.late + self.rejected.total()

    def add(self, other: "Staged") -> None:
        self.parts += other.parts
        self.guest_parts += other.guest_parts
        self.product_parts += other.product_parts
        self.headers |= other.headers
        self.kept += other.kept
        self.late += other.late
        self.rejected += other.rejected
        self.mapping = other.mapping | self.mapping
        self.examples = other.examples | self.examples
        self.places = other.places | self.places
        for name, clues in other.clues.items():
            self.clues[name] = clues | self.clues.get(name, {})


@dataclass(frozen=True)
class Stager:
    run: Run
    table: Table
    other_way: frozenset[str] = frozenset()
    """The columns whose clues, on an earlier pass, pointed away from the usual spelling."""

    @property
    def folder(self) -> str:
        return self.run.work(f"staged/{self.table.name}")

    def stage(self, source: str, name: str, chunks: Iterable[Chunk]) -> Staged:
        """`name` sets this task's files apart from those of the table's other tasks."""
        staged, settings = Staged(), self.run.settings.input
        end = (self.run.manifest.run_date - date(1970, 1, 1)).days * DAY
        matches: list[Match] = []
        readings: dict[str, Reading] = {}
        for number, chunk in enumerate(chunks):
            if not matches:
                matches = match_columns(source, self.table, chunk.rows, settings)
                for match in matches:
                    where, is_other_way = f"{source}: column {match.header}", match.column.name in self.other_way
                    readings[match.column.name] = Reading(settings, where, chunk.delimiter, is_other_way)
            rows, part = sort_rows(source, chunk, matches, readings, end), f"{name}-{number:05d}.parquet"
            staged.late += rows.late
            if len(rows.kept):
                self._write_kept(source, part, rows.kept, staged)
            if len(rows.rejected):
                self._write_rejected(source, part, rows.rejected, staged)
            if self.table.name == "orders" and len(rows.guests):
                staged.guest_parts.append(f"{self.folder}/guests/{part}")
                storage.write_table(staged.guest_parts[-1], rows.guests.select(["order_id"]))
        staged.mapping = {match.column.name: match.header for match in matches}
        staged.headers = set(staged.mapping.values())
        staged.clues = {name: reading.clues for name, reading in readings.items()}
        staged.places = {name: reading.where for name, reading in readings.items()}
        return staged

    def _write_kept(self, source: str, part: str, rows: pa.Table, staged: Staged) -> None:
        staged.kept += len(rows)
        staged.parts.append(f"{self.folder}/kept/{part}")
        named = rows.append_column("file", _repeated(source, len(rows)))
        storage.write_table(staged.parts[-1], named, write_statistics=False)
        if self.table.name == LAYOUTS[self.run.manifest.inputs.layout].lines:
            staged.product_parts.append(f"{self.folder}/products/{part}")
            storage.write_table(staged.product_parts[-1], pa.table({"product_id": pc.unique(rows["product_id"])}))

    def _write_rejected(self, source: str, part: str, rows: pa.Table, staged: Staged) -> None:
        for count in pc.value_counts(rows["reason"]).to_pylist():
            reason = count["values"]
            staged.rejected[reason] += count["counts"]
            staged.examples.setdefault(
                reason, (source, rows["record"][pc.index(rows["reason"], reason).as_py()].as_py())
            )
        columns = [_repeated(self.table.name, len(rows)), _repeated(source, len(rows)), *rows.columns]
        storage.write_table(
            f"{self.run.table('rejected')}/{self.table.name}-{part}",
            pa.table(columns, schemas.REJECTED.names).cast(schemas.REJECTED),
        )


def _repeated(text: str, count: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])


def check_usable(run: Run, table: Table, staged: Staged) -> None:
    """Stop if too many of a table's rows are bad, or if none is left."""
    if table.is_rule:
        for reason, (source, record) in staged.examples.items():
            raise InputError(f"{source}: {reason}, as in {record[:300]}. A rule that cannot be read cannot be kept")
        return
    bad = Counter({reason: count for reason, count in staged.rejected.items() if reason not in ROUTINE})
    limit = run.settings.input.max_bad_share
    if bad.total() > limit * staged.read:
        reason = bad.most_common(1)[0][0]
        source, record = staged.examples[reason]
        hint = " Other times need input.date_format or input.time_unit." if reason.endswith("a date or time") else ""
        raise InputError(
            f"{source}: {reason}, as in {record[:300]}. In all, {bad.total():,} of the {staged.read:,} rows of "
            f"{table.name} are bad, above the share of {limit:g} that input.max_bad_share allows.{hint}"
        )
    if not staged.kept:
        fates = staged.rejected + Counter({f"on or after the run date, {run.manifest.run_date}": staged.late})
        causes = "; ".join(f"{count:,} {reason}" for reason, count in fates.most_common()) or "it is empty"
        raise InputError(f"{run.manifest.inputs.tables[table.name][0].url}: {table.name} has no usable rows: {causes}")
