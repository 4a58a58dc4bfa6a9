from collections import Counter
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from nextcart.manifest import Estimate
from nextcart.publishing.audit import audit_lists
from nextcart.publishing.gate import Evidence, judge
from nextcart.runs import Run
from shops import catalog_of

GOOD = Evidence(Counter(), {"nextcart": Estimate(value=0.4, low=0.39, high=0.41)}, None, 500, np.full(70, 100))
CLOSED_ON_SUNDAYS = np.tile([0, *[100] * 6], 10)


@pytest.fixture
def judged(small):
    """A night on `day` whose newest order is from `last`, judged against an earlier one."""

    def night(day, last, after=None, evidence=GOOD, **profile):
        run = Run(small.output, small.manifest.model_copy(deep=True))
        run.manifest.run_date = date(2024, 12, day)
        run.manifest.profile = run.profile.model_copy(update=profile | {"last_date": date(2024, 12, last)})
        run.manifest.verdict = judge(run, after, evidence)
        return run

    return night


def failed(run):
    return [check.name for check in run.verdict.checks if not check.passed]


def test_a_static_data_set_is_never_stalled_or_short(judged):
    run, short = None, replace(GOOD, daily_orders=np.append(np.full(69, 100), 2))
    for day in (2, 3, 20):
        run = judged(day, 1, run, short)
        assert failed(run) == []


@pytest.mark.parametrize(("daily", "failures"), [(GOOD.daily_orders, [1, 1]), (CLOSED_ON_SUNDAYS, [0, 1])])
def test_an_advancing_feed_may_stand_still_only_for_the_shops_usual_gap(judged, daily, failures):
    evidence = replace(GOOD, daily_orders=daily)
    advancing = judged(3, 2, judged(2, 1), evidence)
    assert failed(advancing) == failed(judged(3, 2, advancing, evidence)) == []
    assert [failed(judged(day, 2, advancing, evidence)).count("stall") for day in (4, 5)] == failures


def test_a_feed_that_moved_on_a_little_and_then_stopped_is_stalled_but_a_steady_delay_is_not(judged):
    three_days_late = judged(5, 2, judged(4, 1))
    assert failed(judged(6, 3, three_days_late)) == []
    assert failed(judged(20, 3, three_days_late)) == ["stall"]


def test_a_last_day_is_measured_against_the_same_weekday(judged):
    quiet_sundays = np.tile([*[500] * 6, 40], 10)
    assert failed(judged(3, 2, judged(2, 1), replace(GOOD, daily_orders=quiet_sundays))) == []
    cut_short = np.append(np.full(69, 500), 40)
    assert failed(judged(3, 2, judged(2, 1), replace(GOOD, daily_orders=cut_short))) == ["last day"]


def test_a_sharp_fall_in_volume_or_accuracy_is_refused_and_noise_is_not(judged):
    before = judged(2, 1, lines=1000)
    assert [failed(judged(3, 1, before, lines=lines)) for lines in (850, 700)] == [[], ["volume"]]
    for margin, expected in {0.01: ["accuracy"], 0.2: []}.items():
        fallen = replace(GOOD, ndcg={"nextcart": Estimate(value=0.25, low=0.25 - margin, high=0.25 + margin)})
        assert failed(judged(3, 1, before, fallen, lines=1000)) == expected


@pytest.mark.parametrize(("high", "expected"), [(0.01, []), (-0.001, ["baseline"])])
def test_only_a_measurable_loss_to_top_frequency_is_refused(judged, high, expected):
    assert failed(judged(2, 1, None, replace(GOOD, lead=Estimate(value=-0.01, low=-0.03, high=high)))) == expected


def test_a_table_of_rules_that_goes_missing_is_refused(judged):
    before = judged(2, 1)
    before.manifest.inputs.tables["opt_out"] = []
    assert failed(judged(3, 1, before)) == ["rules"]


def test_the_audit_finds_each_fault_and_the_gate_refuses_any(judged):
    columns = {
        "user_id": ["a", "a", "a", "b"],
        "rank": [1, 2, 4, 1],
        "product_id": ["P000", "P000", "P001", "P002"],
        "score": [0.5, float("nan"), 0.1, 0.1],
    }
    is_owed, allowed = np.array([True, True, True, False]), np.array([True, True, False])
    faults = +audit_lists(pa.table(columns), pa.array(list("abcd")), is_owed, catalog_of(3), allowed)
    assert faults == {
        "users without a list": 1,
        "scores that are not a chance": 1,
        "duplicate rows": 1,
        "rows out of rank": 1,
        "rows with a forbidden product": 1,
    }
    assert failed(judged(2, 1, None, replace(GOOD, audit=faults))) == ["tables"]
