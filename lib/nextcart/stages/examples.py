"""Build the ranker's examples: candidates and their features at earlier cuts, labelled with the next order."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nextcart import storage
from nextcart.history.histories import Histories
from nextcart.history.pairs import Pairs
from nextcart.history.plan import Plan
from nextcart.records import Cells, to_table, write_records
from nextcart.runs import Run
from nextcart.serving.recommender import Recommender
from nextcart.spark import run_tasks, session

LISTS_PER_ROW_GROUP = 128
TYPICAL_ORDER, CUT_DECAY = 5, 0.9


def main(run: Run) -> dict[str, Any]:
    plan = Plan.read(run)
    parts = list(enumerate(storage.children(run.histories)))
    return {"lists": sum(run_tasks(session(run.locations), partial(_write_part, run, plan), parts))}


def _write_part(run: Run, plan: Plan, part: tuple[int, str]) -> int:
    number, url = part
    histories, lists = Histories.read(url), 0
    for cut in plan.cuts[1:]:
        users, recommender = plan.training_users(histories, cut), Recommender(run, plan, cut)
        if not len(users):
            continue
        table = pa.concat_tables(
            _examples(recommender, users.take(block)) for block in users.blocks(recommender.block_size)
        )
        validates = plan.validates(users)
        for name, wanted in {"validation": validates, "training": ~validates}.items():
            url = run.work(f"examples/{name}/part-{number:05d}-{cut.step:02d}.parquet")
            write_records(url, table.filter(wanted), LISTS_PER_ROW_GROUP)
        lists += len(users)
    return lists


def _examples(recommender: Recommender, users: Histories) -> pa.Table:
    past, following = recommender.plan.split(users, recommender.cut)
    candidates, rows = recommender.describe(past)
    bought = Pairs.of_products(following)
    labels = (bought.find(candidates.user, candidates.product) < len(bought)).astype(np.float32)
    columns = {name: Cells(values, candidates.starts) for name, values in (rows.per_row | {"labels": labels}).items()}
    columns |= {name: Cells.one_row_each(values) for name, values in rows.per_user.items()}
    # A hit in a small order is worth more to every ranking metric, and a newer cut is more like tonight.
    weight = np.sqrt(TYPICAL_ORDER / following.basket_sizes) * CUT_DECAY ** (recommender.cut.step - 1)
    return to_table(columns | {"weight": Cells.one_row_each(weight.astype(np.float32))})
