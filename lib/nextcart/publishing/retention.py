"""Removing old runs and scratch files. It touches only what nextcart wrote, and never the published run."""

from datetime import UTC, datetime, timedelta

from nextcart import storage
from nextcart.console import log
from nextcart.locks import attempt, lock
from nextcart.publishing.ledger import Ledger
from nextcart.publishing.warehouses import Warehouses
from nextcart.runs import KEPT, Run
from nextcart.settings import WarehouseSettings

ABANDONED_AFTER = timedelta(days=2)
"""Until then a run may be between two stages, or about to be resumed."""


def remove_abandoned(output: str) -> None:
    """Before a night begins, so that the scratch files of failed nights cannot keep a disk full."""
    for run in Run.all(output):
        if not run.is_finished and not _is_recent(run):
            _remove(run)


def apply_retention(output: str, ledger: Ledger, settings: WarehouseSettings, count: int, spare: str) -> None:
    runs = Run.all(output)
    waiting = [run for run in runs if ledger.status(run) in ("unfinished", "pending") and _is_recent(run)]
    _keep_only(output, ledger, settings, runs, {spare, *(run.id for run in waiting), *_newest(runs, ledger, count)})


def prune(output: str, count: int) -> list[str]:
    """Retention on demand. It spares no unfinished run, unless a stage of it is running. Gives what it removed."""
    Run.published(output)
    with lock(output, "publish"):
        ledger, runs = Ledger.read(output), Run.all(output)
        return _keep_only(output, ledger, ledger.warehouse, runs, _newest(runs, ledger, count))


def _newest(runs: list[Run], ledger: Ledger, count: int) -> set[str]:
    """Refused runs are counted apart, so that a bad week does not push out the runs to go back to."""
    by_date = sorted(runs, key=lambda run: (run.manifest.run_date, run.manifest.started_at), reverse=True)
    groups = ("published", "replaced", "rolled back", "backfill"), ("refused", "pending")
    return {id_ for group in groups for id_ in [run.id for run in by_date if ledger.status(run) in group][:count]}


def _keep_only(output: str, ledger: Ledger, settings: WarehouseSettings, runs: list[Run], ids: set[str]) -> list[str]:
    ids = {*ids, *ledger.published[-1:]}
    warehouses = Warehouses(output, settings, ledger)
    for failure in warehouses.expire([run for run in runs if run.id in ids]):
        log.warning("old partitions stay for now in %s", failure)
    wanted = ids | warehouses.runs_in_use()
    removed = [run.id for run in runs if run.id not in wanted and _remove(run)]
    for run in runs:
        if run.is_finished:
            storage.remove(run.work())
    ledger.forget({*ledger.published[:-1], *ledger.rolled_back, *ledger.backfills} - {run.id for run in runs})
    ledger.forget(set(removed))
    ledger.save()
    return removed


def _is_recent(run: Run) -> bool:
    return datetime.now(UTC) - (run.manifest.updated_at or run.manifest.started_at) < ABANDONED_AFTER


def _remove(run: Run) -> bool:
    """The manifest goes last, so that the next attempt can finish a removal that was cut short."""
    with attempt(run.output, f"run-{run.id}") as is_idle:
        if is_idle:
            for name in [*(run.manifest.files or KEPT), "work", "manifest.json"]:
                storage.remove(f"{run.folder}/{name}".rstrip("/"))
            storage.remove_empty_folders(run.folder)
        return is_idle
