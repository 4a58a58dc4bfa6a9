"""Reading a CSV or Parquet file as a stream of Arrow tables."""

import csv
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from nextcart import storage
from nextcart.errors import InputError


def read_file(url: str) -> Iterator[pa.Table]:
    try:
        if url.endswith(".parquet"):
            with storage.reading(url) as file:
                for batch in pq.ParquetFile(file).iter_batches(1_000_000):
                    yield pa.Table.from_batches([batch])
            return
        with storage.reading(url, "infer") as file:
            header = next(csv.reader([file.readline().decode()]))
            for batch in pyarrow.csv.open_csv(
                file,
                pyarrow.csv.ReadOptions(column_names=header, block_size=16 << 20, use_threads=False),
                pyarrow.csv.ParseOptions(newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
            ):
                yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError, EOFError, ValueError) as error:
        raise InputError(f"{url}: {error}") from None
