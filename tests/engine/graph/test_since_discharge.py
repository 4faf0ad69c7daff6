"""Mornings at home, from random exports: their rows and labels a row at a time, and the time rule for their inputs."""

from datetime import datetime
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from engine.cohort.catalogue import chosen_tasks
from engine.cohort.rows import defined_cohort
from engine.cohort.timeline import Timeline
from engine.config import load_settings
from engine.graph.build import event_scope, plan_snapshots
from engine.graph.courses import SUMMARIES, joined
from engine.graph.edges import read_edges
from engine.graph.since_discharge import with_home_records
from tests.engine.sources.hospital import read, save, table
from tests.engine.timelines import DAY, HOUR, SECOND

START, END, MONTH = datetime(2021, 1, 1, 6), datetime(2021, 7, 1, 6), 30 * DAY
AFTER_A_MORNING = [0 * HOUR, SECOND, -SECOND, 5 * HOUR, 14 * HOUR]
HOME, TRANSFER = "Home", "Acute hospital"
CLINIC = (files("engine.sources.mapping") / "shipped" / "clinic.toml").read_text()
CODES_ARRIVE_LATE = CLINIC.replace("[diagnoses]", '[diagnoses]\nknown = { column = "time" }')


def random_export(seed):
    """Stays, returns and deaths that fall on a morning, a second from it, or at the edge of its window."""
    rng, rows = np.random.default_rng(seed), {name: [] for name in TIMES}

    def later(time, days):
        return time.replace(hour=6, minute=0, second=0) + int(rng.choice(days)) * DAY + rng.choice(AFTER_A_MORNING)

    for patient in (f"p{number:02}" for number in range(40)):
        admitted, who = later(START, range(90)), {"patient_id": patient}
        for is_last in [False] * rng.integers(3) + [True]:
            left, stay = later(admitted, [2, 5]), who | {"stay_id": len(rows["stays"])}
            planned, next_time = rng.random() < 0.3, later(left, [2, 9, 30, 31, 45, 60, 61])
            facts = {"admit_time": admitted, "discharge_time": left, "died": 0, "age": 70}
            facts |= {"destination": rng.choice([HOME] * 7 + [TRANSFER])}
            rows["stays"].append(stay | facts | {"admission_type": "elective" if planned else "emergency"})
            rows["diagnoses"].append(stay | {"icd_code": "I509", "icd_version": 10, "time": later(left, [1, 4])})
            result = {"test": "Creatinine", "unit": "mg/dL"}
            for delay in HOUR, 3 * DAY:
                times = {"time": left - 2 * HOUR, "result_time": left - 2 * HOUR + delay}
                rows["labs"].append(stay | result | times | {"value": rng.integers(1, 5)})
            if not planned and rng.random() < 0.6:
                arrived = admitted - rng.choice([3, 9, 20]) * HOUR
                rows["encounters"].append(who | {"time": arrived, "setting": "emergency"})
                times = {"time": arrived + HOUR, "result_time": arrived + 2 * HOUR}
                rows["labs"].append(who | result | times | {"value": 9})
            for day in range((next_time.date() - left.date()).days):
                noon = left.replace(hour=12, minute=0, second=0) + day * DAY
                if rng.random() < 0.4 and left < noon:
                    rows["vitals"].append(who | {"time": noon, "test": "Weight", "value": rng.integers(70, 90)})
                if rng.random() < 0.1 and left < noon:
                    times = {"time": noon, "result_time": noon + rng.choice([1, 30]) * HOUR}
                    rows["labs"].append(who | result | times | {"value": rng.integers(1, 5)})
                    rows["medications"].append(who | {"time": noon, "drug": "Furosemide"})
                    rows["encounters"].append(who | {"time": noon, "setting": "clinic"})
                if rng.random() < 0.03 and left < noon < next_time - 3 * DAY:
                    rows["encounters"].append(who | {"time": noon + rng.choice([0, 9]) * HOUR, "setting": "emergency"})
            if is_last and rng.random() < 0.5:
                rows["deaths"].append(who | {"death_time": next_time})
            admitted = next_time
    return as_it_stood({name: pd.DataFrame(records) for name, records in rows.items()}, END)


TIMES = {"stays": "admit_time", "deaths": "death_time", "labs": "result_time"}
TIMES |= dict.fromkeys(["diagnoses", "vitals", "medications", "encounters"], "time")


def as_it_stood(tables, now):
    then = {name: rows[rows[TIMES[name]] <= now].copy() for name, rows in tables.items()}
    then["stays"].loc[~(then["stays"]["discharge_time"] <= now), ["discharge_time", "destination"]] = pd.NaT, None
    return then


