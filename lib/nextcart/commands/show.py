"""One user's recent orders and tonight's list. It starts neither Spark nor TensorFlow."""

import textwrap
from datetime import date, timedelta
from typing import Any

import pyarrow as pa

from nextcart import storage
from nextcart.errors import InputError
from nextcart.runs import Run

RECENT_ORDERS, PRODUCTS_PER_ORDER = 5, 30
NAME_WIDTH = 52


def describe_user(run: Run, user_id: str) -> str:
    part, history = _find(run, user_id)
    catalog = storage.read_table(run.catalog, ["product_id", "product_name"])
    ids, names = catalog["product_id"].to_pylist(), catalog["product_name"].to_pylist()
    name_of = {id_: _printable(name or id_) for id_, name in zip(ids, names, strict=True)}

    attributes = zip(run.profile.user_attributes, history["attributes"], strict=True)
    about = "".join(f", {name} {value}" for name, value in attributes if value is not None)
    orders = len(history["day"])
    lines = [_printable(f"User {user_id}: {orders:,} order{'s' * (orders > 1)}{about}"), "", "Recent orders"]
    for order in range(max(orders - RECENT_ORDERS, 0), orders):
        day, basket = history["day"][order], history["products"][order]
        when = date(1970, 1, 1) + timedelta(day // 1) if run.profile.first_date else f"order {order + 1}"
        more = f"; and {len(basket) - PRODUCTS_PER_ORDER} more" if len(basket) > PRODUCTS_PER_ORDER else ""
        products = "; ".join(name_of[ids[code]] for code in basket[:PRODUCTS_PER_ORDER]) + more
        lines.append(textwrap.fill(products, 110, initial_indent=f"  {when!s:<12}", subsequent_indent=" " * 14))

    lines += ["", f"List for {run.manifest.run_date}", f"  rank  chance  {'product':<{NAME_WIDTH}}  reason"]
    for row in _rows_of(storage.read_table(storage.children(run.table("recommendations"))[part]), user_id):
        name, reason = name_of[row["product_id"]], _printable(row["reason"])
        lines.append(f"  {row['rank']:>4}  {row['score']:>6.1%}  {name:<{NAME_WIDTH}}  {reason}")
    return "\n".join(lines)


def _find(run: Run, user_id: str) -> tuple[int, dict[str, Any]]:
    """A user's lists are in the part with the same number as their history."""
    for part, url in enumerate(storage.children(run.histories)):
        if user_id in storage.read_table(url, ["user_id"])["user_id"].to_pylist():
            return part, _rows_of(storage.read_table(url, ["user_id", "attributes", "day", "products"]), user_id)[0]
    raise InputError(
        f"user {user_id} has no orders in run {run.manifest.run_id}; best_sellers holds lists for new users"
    )


def _rows_of(table: pa.Table, user_id: str) -> list[dict[str, Any]]:
    ids = table["user_id"].to_pylist()
    rows: list[dict[str, Any]] = (
        table.slice(ids.index(user_id), ids.count(user_id)).to_pylist() if user_id in ids else []
    )
    return rows


def _printable(text: str) -> str:
    """A shop's text must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
