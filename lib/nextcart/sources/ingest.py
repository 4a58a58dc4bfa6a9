"""Validating the input tables on the executors, and staging them as typed Parquet."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from nextcart import storage
from nextcart.errors import InputError
from nextcart.runs import Run
from nextcart.sources.files import read_file
from nextcart.sources.tables import ATTRIBUTE, LAYOUTS, Column, Kind, Table
from nextcart.spark import literal_path, run_tasks


@dataclass
class Staged:
    """A table after validation."""

    parts: list[str] = field(default_factory=list)
    mapping: dict[str, str] = field(default_factory=dict)
    """The shop's name for each staged column."""
    read: int = 0
    kept: int = 0
    late: int = 0
    rejected: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Staged") -> None:
        self.parts += other.parts
        self.mapping |= other.mapping
        self.read += other.read
        self.kept += other.kept
        self.late += other.late
        self.rejected += other.rejected

    def frame(self, spark: SparkSession) -> DataFrame:
        return spark.read.parquet(*map(literal_path, self.parts))


def ingest(spark: SparkSession, run: Run) -> dict[str, Staged]:
    inputs = run.manifest.inputs
    tables = [table for table in LAYOUTS[inputs.layout].tables if table.name in inputs.tables]
    work = [(table, number, file.url) for table in tables for number, file in enumerate(inputs.tables[table.name])]
    staged = {table.name: Staged() for table in tables}
    for (table, _, _), result in zip(work, run_tasks(spark, partial(_stage_file, run), work), strict=True):
        staged[table.name].add(result)
    for table in tables:
        if not staged[table.name].kept:
            raise InputError(f"{inputs.tables[table.name][0].url}: no usable rows")
    return staged


def _stage_file(run: Run, work: tuple[Table, int, str]) -> Staged:
    table, number, url = work
    staged = Staged()
    for index, raw in enumerate(read_file(url)):
        columns = list(table.columns)
        names = {column.name: run.settings.input.columns.get(column.name, column.name) for column in columns}
        if table.name == "users":
            others = {ATTRIBUTE + name: name for name in raw.column_names if name not in names.values()}
            columns += [Column(name, Kind.TEXT) for name in others]
            names |= others
        values = {}
        for column in columns:
            if names[column.name] in raw.column_names:
                values[column.name] = _convert(url, column, raw[names[column.name]].combine_chunks())
                staged.mapping[column.name] = names[column.name]
            elif column.required:
                raise InputError(f"{url}: no column {names[column.name]}")
        rows = pa.table(values)
        staged.read += len(rows)
        if "ordered_at" in values:
            end = pa.scalar(run.manifest.run_date).cast(pa.timestamp("s")).value
            rows = rows.filter(pc.less(rows["ordered_at"], end))
            staged.late += len(raw) - len(rows)
        staged.kept += len(rows)
        staged.parts.append(run.work(f"staged/{table.name}/{number:05d}-{index:05d}.parquet"))
        storage.write_table(staged.parts[-1], rows)
    return staged


def _convert(url: str, column: Column, values: pa.Array) -> pa.Array:
    try:
        if column.kind in (Kind.ID, Kind.TEXT):
            return values.cast(pa.string()).dictionary_encode()
        if pa.types.is_string(values.type):
            values = pc.if_else(pc.equal(values, ""), None, values)
        if column.kind is Kind.TIME:
            return pc.divide(values.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).cast(pa.float64()), 1e6)
        return values.cast(pa.float64())
    except pa.ArrowException as error:
        raise InputError(f"{url}: column {column.name}: {error}") from None