def mornings_at_home(tables, folder, now=END):
    """Each morning's label by patient and time, and everything that each one reads."""
    settings = load_settings(task="home-round", population="all", data_end=now)
    (task,) = chosen_tasks(settings)
    save(tables, folder)
    (folder / "mapping.toml").write_text(CODES_ARRIVE_LATE)
    timeline = with_home_records(Timeline.of(read(folder).records, settings), [task], True)
    records, rows = timeline.records, defined_cohort(timeline, task, np.full(len(timeline), "train")).rows
    plan = plan_snapshots(timeline, task, rows["stay"].to_numpy(), rows["prediction_time"].to_numpy(), 3)
    scope = event_scope(records.codes, task, settings).at_home(records.codes, timeline.discharged)
    edges = read_edges(records, plan.stay, plan.cut, scope)
    courses = joined(part for part, _ in edges.courses).summaries
    entries = edges.table[["value"]].join(records.codes[["system", "name"]].iloc[edges.table["code_id"]].reset_index())
    entries = entries.join(pd.DataFrame(courses, entries.index[edges.table["has_course"]], SUMMARIES))
    entries["snapshot"] = np.repeat(np.arange(len(plan.stay)), edges.degrees)
    rows, keys = rows.join(records.stays["subject_id"], on="stay"), ["subject_id", "prediction_time"]
    row, step = np.nonzero(plan.sequences >= 0)
    seen = rows[keys].iloc[row].assign(step=step, snapshot=plan.sequences[row, step]).merge(entries)
    seen = seen.drop(columns=["snapshot", "index"]).sort_values([*keys, "step", "system", "name"])
    return rows.set_index(keys)["label"], seen.set_index(keys)


def oracle(tables):
    for patient, stays in tables["stays"].groupby("patient_id"):
        deaths = list(tables["deaths"].query("patient_id == @patient")["death_time"])
        arrivals = tables["encounters"].query("patient_id == @patient and setting == 'emergency'")["time"]
        events = [*deaths, *stays["admit_time"][stays["admission_type"] == "emergency"]]
        for left in stays["discharge_time"][stays["destination"] == HOME]:
            back = stays["admit_time"][stays["admit_time"] > left]
            for morning in (left.normalize() + day * DAY + 6 * HOUR for day in range(1, 31)):
                in_emergency = any(
                    arrived <= morning and (morning < arrived + 12 * HOUR or any(back <= arrived + DAY))
                    for arrived in arrivals[arrivals > left]
                )
                if morning <= END and not in_emergency and all(morning < end for end in [*deaths, *back]):
                    happened = any(morning < event <= morning + MONTH for event in events)
                    yield (patient, morning), float(happened) if morning + MONTH <= END else np.nan


@pytest.fixture(scope="module", params=[0, 1])
def whole(request, tmp_path_factory):
    tables = random_export(request.param)
    return tables, *mornings_at_home(tables, tmp_path_factory.mktemp("whole"))


def test_rows_and_labels_agree_with_a_row_by_row_reading(whole):
    tables, labels, _ = whole
    pd.testing.assert_series_equal(labels, pd.Series(dict(oracle(tables))), check_names=False, check_dtype=False)
    assert labels.nunique(dropna=False) == 3


def test_a_morning_reads_what_an_export_of_that_morning_would_give(whole, tmp_path):
    """The mornings just before a return are the ones whose records the reader files with the next stay."""
    tables, labels, seen = whole
    last = labels.index.to_frame(index=False).groupby("subject_id")["prediction_time"].diff(-1) != -DAY
    eves = labels.index[last & (labels == 1).to_numpy()].get_level_values("prediction_time")
    for now in eves.value_counts().index[:5]:
        _, live = mornings_at_home(as_it_stood(tables, now), tmp_path / f"{now:%F}", now)
        then = seen.query("prediction_time <= @now")
        pd.testing.assert_frame_equal(then, live.loc[then.index.unique()])
    names = "Weight", "Creatinine", "Furosemide", "Clinic visit", "Emergency visit"
    assert {f"{name} (since discharge)" for name in names} <= set(seen["name"])
    assert 9 not in seen["value"][seen["name"].str.startswith("Creatinine (since")].to_numpy()


RETURNS = {
    "timed, through an emergency visit": ("03-10 09:00", {"encounters": "time,setting\n03-10 01:00,emergency"}),
    "dated, through an emergency visit": ("03-10", {"encounters": "time,setting\n03-09,emergency"}),
    "with bloods under the stay's id": ("03-10 09:00", {"labs": "stay_id,time,test,value\n2,03-09 18:00,Sodium,130"}),
    "with bloods in the night": ("03-10 09:00", {"labs": "time,test,value\n03-10 02:00,Sodium,130"}),
    "dated, with a drug in the night": ("03-10", {"medications": "time,drug\n03-10 03:00,Furosemide"}),
}


@pytest.mark.parametrize("manner", RETURNS)
def test_a_patient_who_has_already_come_in_is_not_at_home(tmp_path, manner):
    admitted, records = RETURNS[manner]
    hour = " 10:00" * (" " in admitted)
    stays = f"stay_id,admit_time,discharge_time\n1,03-01{hour},03-05{hour}\n2,{admitted},03-12{hour}"
    tables = {name: table(text.replace("03-", "2021-03-")) for name, text in (records | {"stays": stays}).items()}
    tables = {name: rows.assign(patient_id="p") for name, rows in tables.items()}
    tables["stays"] = tables["stays"].assign(died=0, admission_type="emergency")
    labels, _ = mornings_at_home(tables, tmp_path)
    assert [time.day for time in labels["p"].index[:5]] == [6, 7, 8, 9, 13]
