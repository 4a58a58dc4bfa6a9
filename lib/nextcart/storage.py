"""Files, wherever they are: a local path or any URL that fsspec knows.

A file that this module writes appears whole or not at all, so a task may be retried or killed.
"""

import io
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nextcart.errors import InputError


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(url: str) -> str:
    """The form of a user's path that means the same in every process."""
    url = url.removeprefix("file://")
    if is_local(url):
        return os.path.abspath(os.path.expanduser(url))
    if re.search(r"[*?\[\]#]", url):
        raise InputError(f"{url}: object stores read * ? [ ] and # as patterns; name a folder or file without them")
    return url.rstrip("/")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if is_local(url):
        return fsspec.filesystem("file"), url
    filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)  # other processes write too
    return filesystem, path


def exists(url: str) -> bool:
    filesystem, path = locate(url)
    return bool(filesystem.exists(path))


def is_folder(url: str) -> bool:
    filesystem, path = locate(url)
    return bool(filesystem.isdir(path))


def version(url: str) -> str:
    """A token that changes when the file does."""
    filesystem, path = locate(url)
    return str(filesystem.ukey(path))


def size(url: str) -> int:
    filesystem, path = locate(url)
    return int(filesystem.size(path))


def children(url: str) -> list[str]:
    """What a folder holds, in name order, without hidden files and markers such as `_SUCCESS`."""
    filesystem, path = locate(url)
    if not filesystem.isdir(path):
        return []
    # Hadoop marks a folder in an object store with an empty object of the folder's own name.
    entries = {entry.rstrip("/") for entry in filesystem.ls(path, detail=False)} - {path}
    return [f"{url}/{name}" for name in sorted(map(name_of, entries)) if not name.startswith((".", "_"))]


def name_of(url: str) -> str:
    return url.rpartition("/")[2]


def sizes(url: str) -> dict[str, int]:
    """Every file below a folder, by its path from there."""
    filesystem, path = locate(url)
    found = filesystem.find(path, detail=True)
    return {
        name[len(path) + 1 :]: int(facts["size"])
        for name, facts in sorted(found.items())
        if facts["type"] == "file" and not name.endswith("/")
    }


def remove(url: str) -> None:
    filesystem, path = locate(url)
    if filesystem.exists(path):
        filesystem.rm(path, recursive=True)


def remove_empty_folders(url: str) -> None:
    if is_local(url):
        for folder, _, _ in os.walk(url, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)
    elif not sizes(url):
        remove(url)


def flush(url: str) -> None:
    """Make a local file survive a power cut. Object stores do that by themselves."""
    if is_local(url):
        with open(url, "rb") as file:
            os.fsync(file.fileno())


def copy(source: str, target: str) -> None:
    """A file, or a folder with all that it holds."""
    for name in [f"/{name}" for name in sizes(source)] if is_folder(source) else [""]:
        write_bytes(target + name, read_bytes(source + name))


def reading(url: str, compression: str | None = None) -> IO[bytes]:
    filesystem, path = locate(url)
    file: IO[bytes] = filesystem.open(path, "rb", compression=compression)
    return file


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """The file takes its name only at the end, so that a failure leaves the old one as it was."""
    if not is_local(url):
        filesystem, path = locate(url)
        with tempfile.NamedTemporaryFile() as spool:
            with open(spool.name, "wb") as file:
                yield file
            filesystem.put_file(spool.name, path)
        return
    target = Path(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(url: str) -> bytes:
    with reading(url) as file:
        return file.read()


def write_bytes(url: str, data: bytes) -> None:
    with writing(url) as file:
        file.write(data)


def write_durably(url: str, text: str) -> None:
    """For the small files that say what state everything else is in."""
    with writing(url) as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())


def read_table(url: str, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
    with reading(url) as file:
        return pq.ParquetFile(file, **options).read(columns, use_threads=False)


def read_folder(url: str) -> pa.Table:
    return pa.concat_tables(map(read_table, children(url)), promote_options="default")


def row_count(url: str) -> int:
    with reading(url) as file:
        return int(pq.read_metadata(file).num_rows)


def write_table(url: str, table: pa.Table, **options: Any) -> None:
    with writing(url) as file:
        pq.write_table(table, file, **options)


def write_as_one(file: IO[bytes], parts: Iterator[pa.Table]) -> None:
    first = next(parts)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for part in parts:
            writer.write_table(part.cast(first.schema))


def part_url(folder: str, number: int) -> str:
    return f"{folder}/part-{number:05d}.parquet"


def read_arrays(url: str) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(read_bytes(url))) as arrays:
        return dict(arrays)


def write_arrays(url: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_bytes(url, buffer.getvalue())
