from datetime import datetime
from statistics import fmean, pstdev

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.cohort.catalogue import label_task
from engine.config import load_settings
from engine.graph import edges as cutting
from engine.graph.build import event_scope
from engine.graph.courses import SUMMARIES, WINDOW_HOURS, WINDOWS, joined, scaled, summarise
from engine.graph.edges import edges_of, read_edges
from engine.schema import CODES, EVENTS, Records
from tests.engine.timelines import HOUR

START = datetime(2150, 1, 1)
ITEMS = pd.DataFrame(
    [("lab", "item", "1", "", "Creatinine"), ("medication", "drug", "a", "", "A"), ("vital", "item", "2", "", "Pulse")],
    columns=CODES.names,
)


def scope(**options):
    return event_scope(ITEMS, label_task("any"), load_settings(**options))


def event(code, taken, known, value=None, text=None, stay=0):
    times = {"taken_time": START + taken * HOUR, "known_time": START + known * HOUR}
    return {"stay": stay, "code_id": code, "value": value, "text": text, "abnormal": False, "bound": 0} | times


def table(events):
    order = [(name, "ascending") for name in ("stay", "code_id", "known_time", "value")]
    return pa.Table.from_pylist(events, EVENTS).sort_by(order)


def at(*hours):
    return np.array([START + each * HOUR for each in hours], "datetime64[us]")


def expected_course(results):
    """From (hours before the cut, value) in the order taken."""
    values, windows = [value for _, value in results], {}
    for hours, value in results:
        windows.setdefault(sum(hours <= limit for limit in WINDOW_HOURS), []).append(value)
    recent = [fmean([value for hours, value in results if hours <= limit] or values[-1:]) for limit in (12, 24)]
    levels = [values[0], values[-1], min(values), max(values), fmean(values), *recent]
    rest = [values[-1] - values[0], pstdev(values), len(values), results[0][0], results[-1][0]]
    return levels + rest, {window: fmean(own) for window, own in windows.items()}


@pytest.mark.parametrize("seed", range(4))
def test_a_course_has_the_results_known_by_the_cut_in_the_order_taken(tmp_path, monkeypatch, seed):
    rng, events = np.random.default_rng(seed), []
    for stay, code, taken, delay, value in rng.integers([0, 0, -2, 0, 0], [6, 3, 60, 4, 9], (300, 5)).tolist():
        result = {"value": float(value)} if value else {"text": "Lysed"}
        events.append(event(code, 3 * taken, 3 * taken + delay**3, stay=stay, **(result if code != 1 else {})))
    pq.write_table(table(events), tmp_path / "events.parquet", row_group_size=20)
    records = Records(pd.DataFrame(index=range(7)), ITEMS, tmp_path / "events.parquet", None)
    stays, cuts = np.repeat([0, 1, 3, 5, 6], 5), np.tile([-9, 0, 24, 48, 180], 5)
    monkeypatch.setattr(cutting, "_BLOCK", 120)
    edges = read_edges(records, stays, at(*cuts.tolist()), scope())

    ordered, wanted = sorted(table(events).to_pylist(), key=lambda each: each["taken_time"]), []
    for stay, cut in zip(stays, at(*cuts.tolist()).tolist(), strict=True):
        for code in range(3):
            own = [e for e in ordered if (e["stay"], e["code_id"]) == (stay, code) and e["known_time"] <= cut]
            results = [((cut - e["taken_time"]) / HOUR, e["value"]) for e in own if e["value"]]
            wanted += [(code, own[-1]["value"] or 0, results)] if own else []
    found = edges.table.fillna({"value": 0})[["code_id", "value", "has_course"]].to_numpy().tolist()
    assert found == [[code, value, bool(results)] for code, value, results in wanted]
    assert set(edges.table["text"].dropna()) == {"lysed"}
    courses = joined(part for part, _ in edges.courses)
    for row, results in enumerate(results for _, _, results in wanted if results):
        summaries, windows = expected_course(results)
        steps = courses.steps(np.array([row]))
        assert courses.summaries[row].tolist() == pytest.approx(summaries)
        assert dict(zip(courses.window[steps], courses.level[steps], strict=True)) == pytest.approx(windows)


@pytest.mark.parametrize("options", [{"measurements": "latest-labs"}, {"protocol": "paper"}])
def test_without_courses_a_lab_is_its_last_report_and_there_are_no_vital_signs(options):
    events = table([event(0, 5, 6, 1.0), event(0, 1, 9, 8.0, ">8") | {"abnormal": True}, event(2, 1, 1, 80.0)])
    now, then = (edges_of(events, np.array([0]), at(24), each).table for each in (scope(), scope(**options)))
    assert now["value"].tolist() == [1, 80] and now["has_course"].all()
    assert then["text"].tolist() == [">8"] and then["value"].isna().all() and not then["has_course"].any()


def test_a_course_does_not_grow_with_its_results():
    hours = np.linspace(2000, 0, 100_000)
    courses = summarise(np.zeros(len(hours)), hours, hours)
    assert courses.window.tolist() == list(range(WINDOWS)) and courses.summaries.shape == (1, len(SUMMARIES))


def test_scaled_courses_ignore_the_unit_and_tame_a_wild_result():
    values = np.array([1.0, 2.0, 3e38])
    courses = summarise(np.repeat([0, 1, 2], 3), np.tile([30, 20, 1], 3), np.concatenate([values, values / 88, values]))
    typical = np.array([0.5, 1, 2, 4, 8])
    ranks = np.linspace(-1, 1, len(typical))
    scales = {7: np.stack([typical, ranks]), 3: np.stack([typical / 88, ranks])}
    ranked = scaled(courses, np.array([7, 3, 5]), scales)
    assert ranked.level.tolist() == pytest.approx([-0.5, 0, 1] * 2 + [0] * 3, abs=1e-3)
    np.testing.assert_allclose(ranked.summaries[0], ranked.summaries[1], atol=1e-3)
    assert ranked.summaries[0, SUMMARIES.index("change")] == 1.5 and np.abs(ranked.summaries).max() <= 2
