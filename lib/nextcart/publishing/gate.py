"""The quality gate: is this run fit to replace the published one?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from nextcart.arrays import Array
from nextcart.manifest import Check, Estimate, Verdict
from nextcart.runs import Run
from nextcart.sources.tables import RULE_TABLES

ARCHIVE_DAYS = 31
"""A feed whose newest order is older than this when it arrives is an archive, and cannot stall."""
WEEKS_COMPARED, MIN_WEEKS, MIN_DAILY_ORDERS = 8, 3, 20
MIN_USERS_TO_TELL = 30


@dataclass(frozen=True)
class Evidence:
    audit: Counter[str]
    """Faults found in the tables, and how often."""
    ndcg: dict[str, Estimate]
    lead: Estimate | None
    """nDCG@10 less top frequency's, user by user."""
    backtest_users: int
    daily_orders: Array
    """Up to and including the day of the last order. Empty without dates."""


def judge(run: Run, reference: Run | None, evidence: Evidence) -> Verdict:
    """`reference` is the last published run whose date is no later than this one's."""
    advanced_on = _advanced_on(run, reference)
    checks = [_whole(evidence.audit), *_beats_top_frequency(evidence)]
    if reference:
        checks += [_volume(run, reference), *_accuracy(run, reference, evidence), *_rules_present(run, reference)]
    if advanced_on:
        checks += [_not_stalled(run, advanced_on, evidence.daily_orders), *_last_day(run, evidence.daily_orders)]
    return Verdict(checks=checks, ndcg=evidence.ndcg, advanced_on=advanced_on)


def _whole(audit: Counter[str]) -> Check:
    faults = "; ".join(f"{count:,} {fault}" for fault, count in (+audit).items())
    detail = f"The tables have {faults}" if faults else "Every user has a list, with no gaps, duplicates or NaN"
    return Check(name="tables", passed=not faults, detail=detail)


def _beats_top_frequency(evidence: Evidence) -> Iterator[Check]:
    if (lead := evidence.lead) and evidence.backtest_users >= MIN_USERS_TO_TELL:
        side = "above" if lead.value >= 0 else "below"
        detail = f"nDCG@10 is {abs(lead.value):.4f} {side} top frequency ({lead.low:+.4f} to {lead.high:+.4f})"
        yield Check(name="baseline", passed=lead.high >= 0, detail=detail)


def _volume(run: Run, reference: Run) -> Check:
    counts = {
        name: (getattr(reference.profile, name), getattr(run.profile, name)) for name in ("users", "orders", "lines")
    }
    name, (before, now) = min(counts.items(), key=lambda entry: entry[1][1] / entry[1][0])
    detail = f"The input has {now:,} {name}, against {before:,} on {reference.manifest.run_date}"
    return Check(name="volume", passed=now >= before * (1 - run.settings.gate.max_volume_drop), detail=detail)


def _accuracy(run: Run, reference: Run, evidence: Evidence) -> Iterator[Check]:
    before, now = reference.verdict.ndcg.get("nextcart"), evidence.ndcg.get("nextcart")
    if before and now:
        has_fallen = now.high < before.low and now.value < before.value * (1 - run.settings.gate.max_accuracy_drop)
        detail = f"nDCG@10 is {now.value:.4f}, against {before.value:.4f} on {reference.manifest.run_date}"
        yield Check(name="accuracy", passed=not has_fallen, detail=detail)


def _rules_present(run: Run, reference: Run) -> Iterator[Check]:
    for table in RULE_TABLES:
        if table.name in reference.manifest.inputs.tables and table.name not in run.manifest.inputs.tables:
            yield Check(name="rules", passed=False, detail=f"The table {table.name} was there, and now is not")


def _advanced_on(run: Run, reference: Run | None) -> date | None:
    today, last = run.manifest.run_date, run.profile.last_date
    if not reference or not last or not reference.profile.last_date:
        return None
    before = reference.verdict.advanced_on
    if before and reference.verdict.objections:  # someone forced it through, so its delay is the new normal
        before = reference.manifest.run_date
    if last <= reference.profile.last_date:
        return before
    if (today - last).days > ARCHIVE_DAYS:
        return None
    return min(today, last + (before - reference.profile.last_date)) if before else today


def usual_gap(daily_orders: Array) -> int:
    """The longest stretch of days without an order that has come twice.

    >>> usual_gap(np.array([5, 0, 5, 0, 0, 0, 5, 0, 0, 5]))
    2
    """
    gaps = np.sort(np.diff(np.flatnonzero(daily_orders)) - 1)
    return int(gaps[-2]) if len(gaps) > 1 else 0


def _not_stalled(run: Run, advanced_on: date, daily_orders: Array) -> Check:
    stated, idle = run.settings.gate.stall_days, (run.manifest.run_date - advanced_on).days
    limit = usual_gap(daily_orders) if stated == "auto" else stated
    detail = f"The newest order is from {run.profile.last_date}"
    if idle:
        detail += f", and the feed has stood still for {idle} day(s), where {limit} would be usual"
    return Check(name="stall", passed=idle <= limit, detail=detail)


def _last_day(run: Run, daily_orders: Array) -> Iterator[Check]:
    earlier = daily_orders[::-1][7::7][:WEEKS_COMPARED]
    if len(earlier) >= MIN_WEEKS and (usual := np.median(earlier)) >= MIN_DAILY_ORDERS:
        day, orders = run.profile.last_date, int(daily_orders[-1])
        detail = f"The last day, {day}, has {orders:,} orders, where a {day:%A} usually has {usual:,.0f}"
        yield Check(name="last day", passed=orders >= usual * run.settings.gate.min_last_day, detail=detail)
