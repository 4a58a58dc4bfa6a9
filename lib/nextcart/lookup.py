"""One user or one product of a finished run, by name. It starts neither Spark nor TensorFlow."""

from array import array
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nextcart import storage
from nextcart.errors import InputError
from nextcart.runs import Run

Row = dict[str, Any]


def printable(text: str) -> str:
    """A shop's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


@dataclass(frozen=True)
class UserView:
    attributes: dict[str, str]
    order_count: int
    recent_orders: list[tuple[str, list[str]]]
    """When, and the names of the products."""
    recommendations: list[Row]
    """With `name` added."""


@dataclass(frozen=True)
class Lookup:
    run: Run

    @cached_property
    def names(self) -> dict[str, str]:
        """By id, in the order of the product codes."""
        catalog = storage.read_table(self.run.catalog, ["product_id", "product_name"]).to_pydict()
        return {id_: name or id_ for id_, name in zip(catalog["product_id"], catalog["product_name"], strict=True)}

    def user(self, user_id: str, orders: int) -> UserView:
        run, (url, user) = self.run, self._find_user(user_id)
        names, days, recent = list(self.names.values()), user.get("day", []), []
        for order in range(max(len(days) - orders, 0), len(days)):
            when = date(1970, 1, 1) + timedelta(days[order] // 1) if run.profile.first_date else f"order {order + 1}"
            recent.append((str(when), [names[code] for code in user["products"][order]]))
        lists = storage.read_table(f"{run.table('recommendations')}/{run.lists_of(url)}")
        rows = [row | {"name": self.names[row["product_id"]]} for row in _rows_of(lists, "user_id", user_id)]
        known = zip(run.profile.user_attributes, user["attributes"], strict=True)
        return UserView({name: value for name, value in known if value is not None}, len(days), recent, rows)

    def product_id(self, text: str) -> str:
        """From an id, a whole name, or a part of a name. Of several matches it takes the best seller."""
        if text in self.names:
            return text
        wanted = text.strip().casefold()
        matches = [id_ for id_, name in self.names.items() if wanted in name.casefold()]
        matches = [id_ for id_ in matches if self.names[id_].casefold() == wanted] or matches
        if not matches or not wanted:
            raise InputError(f"no product has the id {text!r}, or that in its name")
        return matches[0] if len(matches) == 1 else self._best_selling(matches)

    def similar(self, product_id: str) -> list[Row]:
        """Rows of `similar_products`, with `name` added."""
        for url in storage.children(self.run.table("similar_products")):
            if rows := _rows_of(storage.read_table(url), "product_id", product_id):
                return [row | {"name": self.names[row["similar_product_id"]]} for row in rows]
        return []

    def _best_selling(self, ids: list[str]) -> str:
        ranking = storage.read_table(self.run.model("similar_products/products.parquet"), ["product_id"]).column(0)
        wanted = set(ids)
        return next((id_ for id_ in ranking.to_pylist() if id_ in wanted), ids[0])

    def _find_user(self, user_id: str) -> tuple[str, Row]:
        for url in [*storage.children(self.run.histories), *storage.children(self.run.newcomers)]:
            if _rows_of(storage.read_table(url, ["user_id"]), "user_id", user_id):
                columns = None if url.startswith(self.run.newcomers) else ["user_id", "attributes", "day", "products"]
                return url, _rows_of(storage.read_table(url, columns), "user_id", user_id)[0]
        raise InputError(f"user {user_id} has no orders in run {self.run.id}; best_sellers holds lists for new users")


def _rows_of(table: pa.Table, key: str, value: str) -> list[Row]:
    """Arrow's own conversion of a Python value would import pandas, which takes as long as all the rest."""
    wanted = pa.StringArray.from_buffers(
        1, pa.py_buffer(array("i", [0, len(value.encode())])), pa.py_buffer(value.encode())
    )
    rows: list[Row] = table.filter(pc.is_in(table[key], wanted)).to_pylist()
    return rows
