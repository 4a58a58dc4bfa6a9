"""Sorting a chunk's rows into kept, rejected and too late. Every row goes exactly one way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextcart.arrays import Array
from nextcart.errors import InputError
from nextcart.sources.chunk import Chunk
from nextcart.sources.columns import Match
from nextcart.sources.spelling import Reading
from nextcart.sources.tables import MAX_FIELD_BYTES, Column, Kind
from nextcart.sources.times import parse_times
from nextcart.sources.values import NUMBER_NULLS, parse_ids, parse_numbers, parse_text, parse_vectors

NO_USER, RETURNED = "no user", "return or cancellation"
ROUTINE = (NO_USER, RETURNED)
"""Every shop has such rows, in any number. Other rejects count toward `input.max_bad_share`."""
MALFORMED, ORPHANED = "wrong number of fields", "order_id is not in orders"

CANCELLED = pa.array(["cancelled", "canceled", "refunded", "returned", "voided", "void"])
PARSERS = {
    Kind.ID: parse_ids,
    Kind.TEXT: parse_text,
    Kind.NUMBER: parse_numbers,
    Kind.TIME: parse_times,
    Kind.VECTOR: parse_vectors,
}


@dataclass(frozen=True)
class Sorted:
    kept: pa.Table
    """Under nextcart's column names."""
    rejected: pa.Table
    """`reason` and `record`."""
    guests: pa.Table
    """The rejected rows that have no user, as parsed."""
    late: int


@dataclass(frozen=True)
class Parsed:
    values: pa.Array
    is_blank: Array
    is_unparsable: Array


def sort_rows(
    source: str, chunk: Chunk, matches: Sequence[Match], readings: Mapping[str, Reading], end: float
) -> Sorted:
    """Rows at or after `end`, in seconds on the shop's clock, are too late."""
    rows = chunk.rows
    parsed = {
        match.column.name: _parse(match.column, rows.column(match.place).combine_chunks(), readings[match.column.name])
        for match in matches
    }
    is_empty = np.logical_and.reduce([column.is_blank for column in parsed.values()])
    if is_empty.any():
        is_empty[is_empty] = _all_blank(rows.filter(is_empty))
    faults = _faults(matches, parsed)
    is_rejected = np.logical_or.reduce(list(faults.values())) & ~is_empty
    reason = np.select([fault[is_rejected] for fault in faults.values()], list(faults), "")
    if chunk.ends_abruptly and len(rows) and is_rejected[-1] and reason[-1] not in ROUTINE:
        raise InputError(f"{source}: the file is cut off in its last row: {reason[-1]}")

    table = pa.table({name: column.values for name, column in parsed.items() if name != "status"})
    is_kept = ~is_rejected & ~is_empty
    is_late = (
        is_kept & _true(pc.greater_equal(table["ordered_at"], end)) if "ordered_at" in parsed else np.zeros(1, bool)
    )
    is_kept &= ~is_late
    records = _as_json(rows.select([match.place for match in matches]).filter(is_rejected)) if len(reason) else []
    rejected = {
        "reason": [*reason.tolist(), *[MALFORMED] * len(chunk.malformed)],
        "record": [*records, *chunk.malformed],
    }
    return Sorted(
        kept=table if is_kept.all() else table.filter(is_kept),
        rejected=pa.table(rejected, pa.schema({"reason": pa.string(), "record": pa.string()})),
        guests=table.take(np.flatnonzero(is_rejected)[reason == NO_USER]),
        late=int(is_late.sum()),
    )


def _faults(matches: Sequence[Match], parsed: Mapping[str, Parsed]) -> dict[str, Array]:
    """Each reason to reject a row, with the rows that it holds for. The first that holds is given."""
    faults = {}
    if "user_id" in parsed:
        faults[NO_USER] = parsed["user_id"].is_blank
    returned = []
    if "quantity" in parsed:
        returned.append(_true(pc.less_equal(parsed["quantity"].values, 0)))
    if "status" in parsed:
        returned.append(_true(pc.is_in(pc.utf8_lower(parsed["status"].values.dictionary_decode()), CANCELLED)))
    if returned:
        faults[RETURNED] = np.logical_or.reduce(returned)
    for match in matches:
        column = parsed[match.column.name]
        if match.column.required:
            faults[f"column {match.header} is empty"] = column.is_blank
        faults[f"column {match.header} is not {match.column.expects}"] = column.is_unparsable
    return faults


def _parse(column: Column, values: pa.Array, reading: Reading) -> Parsed:
    """Text is parsed once per distinct value."""
    try:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_null(values.type) or pa.types.is_large_string(values.type):
            values = values.cast(pa.string())
        is_label = column.kind in (Kind.ID, Kind.TEXT)
        if not is_label and not pa.types.is_string(values.type):
            result = _within(column, PARSERS[column.kind](values, reading))
            is_blank = _true(pc.is_null(values, nan_is_null=True))
            return Parsed(result, is_blank, _true(result.is_null()) & ~is_blank)
        encoded = values.dictionary_encode(null_encoding="encode")
        distinct, rows = encoded.dictionary, encoded.indices.to_numpy()
        if pa.types.is_string(distinct.type) and (pc.max(pc.binary_length(distinct)).as_py() or 0) > MAX_FIELD_BYTES:
            raise InputError(f"{reading.where}: a value is longer than the limit of {MAX_FIELD_BYTES:,} bytes")
        result = _within(column, PARSERS[column.kind](distinct, reading))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"{reading.where}: its type, {values.type}, is not {column.expects}: {error}") from None
    is_null = _true(result.is_null())
    if is_label:
        is_blank = _spread(is_null, rows)
        labels = pa.DictionaryArray.from_arrays(pa.array(rows, mask=is_blank), result.fill_null(""), safe=False)
        return Parsed(labels, is_blank, np.zeros(len(rows), bool))
    is_blank = _true(
        pc.is_in(pc.utf8_trim_whitespace(distinct.fill_null("")), pa.concat_arrays([NUMBER_NULLS, pa.array(["[]"])]))
    )
    return Parsed(result.take(rows), _spread(is_blank, rows), _spread(is_null & ~is_blank, rows))


def _within(column: Column, numbers: pa.Array) -> pa.Array:
    if not column.bounds:
        return numbers
    low, high = column.bounds
    return pc.if_else(pc.and_(pc.greater_equal(numbers, low), pc.less_equal(numbers, high)), numbers, None)


def _spread(flags: Array, rows: Array) -> Array:
    spread: Array = flags[rows] if flags.any() else np.zeros(len(rows), bool)
    return spread


def _true(flags: pa.Array | pa.ChunkedArray) -> Array:
    return np.array(flags.fill_null(False), bool)


def _all_blank(rows: pa.Table) -> Array:
    blank: Array = np.logical_and.reduce(
        [
            _true(
                pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), "")
                if column.type == pa.string()
                else column.is_null()
            )
            for column in rows.columns
        ]
    )
    return blank


def _as_json(rows: pa.Table) -> list[str]:
    flat = rows.select([place for place, field in enumerate(rows.schema) if not pa.types.is_nested(field.type)])
    texts = flat.cast(pa.schema(dict.fromkeys(flat.column_names, pa.string())))
    lines: str = texts.to_pandas().to_json(orient="records", lines=True, force_ascii=False)
    return lines.split("\n")[:-1]
