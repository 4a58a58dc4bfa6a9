"""Run the backtest, then write tonight's lists and the product tables."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from nextcart import schemas, storage
from nextcart.evaluation import backtest, metrics, tables
from nextcart.evaluation.baselines import BASELINES
from nextcart.features.shelf import Shelf
from nextcart.history.catalog import Catalog
from nextcart.history.cuts import Past
from nextcart.history.histories import Histories
from nextcart.history.plan import Plan
from nextcart.retrieval.neighbours import Neighbours
from nextcart.runs import Run
from nextcart.serving.baskets import basket_table
from nextcart.serving.best_sellers import best_seller_table, segment_sums
from nextcart.serving.debias import rarity_boost
from nextcart.serving.lists import LINKS, ListWriter
from nextcart.serving.opinions import fitted_url
from nextcart.serving.recommender import Recommender
from nextcart.serving.scored import Scored
from nextcart.serving.similar import Neighbourhood
from nextcart.spark import literal_path, run_tasks, session

PRODUCTS_PER_TASK = 25_000


def main(run: Run) -> dict[str, Any]:
    spark, plan, parts = session(), Plan.read(run), list(enumerate(storage.children(run.histories)))
    run_tasks(spark, partial(_backtest_part, run, plan), parts)
    model = _evaluate(spark, run, plan)

    pieces = math.ceil(run.profile.products / PRODUCTS_PER_TASK)
    tasks: list[Callable[[], Any]] = [partial(_recommend_part, run, plan, model, part) for part in parts]
    tasks += [partial(_write_similar, run, plan, piece, pieces) for piece in range(pieces)]
    tasks.append(partial(_save_annoy, run, plan))
    *users, annoy = run_tasks(spark, lambda task: task(), tasks)
    _write_best_sellers(run, plan)
    return {"model": model, "repeats": plan.repeats, "users": sum(users[: len(parts)]), "annoy": annoy}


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
    scores = metrics.per_user(tables.ranked_lists(rows)).drop("truth_sales").cache()
    tables.user_metrics(scores).write.parquet(run.table("user_metrics"))
    figures = [tuple(row) for row in tables.accuracy(rows, scores).collect()]
    scores.unpersist()
    if figures:
        figures += tables.spread(rows, Shelf.read(run, plan.cuts[1]))
    table = pa.Table.from_pylist(
        [dict(zip(schemas.METRICS.names, row, strict=True)) for row in figures], schemas.METRICS
    )
    table = table.sort_by([(name, "ascending") for name in ("model", "slice", "metric", "k")])
    storage.write_table(storage.part_url(run.table("metrics"), 0), table)
    return model


def _best_baseline(rows: DataFrame) -> str:
    """The first one unless another beats it in the backtest."""
    scores = metrics.per_user(rows.where(F.col("slice") == "all"), depths=[10])
    means = scores.groupBy("model").agg(F.round(F.avg("ndcg"), 9).alias("ndcg"))
    ndcg = {row.model: row.ndcg for row in means.collect()}
    return max(BASELINES, key=lambda name: ndcg.get(name, 0))


def _recommend_part(run: Run, plan: Plan, model: str, part: tuple[int, str]) -> int:
    number, url = part
    recommender = Recommender(run, plan, plan.cuts[0], Catalog.read(run.catalog))
    shelf, catalog, k = recommender.shelf, recommender.catalog, run.settings.recommend.k
    writer = ListWriter(shelf, catalog, {name: table for name in LINKS if (table := _neighbours(run, name))})
    boost = rarity_boost(shelf.lines, run.settings.recommend.debias)
    everyone, written = recommender.cut.past(Histories.read(url)), defaultdict(list)
    for past in map(everyone.take, everyone.histories.blocks(recommender.block_size)):
        scored = _score(recommender, model, past)
        recommendations, discoveries = writer.tables(past, scored, k, boost)
        written["recommendations"].append(recommendations)
        written["discoveries"].append(discoveries)
        written["baskets"].append(basket_table(past.histories.user_id, scored, catalog))
    for name, blocks in written.items():
        storage.write_table(storage.part_url(run.table(name), number), pa.concat_tables(blocks))
    if run.profile.user_attributes:
        sums = pa.Table.from_pandas(segment_sums(everyone, run.profile.user_attributes), preserve_index=False)
        storage.write_table(storage.part_url(run.work("segments"), number), sums)
    return len(everyone)


def _score(recommender: Recommender, model: str, past: Past) -> Scored:
    if model not in BASELINES:
        return recommender.score(past, *recommender.describe(past))
    scored = BASELINES[model](past, recommender.shelf, recommender.run.settings.recommend.k)
    return scored if recommender.plan.repeats else scored.discoveries


def _neighbours(run: Run, source: str) -> Neighbours | None:
    return Neighbours.read(fitted_url(run, source, 0)) if source in run.settings.retrieval.extra_sources else None


def _write_best_sellers(run: Run, plan: Plan) -> None:
    parts = (storage.read_table(url).to_pandas() for url in storage.children(run.work("segments")))
    table = best_seller_table(parts, Shelf.read(run, plan.cuts[0]), Catalog.read(run.catalog), run.settings.recommend.k)
    storage.write_table(storage.part_url(run.table("best_sellers"), 0), table)


def _neighbourhood(run: Run, plan: Plan) -> Neighbourhood:
    vectors, shelf = storage.read_arrays(fitted_url(run, "als", 0))["vectors"], Shelf.read(run, plan.cuts[0])
    return Neighbourhood.of(vectors, shelf, Catalog.read(run.catalog), run.settings.retrieval.searchable)


def _write_similar(run: Run, plan: Plan, piece: int, pieces: int) -> None:
    products = Shelf.read(run, plan.cuts[0]).best_sellers[piece::pieces]
    table = _neighbourhood(run, plan).table(products, run.settings.recommend.k, _neighbours(run, "content"))
    storage.write_table(storage.part_url(run.table("similar_products"), piece), table)


def _save_annoy(run: Run, plan: Plan) -> dict[str, float]:
    return _neighbourhood(run, plan).save_annoy(run.model("similar_products"), plan.seed)
