"""Run the backtest, then write tonight's lists and the product tables."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nextcart import storage
from nextcart.evaluation import backtest, metrics
from nextcart.evaluation.baselines import BASELINES
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past
from nextcart.history.histories import Histories
from nextcart.history.plan import Plan
from nextcart.runs import Run
from nextcart.serving.best_sellers import best_seller_table, segment_sums
from nextcart.serving.lists import list_table
from nextcart.serving.ranked import Ranked
from nextcart.serving.recommender import Recommender, als_url
from nextcart.serving.similar import Neighbourhood
from nextcart.spark import literal_path, run_tasks, session

PRODUCTS_PER_TASK = 25_000


def main(run: Run) -> dict[str, Any]:
    spark, plan, parts = session(), Plan.read(run), list(enumerate(storage.children(run.histories)))
    run_tasks(spark, partial(_backtest_part, run, plan), parts)
    model = _evaluate(spark, run, plan)

    pieces = math.ceil(run.profile.products / PRODUCTS_PER_TASK)
    tasks: list[Callable[[], Any]] = [partial(_save_annoy, run, plan)]
    tasks += [partial(_recommend_part, run, plan, model, part) for part in parts]
    tasks += [partial(_write_similar, run, plan, piece, pieces) for piece in range(pieces)]
    annoy, *users = run_tasks(spark, operator.call, tasks)
    _write_best_sellers(run, plan)
    return {"model": model, "users": sum(users[: len(parts)]), "annoy": annoy}


def _backtest_part(run: Run, plan: Plan, part: tuple[int, str]) -> None:
    number, url = part
    recommender = Recommender(run, plan, plan.cuts[1], Catalog.read(run.catalog))
    rows = backtest.backtest_rows(recommender, Histories.read(url))
    storage.write_table(storage.part_url(run.work("backtest"), number), rows)


def _evaluate(spark: SparkSession, run: Run, plan: Plan) -> str:
    """Write the metrics, and name the model that gives tonight's lists."""
    rows = spark.read.schema(from_arrow_schema(backtest.SCHEMA)).parquet(literal_path(run.work("backtest")))
    model = "nextcart" if plan.trainable else _best_baseline(rows)
    if not plan.trainable:
        rows = rows.unionByName(rows.where(F.col("model") == model).withColumn("model", F.lit("nextcart")))
    is_set = F.col("model").startswith(backtest.CANDIDATES)
    scores = metrics.per_user(rows.where(~is_set)).cache()
    values = metrics.long_form(scores).unionByName(metrics.set_recall(rows.where(is_set)))
    metrics.summarise(values).coalesce(1).sortWithinPartitions("model", "slice", "metric", "k").write.parquet(
        run.table("metrics")
    )
    overall = scores.where(F.col("slice") == "all")
    overall.select("user_id", "model", "k", "dcg", "idcg", *metrics.METRICS).write.parquet(run.table("user_metrics"))
    scores.unpersist()
    return model


def _best_baseline(rows: DataFrame) -> str:
    """The first one unless another beats it in the backtest."""
    scores = metrics.per_user(rows.where(F.col("slice") == "all"), depths=[10])
    ndcg = {row.model: round(row.ndcg, 9) for row in scores.groupBy("model").agg(F.avg("ndcg").alias("ndcg")).collect()}
    return max(BASELINES, key=lambda name: ndcg.get(name, 0))


def _recommend_part(run: Run, plan: Plan, model: str, part: tuple[int, str]) -> int:
    number, url = part
    recommender = Recommender(run, plan, plan.cuts[0], Catalog.read(run.catalog))
    everyone = recommender.cut.past(Histories.read(url))
    blocks = map(everyone.take, everyone.histories.blocks(recommender.block_size))
    tables = [
        list_table(past, _rank(recommender, model, past), recommender.shelf, recommender.catalog) for past in blocks
    ]
    storage.write_table(storage.part_url(run.table("recommendations"), number), pa.concat_tables(tables))
    if run.profile.user_attributes:
        sums = pa.Table.from_pandas(segment_sums(everyone, run.profile.user_attributes), preserve_index=False)
        storage.write_table(storage.part_url(run.work("segments"), number), sums)
    return len(everyone)


def _rank(recommender: Recommender, model: str, past: Past) -> Ranked:
    k = recommender.run.settings.recommend.k
    if model in BASELINES:
        return BASELINES[model](past, recommender.shelf, k)
    candidates, rows = recommender.describe(past)
    return Ranked.top(candidates.starts, candidates.product, recommender.chances(candidates, rows), k)


def _write_best_sellers(run: Run, plan: Plan) -> None:
    parts = (storage.read_table(url).to_pandas() for url in storage.children(run.work("segments")))
    table = best_seller_table(parts, Shelf.read(run, plan.cuts[0]), Catalog.read(run.catalog), run.settings.recommend.k)
    storage.write_table(storage.part_url(run.table("best_sellers"), 0), table)


def _neighbourhood(run: Run, plan: Plan) -> Neighbourhood:
    vectors, shelf = storage.read_arrays(als_url(run, 0))["vectors"], Shelf.read(run, plan.cuts[0])
    return Neighbourhood.of(vectors, shelf, Catalog.read(run.catalog), run.settings.retrieval.searchable)


def _write_similar(run: Run, plan: Plan, piece: int, pieces: int) -> None:
    neighbourhood = _neighbourhood(run, plan)
    table = neighbourhood.table(neighbourhood.products[piece::pieces], run.settings.recommend.k)
    storage.write_table(storage.part_url(run.table("similar_products"), piece), table)


def _save_annoy(run: Run, plan: Plan) -> dict[str, float]:
    return _neighbourhood(run, plan).save_annoy(run.model("similar_products"), plan.seed)
