"""Ranking metrics, computed in Spark.

With hits at ranks r1 < r2 < ... <= k and a true basket of n products:

    dcg        sum of 1 / log2(r + 1)
    idcg       the dcg of min(k, n) hits in the top ranks
    ndcg       dcg / idcg
    recall     hits / n
    precision  hits / k
    hit_rate   1 if there is any hit
    map        sum of i / ri over the hits, divided by min(k, n)
"""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

DEPTHS = (7, 10, 20, 50)
METRICS = ("ndcg", "recall", "precision", "hit_rate", "map")
Z_95 = 1.96


def per_user(lists: DataFrame, depths: Sequence[int] = DEPTHS) -> DataFrame:
    """From `recommended` and `truth` arrays, a row of metrics for each depth. Other columns are kept."""
    ranks = F.transform("recommended", lambda product, place: F.when(F.array_contains("truth", product), place + 1))
    k, size = F.col("k"), F.col("size")
    hits, reachable = F.filter("ranks", lambda rank: rank <= k), F.least(k, size)
    found = lists.withColumns({"ranks": F.array_compact(ranks), "size": F.size("truth")}).drop("recommended", "truth")
    deep = found.withColumn("k", F.explode(F.array(*map(F.lit, depths))))
    gains = deep.withColumns({"dcg": _gain(hits), "idcg": _gain(F.sequence(F.lit(1), reachable))})
    return gains.withColumns(
        {
            "ndcg": F.col("dcg") / F.col("idcg"),
            "recall": F.size(hits) / size,
            "precision": F.size(hits) / k,
            "hit_rate": (F.size(hits) > 0).cast("double"),
            "map": _total(F.transform(hits, lambda rank, earlier: (earlier + 1) / rank)) / reachable,
        }
    ).drop("ranks", "size")


def long_form(scores: DataFrame) -> DataFrame:
    return scores.unpivot(["model", "slice", "k"], list(METRICS), "metric", "value")


def set_recall(sets: DataFrame) -> DataFrame:
    """In long form, the share of each truth that an unranked set holds. It has no depth, so `k` is null."""
    value = F.size(F.array_intersect("recommended", "truth")) / F.size("truth")
    return sets.select(
        "model", "slice", F.lit(None).cast("int").alias("k"), F.lit("recall").alias("metric"), value.alias("value")
    )


def summarise(values: DataFrame) -> DataFrame:
    """Means over users, with 95% intervals from the normal approximation. One user gives the interval 0 to 1."""
    mean, margin = F.avg("value"), F.coalesce(Z_95 * F.stddev("value") / F.sqrt(F.count("value")), F.lit(1.0))
    figures = {"value": mean, "low": F.greatest(mean - margin, F.lit(0.0)), "high": F.least(mean + margin, F.lit(1.0))}
    # Rounding hides the order in which Spark happened to add.
    rounded = [F.round(figure, 9).alias(name) for name, figure in figures.items()]
    return values.groupBy("model", "slice", "metric", "k").agg(*rounded, F.count("value").alias("users"))


def _gain(ranks: Column) -> Column:
    return _total(F.transform(ranks, lambda rank: 1 / F.log2(rank + 1)))


def _total(values: Column) -> Column:
    return F.aggregate(values, F.lit(0.0), lambda total, value: total + value)
