"""Telling the layout from file names, and listing the files of each table."""

from collections.abc import Iterator

from nextcart import storage
from nextcart.errors import InputError
from nextcart.runs import InputFile, Inputs
from nextcart.sources.tables import INSTACART, TRANSACTIONS, Layout


def discover(location: str) -> Inputs:
    if not storage.exists(location):
        raise InputError(f"{location}: no such file or folder")
    entries = storage.children(location)
    if not storage.is_folder(location) or (
        _table_name(location) == "transactions" and not _named(entries, "transactions")
    ):
        return Inputs(location=location, layout=TRANSACTIONS.name, tables={"transactions": _describe([location])})
    layout = _layout(location, entries)
    tables = {table.name: _describe(_named(entries, table.name)) for table in layout.tables}
    for table in layout.tables:
        if table.required and not tables[table.name]:
            raise InputError(f"{location}: the {layout.name} layout needs {table.name}, and no file holds it")
    return Inputs(location=location, layout=layout.name, tables={name: some for name, some in tables.items() if some})


def _layout(location: str, entries: list[str]) -> Layout:
    found = [layout for layout in (INSTACART, TRANSACTIONS) if _named(entries, layout.lines)]
    if len(found) == 2:
        raise InputError(f"{location}: holds both transactions and order_products; keep one layout in the folder")
    if not found:
        raise InputError(
            f"{location}: found neither transactions nor order_products in it. Point --input at the one file of "
            "transactions, or at a folder that holds transactions.csv, transactions.parquet or transactions/"
        )
    return found[0]


def _table_name(url: str) -> str:
    name = url.rpartition("/")[2].lower().partition(".")[0]
    return "order_products" if name.startswith("order_products") else name


def _named(entries: list[str], table: str) -> list[str]:
    return [entry for entry in entries if _table_name(entry) == table]


def _describe(entries: list[str]) -> list[InputFile]:
    urls = [url for entry in entries for url in _files(entry)]
    return [InputFile(url=url, size=storage.size(url), version=storage.version(url)) for url in urls]


def _files(url: str) -> Iterator[str]:
    if storage.is_folder(url):
        for child in storage.children(url):
            yield from _files(child)
    else:
        yield url
