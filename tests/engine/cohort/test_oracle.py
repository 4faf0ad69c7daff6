"""Every time with every outcome, against a reading of docs/reference/tasks.md that goes a row at a time."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from engine.cohort.catalogue import offered_tasks
from engine.cohort.follow_up import follow_up
from engine.cohort.rows import defined_cohort, membership_settled, not_yet_coded
from engine.config import load_settings
from engine.schema import STAYS
from tests.engine.timelines import CODE_ROWS, DAY, HEART_FAILURE, HOUR, SECOND, random_stays

DIABETES = {"icd9": ["250"]}
OUTCOMES = ["death", "death-in-hospital", "readmission", "unplanned-readmission", "heart-failure", DIABETES]
SPANS = {"admission": 0 * HOUR, "admission + 24h": DAY, "admission + 1.5 days": 36 * HOUR}
NEVER = datetime(9000, 1, 1)


def definitions():
    several = [*combinations(OUTCOMES, 1), *combinations(OUTCOMES, 2), OUTCOMES]
    for turn, at in enumerate(["discharge", "daily", *SPANS]):
        for number, outcome in enumerate(several, turn):
            population = ["all", "heart-failure", DIABETES][number % 3]
            yield {"at": at, "outcome": list(outcome), "days": [30, 365][number % 2], "population": population}
        yield {"at": at, "outcome": ["heart-failure"], "next_stay": True, "population": "all"}
        if at != "discharge":
            yield {"at": at, "outcome": ["death-in-hospital"], "population": "heart-failure"}


def eventful(folder, seed, year, data_end):
    """Random stays, given hand-overs, deaths at home, limits to their follow-up, and admissions of every type."""
    timeline, stays, events = random_stays(folder, seed, year, data_end=data_end)
    rng, last_time = np.random.default_rng(seed), datetime.fromisoformat(timeline.records.provenance.follow_up_end)
    for patient in sorted({stay["subject_id"] for stay in stays}):
        own = [stay for stay in stays if stay["subject_id"] == patient]
        out, death = own[-1]["discharge_time"], own[-1]["death_time"]
        if out and not death and rng.random() < 0.6:
            death = out + rng.choice([HOUR, 30 * DAY, 30 * DAY + SECOND, 365 * DAY, 400 * DAY])
        until = (out or own[-1]["admit_time"]) + rng.choice([90, 365]) * DAY if year > 2100 else last_time - 200 * DAY
        for before, stay in zip([None, *own], own, strict=False):
            stay["continues"] = bool(before) and stay["admit_time"] - before["discharge_time"] == HOUR
            stay["discharge_missing"] = stay is not own[-1] and rng.random() < 0.1
            stay |= {"patient_death": death, "deaths_known_until": until, "unplanned": rng.choice([True, False, None])}
    for number, stay in enumerate(stays):
        stay["codes"] = {
            e["code_id"] for e in events if e["stay"] == number and CODE_ROWS[e["code_id"]][0] == "diagnosis"
        }
        stay["last_event"] = max([stay["admit_time"], *(e["known_time"] for e in events if e["stay"] == number)])
    table = pa.Table.from_pylist(stays, STAYS).to_pandas().astype({"unplanned": "boolean"})
    end = data_end or (last_time if year < 2100 else NEVER)
    return replace(timeline, records=replace(timeline.records, stays=table)), stays, end


def over(stay):
    return stay["death_time"] or stay["discharge_time"] or NEVER + DAY


def times(at, stay, end):
    if stay["discharge_missing"] and at not in SPANS:
        return []
    if at == "discharge":
        return [over(stay)] if over(stay) <= end and not stay["died"] else []
    if at in SPANS:
        candidates = [stay["admit_time"] + SPANS[at]]
    else:
        last = min(over(stay), stay["last_event"] if over(stay) > end == NEVER else end)
        six = stay["admit_time"].replace(hour=6, minute=0, second=0)
        candidates = [six + day * DAY for day in range((last - six).days + 1)]
    return [time for time in candidates if stay["admit_time"] <= time < over(stay) and time <= end]


def has(stay, condition):
    return bool(stay["codes"] & (HEART_FAILURE if condition == "heart-failure" else {3}))


def label(task, stay, own, end, shifted):
    wholes = []
    for part in own:
        wholes = [*wholes[:-1], [*wholes[-1], part]] if part["continues"] else [*wholes, [part]]
    place = next(number for number, whole in enumerate(wholes) if any(part is stay for part in whole))
    final, outcome, span = wholes[place][-1], task["outcome"], timedelta(task.get("days", 0))
    if final["discharge_missing"] or (task["at"] == "discharge" and final is not stay):
        return None
    close, later = over(final) + span, wholes[place + 1 :]
    returns = later[:1] if "next_stay" in task else [w for w in later if span and w[0]["admit_time"] <= close]
    if not returns if "next_stay" in task else close > end:
        return None
    since = (over(own[-1]) if over(own[-1]) < NEVER else own[-1]["admit_time"]) if shifted else over(final)
    if "death" in outcome and since + span > stay["deaths_known_until"]:
        return None

    parts, conditions = [part for whole in returns for part in whole], [c for c in OUTCOMES[4:] if c in outcome]
    if conditions and any((part["discharge_time"] or NEVER + DAY) > end for part in parts):
        return None
    happened = {
        "death": (stay["patient_death"] or NEVER) <= close,
        "death-in-hospital": own[-1]["died"] and over(own[-1]) <= close,
        "readmission": bool(returns),
        "unplanned-readmission": any(whole[0]["unplanned"] for whole in returns),
    }
    if any(happened[name] for name in happened if name in outcome) or any(has(p, c) for p in parts for c in conditions):
        return True
    uncoded = conditions and not all(part["codes"] for part in parts)
    untyped = "unplanned-readmission" in outcome and any(whole[0]["unplanned"] is None for whole in returns)
    return None if uncoded or untyped else False


def oracle(task, stays, end, shifted):
    for number, stay in enumerate(stays):
        own = [other for other in stays if other["subject_id"] == stay["subject_id"]]
        so_far = [other for other in own if other["admit_time"] <= stay["admit_time"]]
        inside = stay["age"] >= 16 and (task["population"] == "all" or any(has(s, task["population"]) for s in so_far))
        outcome = label(task, stay, own, end, shifted)
        yield from ((number, time, outcome, inside) for time in times(task["at"], stay, end))


@pytest.fixture(scope="module")
def tasks():
    declared = {f"task-{number}": definition for number, definition in enumerate(definitions())}
    offered = offered_tasks(load_settings(define=declared))
    return [(definition, offered[name]) for name, definition in declared.items()]


@pytest.mark.parametrize(
    ("seed", "year", "data_end"), [(0, 2150, None), (1, 2020, None), (2, 2020, "2021-09-01 06:00")]
)
def test_rows_and_labels_agree_with_a_row_by_row_reading(tmp_path, tasks, seed, year, data_end):
    timeline, stays, end = eventful(tmp_path, seed, year, data_end and datetime.fromisoformat(data_end))
    seen = set()
    for definition, task in tasks:
        cohort = defined_cohort(timeline, task, np.full(len(timeline), "train"))
        rows, labels = cohort.rows, [None if np.isnan(one) else bool(one) for one in cohort.rows["label"]]
        found = zip(
            rows["stay"], rows["prediction_time"].to_numpy().tolist(), labels, rows["in_population"], strict=True
        )
        assert list(found) == list(oracle(definition, stays, end, year > 2100)), definition
        assert cohort.flow[-1].rows == len(cohort.rows_in("train"))
        seen |= set(labels)
    assert seen == {True, False, None} and timeline.continues.any()


def test_the_follow_up_of_a_row_tells_what_its_label_says_and_speaks_where_there_is_none(tmp_path, tasks):
    timeline, _, _ = eventful(tmp_path, 2, 2020, datetime(2021, 9, 1))
    told = set()
    for _, task in tasks[::7]:
        rows = defined_cohort(timeline, task, np.full(len(timeline), "train")).rows.drop_duplicates("stay")
        for stay, time, known in zip(rows["stay"], rows["prediction_time"].to_numpy(), rows["label"], strict=True):
            blind = follow_up(timeline, task, stay, time, np.nan)
            assert blind.text and (np.isnan(known) or bool(blind.happened) == bool(known)), (task, blind)
            if np.isnan(known):
                told.add((blind.happened, " ".join(blind.text.split()[:2])))
    assert told >= {(True, "Readmitted on"), (None, "Still open:"), (None, "Still in"), (None, "Handed over")}


def test_a_round_at_one_moment_has_everyone_in_hospital_then(tmp_path):
    timeline, stays, _ = eventful(tmp_path, 1, 2020, None)
    task, splits = offered_tasks(load_settings())["ward-round"], np.full(len(timeline), "train")
    for moment in (stays[9]["admit_time"], over(stays[9]), over(stays[30]) - SECOND):
        rows = defined_cohort(timeline, task, splits, moment=np.datetime64(moment)).rows
        rows = rows[rows["prediction_time"] >= pd.Timestamp(moment).normalize()]
        present = [n for n, stay in enumerate(stays) if stay["admit_time"] <= moment < over(stay)]
        assert list(rows["stay"]) == [n for n in present if not stays[n]["discharge_missing"]]
        assert (rows["prediction_time"] == moment).all()


def test_what_was_known_about_a_rows_own_stay(tmp_path):
    timeline, stays, _ = eventful(tmp_path, 0, 2150, None)
    tasks, splits = offered_tasks(load_settings()), np.full(len(timeline), "train")
    failing = pd.Series([has(stay, "heart-failure") for stay in stays])
    known = [failing[:n][timeline.patient[:n] == timeline.patient[n]].any() for n in range(len(stays))]
    assert list(timeline.heart_failure_at_admission) == known
    early, late = (defined_cohort(timeline, tasks[name], splits).rows for name in ("mortality", "readmission"))
    settled = [known[stay] or stays[stay]["age"] < 16 for stay in early["stay"]]
    assert list(membership_settled(timeline, tasks["mortality"], early)) == settled
    assert membership_settled(timeline, tasks["readmission"], late).all()
    assert list(not_yet_coded(timeline, late)) == [not stays[stay]["codes"] for stay in late["stay"]]
    assert not not_yet_coded(timeline, early).any()
