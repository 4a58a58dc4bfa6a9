"""A published table as one file, written part by part."""

import codecs
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from nextcart import storage
from nextcart.errors import InputError
from nextcart.runs import Run

# A spreadsheet runs a cell that starts like this as a formula, even in quotes. A plain negative number is harmless.
FORMULA, NEGATIVE_NUMBER = r"^[=+\-@\t\r]", r"^-\d+(\.\d+)?$"


def export(run: Run, table: str, target: str) -> int:
    tables = run.manifest.stages["publish"].facts["rows"]
    if table not in tables:
        raise InputError(f"there is no table {table}; the published run has {', '.join(tables)}")
    write = {"parquet": _write_parquet, "csv": _write_csv}.get(target.rpartition(".")[2].lower())
    if not write:
        raise InputError(f"--to {target}: the name must end in .parquet or .csv")
    if storage.absolute(target).startswith(f"{run.output}/runs/") or storage.is_folder(target):
        raise InputError(f"--to {target}: name a file outside {run.output}/runs")
    parts: Iterator[pa.Table] = map(storage.read_table, storage.children(run.table(table)))
    if write is _write_csv:
        parts = _with_names(parts, storage.read_table(run.catalog, ["product_id", "product_name"]))
    try:
        with storage.writing(storage.absolute(target)) as file:
            write(file, parts)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"--to {target}: cannot write there: {error}") from None
    return int(tables[table])


def _with_names(parts: Iterator[pa.Table], catalog: pa.Table) -> Iterator[pa.Table]:
    """CSV is for people, so each product id gets its name, in a column at the end."""
    for part in parts:
        for name in [name for name in part.column_names if name.endswith("product_id")]:
            names = catalog["product_name"].take(pc.index_in(part[name], catalog["product_id"]))
            part = part.append_column(name.removesuffix("id") + "name", names)
        yield part


def _write_parquet(file: IO[bytes], parts: Iterator[pa.Table]) -> None:
    first = next(parts)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part.cast(first.schema))


def _write_csv(file: IO[bytes], parts: Iterator[pa.Table]) -> None:
    file.write(codecs.BOM_UTF8)  # without it, Excel guesses the encoding
    for number, part in enumerate(parts):
        safe = pa.table([_as_text(column) for column in part.columns], part.column_names)
        pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=not number))


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type):
        return column
    distinct = pc.unique(column)
    risky = pc.and_not(pc.match_substring_regex(distinct, FORMULA), pc.match_substring_regex(distinct, NEGATIVE_NUMBER))
    if not pc.any(risky).as_py():
        return column
    return pc.if_else(pc.is_in(column, distinct.filter(risky)), pc.binary_join_element_wise("'", column, ""), column)
