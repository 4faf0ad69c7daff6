import shutil
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.catalogue import label_task, offered_tasks
from engine.cohort.outputs import SUBTYPES
from engine.cohort.rows import defined_cohort, label_cohort
from engine.cohort.splits import assign_splits
from engine.config import load_settings
from engine.errors import DataError
from tests.engine.timelines import DAY, SECOND, random_stays


def cohort(timeline, task, **options):
    return defined_cohort(timeline, offered_tasks(load_settings(**options))[task], np.full(len(timeline), "train"))


def test_data_end_takes_away_the_labels_of_unfinished_windows(tmp_path):
    end = datetime(2021, 3, 1)
    rows = cohort(random_stays(tmp_path, 0, 2020, data_end=end)[0], "readmission").rows
    assert rows["prediction_time"].max() <= end
    assert (rows["label"].isna() == (rows["prediction_time"] + 30 * DAY > end)).all()
    assert rows["label"].isna().any()


@pytest.mark.parametrize("day", ["2023-03-17", "20230317", date(2023, 3, 17)])
def test_a_data_end_without_a_time_includes_that_day(day):
    assert load_settings(data_end=day).data_end == datetime(2023, 3, 17, 23, 59, 59)


def test_a_mistyped_year_on_an_event_does_not_extend_follow_up(tmp_path):
    data = shutil.copytree(Path(__file__).parents[3] / "docs" / "clinic-template", tmp_path / "data")
    end, labs = api.inspect(data)["follow_up_end"], (data / "labs.csv").read_text().splitlines()
    (data / "labs.csv").write_text("\n".join([*labs, labs[2].replace("2023-", "2032-")]))
    counts = api.inspect(data)
    assert any("after discharge" in finding["issue"] for finding in counts["findings"])
    assert counts["follow_up_end"] == end < "2025"


def test_subtypes_are_the_same_in_both_icd_versions_and_unspecified_yields_to_them(tmp_path):
    timeline, _, events = random_stays(tmp_path, 3)
    subtypes, names = cohort(timeline, "heart-failure-subtypes"), {1: "42823", 2: "4280", 4: "4280", 5: "42832"}
    assert len(SUBTYPES) == 15
    for stay, labels in zip(subtypes.rows["stay"], subtypes.labels.toarray(), strict=True):
        expected = set()
        for later in timeline.following(365)[[stay]].indices:
            coded = {names[e["code_id"]] for e in events if e["stay"] == later and e["code_id"] in names}
            expected |= coded - {"4280"} or coded
        assert set(np.array(subtypes.outputs)[labels > 0]) == expected
    assert subtypes.labels.sum() > 10


def test_the_paper_protocol_drops_last_stays_and_keeps_only_the_last_transition(tmp_path):
    timeline, _, _ = random_stays(tmp_path, 1)
    for task, allowed in ("readmission", timeline.remaining > 0), ("next-diagnoses", timeline.remaining == 1):
        rows = cohort(timeline, task, protocol="paper").rows
        chosen = rows["stay"][rows["in_population"]]
        assert len(chosen) and allowed[chosen].all()


def test_a_label_row_is_tied_to_the_latest_stay_begun_by_its_time(tmp_path):
    timeline, stays, _ = random_stays(tmp_path, 0)
    second = int(np.flatnonzero(timeline.remaining > 0)[0]) + 1
    patient, begun = stays[second]["subject_id"], stays[second]["admit_time"]
    labels = pd.DataFrame(
        {
            "subject_id": [patient, patient, patient, "nobody"],
            "prediction_time": np.array([begun, begun - SECOND, datetime(2000, 1, 1), begun], "datetime64[us]"),
            "label": [1.0, 0.0, 1.0, 1.0],
        }
    )
    tied = label_cohort(timeline, label_task("mine"), np.full(len(timeline), "train"), labels)
    assert tied.rows[["stay", "label"]].to_numpy().tolist() == [[second - 1, 0], [second, 1]]
    assert [step.rows for step in tied.flow] == [4, 4, 3, 2, 2]
    twice = label_cohort(timeline, label_task("mine"), np.full(len(timeline), "train"), pd.concat([labels, labels]))
    assert twice.rows.equals(tied.rows)
    with pytest.raises(DataError, match="both true and false"):
        label_cohort(
            timeline, label_task("mine"), np.full(len(timeline), "train"), pd.concat([labels, labels.assign(label=0.0)])
        )


def test_an_empty_cohort_names_the_rule_that_emptied_it(tmp_path):
    timeline, _, _ = random_stays(tmp_path, 0)
    with pytest.raises(DataError, match=r"first stay with heart failure.*--population all"):
        cohort(timeline, "readmission", heart_failure_icd9=["999"], heart_failure_icd10=[]).require_training_rows()


def test_a_patients_split_depends_on_their_id_and_the_seed_alone():
    stays = pd.DataFrame({"subject_id": np.arange(20_000).repeat(2).astype(str)})
    splits = assign_splits(stays, load_settings(), "", None)
    shares = pd.Series(splits).value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({"train": 0.85, "test": 0.15}, abs=0.01)
    assert (splits[::2] == splits[1::2]).all()
    assert (assign_splits(stays[500:600], load_settings(), "", None) == splits[500:600]).all()
    assert (assign_splits(stays, load_settings(seed=1), "", None) != splits).mean() > 0.2


def test_a_sources_own_split_is_honoured_on_request():
    given = np.tile(["train", "tuning", "held_out"], 100)
    stays = pd.DataFrame({"subject_id": np.arange(300).astype(str), "source_split": given})
    splits = assign_splits(stays, load_settings(source_splits=True), "", None)
    expected = {("train", "train"), ("train", "calibration"), ("tuning", "tuning"), ("held_out", "test")}
    assert set(zip(given, splits, strict=True)) == expected


@pytest.mark.parametrize(
    ("demo", "population", "totals", "tasks"),
    [
        ("mimic3-demo", "all", [100, 129, 40, 42], [(118, 31), (89, 11), (89, 6)]),
        ("mimic3-demo", "heart-failure", [100, 129, 40, 42], [(40, 9), (31, 4), (89, 6)]),
        ("mimic4-demo", "all", [100, 275, 15, 61], [(245, 14), (257, 50), (257, 46)]),
        ("mimic4-demo", "heart-failure", [100, 275, 15, 61], [(81, 6), (85, 22), (257, 46)]),
    ],
)
def test_the_demos_have_their_known_counts(real_data, demo, population, totals, tasks):
    counts = api.inspect(real_data / demo, population=population)
    assert [counts[name] for name in ("patients", "visits", "deaths", "heart_failure_visits")] == totals
    found = [counts["tasks"][name] for name in ("mortality", "readmission", "heart-failure")]
    assert [(task["rows"], task["positives"]) for task in found] == tasks
