"""The night, stage by stage."""

import hashlib
import importlib
import importlib.metadata
import time
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from nextcart import storage
from nextcart.console import log
from nextcart.errors import InputError
from nextcart.runs import Manifest, Run, StageRecord, new_run_id, run_folder
from nextcart.settings import Settings
from nextcart.sources.discover import discover


@dataclass(frozen=True)
class Stage:
    name: str
    """Also its module in `nextcart.stages` and its file in jobs/."""
    purpose: str
    writes: tuple[str, ...]
    """Within the run's folder. A stage reads the manifest and what earlier stages wrote."""


STAGES = (
    Stage("prepare", "read, validate and join the orders", ("data", "tables/rejected", "work/staged")),
    Stage(
        "features",
        "product statistics, ALS and neighbours",
        ("models/plan.json", "work/partial", "work/shelves", "work/fitted", "work/sequences"),
    ),
    Stage(
        "train_candidates",
        "train the candidate model",
        ("models/candidate_model", "tensorboard/candidate_model", "work/candidate_models"),
    ),
    Stage("examples", "candidates and features at earlier cuts", ("work/examples",)),
    Stage("train_ranker", "train the Wide & Deep ranker", ("models/ranker.keras", "tensorboard/ranker")),
    Stage(
        "recommend",
        "backtest and tonight's lists",
        (
            *(
                f"tables/{name}"
                for name in ("recommendations", "discoveries", "baskets", "best_sellers", "similar_products")
            ),
            *("tables/metrics", "tables/user_metrics", "models/similar_products", "work/backtest", "work/segments"),
        ),
    ),
    Stage("publish", "move the pointer", ()),
)


def begin(location: str, output: str, settings: Settings, run_date: date | None, run_id: str | None) -> Run:
    """Freeze the run date, the settings and the list of input files. No stage looks at anything else."""
    run_date = run_date or datetime.now(ZoneInfo(settings.input.timezone)).date()
    run_id = run_id or new_run_id(run_date)
    if storage.exists(output) and not storage.is_folder(output):
        raise InputError(f"--output {output} is a file; name a folder")
    if storage.exists(f"{run_folder(output, run_id)}/manifest.json"):
        _refuse_finished(Run.open(output, run_id))
    inputs = discover(location, settings.input)
    manifest = Manifest(
        nextcart_version=importlib.metadata.version("nextcart"),
        run_id=run_id,
        run_date=run_date,
        settings=settings,
        inputs=inputs,
        input_fingerprint=hashlib.sha256(inputs.model_dump_json().encode()).hexdigest(),
    )
    run = Run(output, manifest)
    try:
        run.save()
    except OSError as error:
        raise InputError(f"--output {output}: cannot write there: {error}") from None
    return run


def run_night(run: Run) -> None:
    for stage in STAGES:
        run_stage(run, stage.name)


def run_stage(run: Run, name: str) -> None:
    """Run one stage. Running it again discards what it and every later stage wrote."""
    index = [stage.name for stage in STAGES].index(name)
    stage, records = STAGES[index], run.manifest.stages
    if name == "publish" and name in records:  # a retry after a kill between the manifest and the pointer
        run.publish()
        return
    _refuse_finished(run)
    if missing := [earlier.name for earlier in STAGES[:index] if earlier.name not in records]:
        raise InputError(f"run {run.manifest.run_id} has not finished {missing[0]}, which comes before {name}")
    _discard(run, STAGES[index:])

    log.info("[%d/%d] %s: %s", index + 1, len(STAGES), name, stage.purpose)
    started = time.monotonic()
    facts = importlib.import_module(f"nextcart.stages.{name}").main(run)
    records[name] = StageRecord(seconds=round(time.monotonic() - started, 1), facts=facts)
    run.manifest.training_device = facts.get("device", run.manifest.training_device)
    run.save()
    if name == "publish":
        run.publish()
    log.info("      done in %.1f s", records[name].seconds)


def _discard(run: Run, stages: tuple[Stage, ...]) -> None:
    for stage in stages:
        run.manifest.stages.pop(stage.name, None)
    run.save()
    for stage in stages:
        for path in stage.writes:
            storage.remove(f"{run.folder}/{path}")


def _refuse_finished(run: Run) -> None:
    if "publish" in run.manifest.stages:
        raise InputError(f"run {run.manifest.run_id} is finished and never changes; choose another --run-id")
