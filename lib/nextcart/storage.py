"""Files, wherever they are: a local path or any URL that fsspec knows.

A file that this module writes appears whole or not at all, so a task may be retried or killed.
"""

import io
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray


def is_local(url: str) -> bool:
    return "://" not in url


def absolute(url: str) -> str:
    """The form of a user's path that means the same in every process."""
    url = url.removeprefix("file://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


def locate(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if is_local(url):
        return fsspec.filesystem("file"), url
    filesystem, path = fsspec.url_to_fs(url)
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
    filesystem.invalidate_cache(path)
    if not filesystem.isdir(path):
        return []
    names = (entry.rstrip("/").rpartition("/")[2] for entry in filesystem.ls(path, detail=False))
    return [f"{url}/{name}" for name in sorted(names) if not name.startswith((".", "_"))]


def remove(url: str) -> None:
    filesystem, path = locate(url)
    if filesystem.exists(path):
        filesystem.rm(path, recursive=True)


def reading(url: str, compression: str | None = None) -> IO[bytes]:
    filesystem, path = locate(url)
    file: IO[bytes] = filesystem.open(path, "rb", compression=compression)
    return file


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """Write under a hidden name and rename at the end, so that a failure leaves the old file as it was."""
    filesystem, path = locate(url)
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{uuid.uuid4().hex}")
    if is_local(url):
        Path(folder).mkdir(parents=True, exist_ok=True)
    try:
        with filesystem.open(draft, "wb") as file:
            yield file
        filesystem.mv(draft, path)
    except BaseException:
        if filesystem.exists(draft):
            filesystem.rm_file(draft)
        raise


def read_bytes(url: str) -> bytes:
    with reading(url) as file:
        return file.read()


def write_bytes(url: str, data: bytes) -> None:
    with writing(url) as file:
        file.write(data)


def upload(local: Path, url: str) -> None:
    """Copy a local file, or a folder with all that it holds."""
    if local.is_dir():
        for child in local.iterdir():
            upload(child, f"{url}/{child.name}")
    else:
        write_bytes(url, local.read_bytes())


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


def part_url(folder: str, number: int) -> str:
    return f"{folder}/part-{number:05d}.parquet"


def read_arrays(url: str) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(read_bytes(url))) as arrays:
        return dict(arrays)


def write_arrays(url: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_bytes(url, buffer.getvalue())
