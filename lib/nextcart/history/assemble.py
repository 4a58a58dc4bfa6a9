"""Putting one partition's orders in sequence. All of a user's orders must be in the partition."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextcart.arrays import Array, owners, places, run_starts, sort_order, starts_of
from nextcart.errors import InputError
from nextcart.history.histories import UNKNOWN, Clock, Histories, Moments
from nextcart.history.joins import LINE
from nextcart.sources.tables import MAX_BASKET, MAX_ORDERS_PER_USER
from nextcart.sources.times import DAY

NOMINAL_GAP = 7.0
NUMBERS = ["ordered_at", "order_number", "order_dow", "order_hour_of_day", "days_since_prior_order"]


def assemble(pieces: pa.Table, clock: Clock) -> tuple[Histories, pa.Array]:
    """The histories, and the id of each user's upcoming order.

    `pieces` has a row per stretch of an order, as `joins` gives them. Their order changes nothing.
    """
    pieces = pieces.combine_chunks()
    orders, piece_order = _orders_in_sequence(pieces)
    line_order, product, quantity = _merged_lines(pieces, piece_order)
    sizes = np.bincount(line_order, minlength=len(orders))
    user = orders["user"].to_numpy()
    day, moments = _times(orders, clock)

    placed = np.flatnonzero(sizes)
    order_starts = run_starts(user[placed])
    last = placed[order_starts[1:] - 1]
    following = np.minimum(last + 1, len(orders) - 1)
    is_upcoming = (following > last) & (user[following] == user[last]) & orders["is_test"].to_numpy()[following]
    rows = orders["piece"].to_numpy()[last]
    attributes = pieces["attributes"].take(rows).combine_chunks()
    histories = Histories(
        user_id=pieces["user_id"].take(rows).combine_chunks(),
        attributes=attributes,
        upcoming=moments[following].only(is_upcoming),
        order_starts=order_starts,
        day=day[placed],
        moments=moments[placed],
        line_starts=starts_of(sizes[placed]),
        product=product,
        quantity=quantity,
    )
    _check_limits(histories)
    if not is_upcoming.any():
        return histories, pa.nulls(len(histories), pa.string())
    return histories, pieces["order_id"].take(pa.array(orders["piece"].to_numpy()[following], mask=~is_upcoming))


def _orders_in_sequence(pieces: pa.Table) -> tuple[pd.DataFrame, Array]:
    """One row per order, by user and time, and the row of each piece. An order's time is its first line's."""
    names = pieces.column_names
    rows = pd.DataFrame({name: pieces[name].to_numpy() if name in names else np.nan for name in NUMBERS})
    rows["user"] = _ranks(pieces["user_id"])
    rows["id"] = _ranks(pieces["order_id"]) if "order_id" in names else UNKNOWN
    rows["is_test"] = False
    if "eval_set" in names:
        rows["is_test"] = pc.equal(pc.utf8_lower(pieces["eval_set"]), "test").fill_null(False).to_numpy()
    rows["piece"] = np.arange(len(rows))
    rows = rows.sort_values(["user", "ordered_at", "order_number", "id"])
    # Without an order id, a user and a time make an order.
    identity = rows[["user", "id"]].join(rows[["ordered_at", "order_number"]].fillna(0).where(rows["id"] == UNKNOWN, 0))
    number = identity.groupby(list(identity.columns), sort=False).ngroup()
    return rows[~number.duplicated()], number.sort_index().to_numpy()


def _ranks(ids: pa.ChunkedArray) -> Array:
    """Number ids in rising order, shorter ones first so that order 9 precedes order 10. Null is UNKNOWN."""
    encoded = ids.combine_chunks().dictionary_encode()
    distinct = pa.table({"length": pc.binary_length(encoded.dictionary), "id": encoded.dictionary})
    order = pc.sort_indices(distinct, [("length", "ascending"), ("id", "ascending")]).to_numpy()
    ranks: Array = np.append(np.argsort(order), UNKNOWN)[encoded.indices.fill_null(len(order)).to_numpy()]
    return ranks


def _merged_lines(pieces: pa.Table, piece_order: Array) -> tuple[Array, Array, Array]:
    """Each line's order, product and quantity, in cart order. Lines that repeat a product add up."""
    packed = pieces["lines"].fill_null(b"").combine_chunks()
    sizes = pc.binary_length(packed).to_numpy() // LINE.itemsize
    lines = np.frombuffer(packed.buffers()[2], LINE, sizes.sum())
    product, position, quantity = (lines[name].copy() for name in ("product", "position", "quantity"))
    order = np.repeat(piece_order, sizes)
    rows = sort_order(order, product)
    first = run_starts(order[rows], product[rows])[:-1]
    order, product = order[rows[first]], product[rows[first]]
    position = np.minimum.reduceat(position[rows], first)
    quantity = np.add.reduceat(quantity[rows], first, dtype=np.float64).astype(np.float32)
    rows = sort_order(order, position)
    return order[rows], product[rows], quantity[rows]


def _times(orders: pd.DataFrame, clock: Clock) -> tuple[Array, Moments]:
    starts = run_starts(orders["user"].to_numpy())
    is_first = places(starts) == 0
    if clock is Clock.DATES:
        seconds = orders["ordered_at"].to_numpy()
        day = seconds / DAY
        weekday, hour, gap = (seconds // DAY + 4) % 7, seconds % DAY // 3600, np.diff(day, prepend=0)
    else:
        weekday, hour, gap = (orders[name].to_numpy() for name in NUMBERS[2:])
        steps = np.where(is_first, 0, np.nan_to_num(gap, nan=NOMINAL_GAP))
        day = pd.Series(steps).groupby(owners(starts)).cumsum().to_numpy()
    weekday, hour, gap = (np.nan_to_num(values, nan=UNKNOWN) for values in (weekday, hour, gap))
    return day, Moments(weekday.astype(np.int8), hour.astype(np.int8), np.where(is_first, UNKNOWN, gap).astype("f4"))


def _check_limits(histories: Histories) -> None:
    if histories.basket_sizes.max(initial=0) > MAX_BASKET:
        user = histories.user_id[histories.order_user[histories.basket_sizes.argmax()]]
        raise InputError(f"an order of user {user} holds more than {MAX_BASKET:,} products; check the order_id column")
    if histories.order_counts.max(initial=0) > MAX_ORDERS_PER_USER:
        user = histories.user_id[histories.order_counts.argmax()]
        raise InputError(f"user {user} has more than {MAX_ORDERS_PER_USER:,} orders; leave that account out")
