"""Handing a finished run to its readers: partitions load first, then the views and the pointer switch."""

from nextcart import storage
from nextcart.console import log
from nextcart.errors import InputError, Refused, SinkError
from nextcart.locks import lock
from nextcart.publishing.amend import under_current_rules
from nextcart.publishing.ledger import Ledger
from nextcart.publishing.retention import apply_retention
from nextcart.publishing.warehouses import Warehouses
from nextcart.runs import Run


def release_night(run: Run) -> None:
    """The end of a night. Repeating it finishes what was left, and never undoes a rollback or a later night."""
    with lock(run.output, "publish"):
        ledger = Ledger.read(run.output)
        status = ledger.status(run)
        try:
            if status == "refused":
                raise _refusal(run)
            if status in ("pending", "published"):
                _release(run, ledger, Warehouses(run.output, run.settings.warehouse, ledger), _is_backfill(run, ledger))
        finally:
            settings = run.settings.warehouse if ledger.status(run) == "published" else ledger.warehouse
            apply_retention(run.output, ledger, settings, run.settings.retention.runs, spare=run.id)


def publish(run: Run, force: bool = False) -> Run:
    """Publish a kept run, or finish a night whose sink failed. Gives the run that readers now have."""
    with lock(run.output, "publish"):
        ledger = Ledger.read(run.output)
        status = ledger.status(run)
        if status == "refused" and not force:
            raise _refusal(run)
        is_new = status in ("pending", "refused")
        warehouses = Warehouses(run.output, run.settings.warehouse if is_new else ledger.warehouse, ledger)
        _release(run, ledger, warehouses, is_backfill=is_new and _is_backfill(run, ledger))
        return Run.published(run.output)


def rollback(output: str, run_id: str | None = None) -> Run:
    """Go back to a run that readers have had; by default the one before the published one."""
    Run.published(output)
    with lock(output, "publish"):
        ledger = Ledger.read(output)
        earlier = ledger.published[:-1]
        if not earlier:
            raise InputError(f"{output} keeps no earlier published run to go back to")
        run = Run.open(output, run_id or earlier[-1])
        if run.id not in earlier:
            raise InputError(f"run {run.id} is {ledger.status(run)}, not replaced; `nextcart publish` takes any run")
        undone = ledger.published[earlier.index(run.id) + 1 :]
        _release(run, ledger, Warehouses(output, ledger.warehouse, ledger), undone=undone)
        return Run.published(output)


def _release(
    run: Run, ledger: Ledger, warehouses: Warehouses, is_backfill: bool = False, undone: list[str] | None = None
) -> None:
    _check_whole(run)
    original, run = run, under_current_rules(run)
    is_overtaken = is_backfill and Run.published(run.output).manifest.run_date == run.manifest.run_date
    if failures := [] if is_overtaken else warehouses.load(run):
        raise _sink_error(failures, f"Nothing has switched; `nextcart publish {original.id}` tries again")
    if is_backfill:
        ledger.backfills += {original.id, run.id}
        log.info("      a newer run is published, so this one only takes its place among the kept runs")
    else:
        failures = warehouses.switch(run)
        run.publish()
        log.info("      published %s", run.id, extra={"facts": {"event": "nextcart_published", "run_id": run.id}})
        withdrawn = {*(undone or ()), original.id} - {run.id}
        ledger.forget(withdrawn)
        ledger.rolled_back += sorted(withdrawn)
        ledger.note_published(run.id)
        ledger.warehouse = warehouses.settings
    ledger.save()
    if failures:
        raise _sink_error(failures, f"The pointer has moved; `nextcart publish {run.id}` switches these views too")


def _is_backfill(run: Run, ledger: Ledger) -> bool:
    """Of two runs for one date, the one that began later has the fresher input."""
    if not ledger.published or not storage.exists(f"{run.output}/runs/{ledger.published[-1]}/manifest.json"):
        return False
    ours, theirs = run.manifest, Run.open(run.output, ledger.published[-1]).manifest
    return (ours.run_date, ours.started_at) < (theirs.run_date, theirs.started_at)


def _check_whole(run: Run) -> None:
    found = storage.sizes(run.folder)
    for name, size in run.manifest.files.items():
        if found.get(name) != size:
            raise InputError(f"run {run.id} cannot be published, as its file {name} is missing or changed")


def _refusal(run: Run) -> Refused:
    reasons = "".join(f"\n  {objection}" for objection in run.verdict.objections)
    return Refused(
        f"the quality gate refused run {run.id}, and readers keep what they had:{reasons}\n"
        f"See {run.report}. If the run is right, `nextcart publish {run.id} --force` publishes it"
    )


def _sink_error(failures: list[str], advice: str) -> SinkError:
    return SinkError("a warehouse failed:" + "".join(f"\n  {failure}" for failure in failures) + f"\n{advice}")
