"""Which users a night covers, and what it keeps about them beside their orders."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from nextcart import storage
from nextcart.history.joins import join_users
from nextcart.rules import Rules
from nextcart.runs import Run
from nextcart.spark import run_on_partitions

USER_BYTES_PER_PART = 2 << 20


def wanted_rows(run: Run, opted_out: DataFrame | None, rows: DataFrame) -> DataFrame:
    draw = F.pmod(F.xxhash64("user_id", F.lit(run.settings.seed)), F.lit(2**30)) / 2**30
    sampled = rows.where(F.col("user_id").isNotNull() & (draw < run.settings.input.sample))
    return sampled if opted_out is None else sampled.join(opted_out, "user_id", how="left_anti")


def count_opted_out(frames: dict[str, DataFrame]) -> int:
    """Those who have orders, so that a table whose ids match nobody shows."""
    if "opt_out" not in frames:
        return 0
    buyers = frames["orders" if "orders" in frames else "transactions"]
    return frames["opt_out"].distinct().join(buyers, "user_id", how="left_semi").count()


def forget_opted_out(rules: Rules, url: str) -> None:
    storage.write_table(url, rules.without_opted_out(storage.read_table(url)))
    folder, _, name = url.rpartition("/")
    storage.remove(f"{folder}/.{name}.crc")  # Hadoop's checksum, if Spark wrote the file


def write_newcomers(run: Run, users: DataFrame, lines: DataFrame, attributes: list[str]) -> int:
    def write(number: int, batches: Iterator[pa.RecordBatch]) -> list[int]:
        if not (pieces := list(batches)):
            return []
        table = pa.Table.from_batches(pieces).sort_by("user_id")
        storage.write_table(storage.part_url(run.newcomers, number), table)
        return [len(table)]

    idle = users.join(lines.select("user_id").distinct(), "user_id", how="left_anti")
    rows = with_attributes(idle.select("user_id").distinct(), lines, users, attributes)
    parts = 1 + sum(file.size for file in run.manifest.inputs.tables["users"]) // USER_BYTES_PER_PART
    return sum(run_on_partitions(rows.repartition(parts, "user_id"), write))


def write_ratings(run: Run, lines: DataFrame, users: DataFrame | None, attributes: list[str]) -> None:
    """One rating per user and product: the mean of those given."""
    rated = lines.where(F.col("rating").isNotNull()).groupBy("user_id", "product_id")
    ratings = rated.agg(F.round(F.avg("rating"), 9).alias("rating"))
    with_attributes(ratings, lines, users, attributes).write.parquet(run.ratings)


def with_attributes(orders: DataFrame, lines: DataFrame, users: DataFrame | None, names: list[str]) -> DataFrame:
    if names:
        orders = orders.join(join_users(lines, users, names), "user_id", how="left")
    unknown = F.array_repeat(F.lit(None).cast("string"), len(names))
    return orders.withColumn("attributes", F.coalesce("attributes", unknown) if names else unknown)
