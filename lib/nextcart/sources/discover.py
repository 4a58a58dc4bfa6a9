"""Telling the layout from the names of files or tables, and listing the sources of each table."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial

from nextcart import storage
from nextcart.errors import InputError
from nextcart.manifest import InputFile, Inputs
from nextcart.settings import InputSettings, nearest
from nextcart.sources import databases
from nextcart.sources.columns import check_column_settings
from nextcart.sources.tables import LAYOUTS, TABLE_NAMES, TRANSACTIONS, Layout

Finder = Callable[[str], list[InputFile]]

# Beside the data, people keep notes, lock files and half-finished copies.
NOT_DATA = (".md", ".crc", ".log", ".json", ".tmp", ".part", ".bak", "~", "readme.txt", "thumbs.db", "desktop.ini")


def discover(location: str, settings: InputSettings) -> Inputs:
    _check_settings(settings)
    find: Finder
    if databases.is_database(location):
        find = partial(_database_tables, location, settings)
    else:
        location = storage.absolute(location)
        if not storage.exists(location):
            raise InputError(f"{location}: no such file or folder")
        find = partial(_folder_files, location, settings)
        if not storage.is_folder(location) or _holds_only_transactions(location, settings):
            beside = location.rpartition("/")[0]
            named = {name: _folder_files(beside, settings, name) for name in settings.tables}
            return Inputs(
                location=location, layout=TRANSACTIONS.name, tables=named | {"transactions": _files(location)}
            )
    find = cache(find)
    layout = _layout(location, find)
    for table in layout.tables:
        if table.required and not find(table.name):
            raise InputError(f"{location}: the {layout.name} layout needs {table.name}, and it is not there")
    tables = {table.name: find(table.name) for table in layout.tables if find(table.name)}
    return Inputs(location=location, layout=layout.name, tables=tables)


def _holds_only_transactions(folder: str, settings: InputSettings) -> bool:
    """Whether the folder is itself the table, as with daily exports, and not a set of named tables."""
    entries = list(filter(_is_data, storage.children(folder)))
    names_lines = any(layout.lines in settings.tables for layout in LAYOUTS.values())
    if names_lines or not entries or TABLE_NAMES & set(map(_table_name, entries)):
        return False
    return _table_name(folder) == "transactions" or not any(map(storage.is_folder, entries))


def _check_settings(settings: InputSettings) -> None:
    check_column_settings(settings)
    for setting, names in {"input.tables": settings.tables, "input.header": settings.header}.items():
        for name in names.keys() - TABLE_NAMES:
            known = nearest(name, sorted(TABLE_NAMES))
            raise InputError(f"unknown setting {setting}.{name}; the nearest known one is {setting}.{known}")


def _layout(location: str, find: Finder) -> Layout:
    found = [layout for layout in LAYOUTS.values() if find(layout.lines)]
    if len(found) > 1:
        raise InputError(f"{location}: holds both transactions and order_products; keep one layout there")
    if not found:
        raise InputError(
            f"{location}: found neither transactions nor order_products in it. Point --input at the one file of "
            "transactions, or name the table with input.tables.transactions=NAME"
        )
    return found[0]


def _database_tables(location: str, settings: InputSettings, table: str) -> list[InputFile]:
    if names := settings.tables.get(table):
        for name in names:
            databases.load(location, name, settings)
    else:
        usual = [table, f"{table}__prior", f"{table}__train"] if table == "order_products" else [table]
        names = [name for name in usual if databases.has_table(location, name, settings)]
    return [InputFile(url=name, size=0, version="") for name in names]


def _folder_files(location: str, settings: InputSettings, table: str) -> list[InputFile]:
    if names := settings.tables.get(table):
        entries = [
            name if name.startswith("/") or not storage.is_local(name) else f"{location}/{name}" for name in names
        ]
    else:
        entries = [entry for entry in storage.children(location) if _table_name(entry) == table and _is_data(entry)]
        stems = [_stem(entry) for entry in entries]
        if len(set(stems)) < len(stems):
            raise InputError(
                f"{' and '.join(entries)} look like copies of one table; keep one, or choose with input.tables.{table}"
            )
    return [file for entry in entries for file in _files(entry)]


def _stem(url: str) -> str:
    """The name without its format: orders.csv.gz and orders.parquet are both orders."""
    name = url.rpartition("/")[2].lower().removesuffix(".gz")
    return name.rpartition(".")[0] if name.endswith((".csv", ".tsv", ".txt", ".parquet")) else name


def _table_name(url: str) -> str:
    name = _stem(url).partition(".")[0]
    return "order_products" if name.startswith("order_products") else re.sub(r"[- ]", "_", name)


def _is_data(url: str) -> bool:
    name = url.rpartition("/")[2].lower()
    return not name.endswith(NOT_DATA) and not name.startswith("~$")


def _files(entry: str) -> list[InputFile]:
    if not storage.exists(entry):
        raise InputError(f"{entry}: no such file or folder")
    urls = list(_walk(entry))
    if not urls:
        raise InputError(f"{entry}: the folder is empty")
    return [InputFile(url=url, size=storage.size(url), version=storage.version(url)) for url in urls]


def _walk(url: str) -> Iterator[str]:
    if storage.is_folder(url):
        for child in filter(_is_data, storage.children(url)):
            yield from _walk(child)
    else:
        yield url
