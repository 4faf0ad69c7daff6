"""Tasks as a user declares them: the mistakes, the wording, and a study that keeps them."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.catalogue import chosen_tasks, offered_tasks
from engine.cohort.outcomes import stay_outputs
from engine.cohort.outputs import SUBTYPES, in_condition, subtype_keys
from engine.config import load_settings
from engine.errors import DataError, SettingsError
from engine.training.splitting import cohort_of
from tests.engine.timelines import DAY, random_stays

NINETY = {"at": "discharge", "outcome": ["death", "unplanned-readmission"], "days": 90}


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"at": None}, "say when to predict"),
        ({"at": "admission + 24"}, "hours or days such as"),
        ({"outcome": []}, "say what to predict"),
        ({"outcome": ["stroke"]}, "“stroke” is not one of death"),
        ({"outcome": {"icd11": ["BD10"]}}, "need icd10, icd9, snomed or other"),
        ({"outcome": {"icd9": [410]}}, "in quotes"),
        ({"outcome": {"icd9": ["I21"]}}, "I21 is not an ICD-9 code"),
        ({"outcome": {"icd10": ["I20-I25"]}}, "no range or wildcard"),
        ({"outcome": ["each-diagnosis", "death"]}, "must be the only outcome"),
        ({"days": None}, "for how long after discharge"),
        ({"days": None, "outcome": "death-in-hospital"}, "for how long after discharge"),
        ({"days": 0}, "whole number from 1"),
        ({"days": True}, "whole number from 1"),
        ({"next_stay": True}, "not both"),
        ({"next_stay": True, "days": None}, "other outcomes need days"),
        ({"population": "elderly"}, "“elderly” is not one of heart-failure, all"),
        ({"window": 30}, "no setting window, only title"),
    ],
)
def test_each_mistake_gets_a_sentence_that_names_the_task(change, sentence):
    with pytest.raises(SettingsError, match=rf"define\.ninety.*{sentence}"):
        load_settings(define={"ninety": {key: value for key, value in (NINETY | change).items() if value is not None}})


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"define": {"readmission": NINETY}}, "readmission is built in"),
        ({"define": {"../ninety": NINETY}}, "letters, digits and hyphens"),
        ({"define": NINETY}, r"under a line such as \[define.ninety\]"),
        ({"define": {"ninety": NINETY}, "protocol": "paper"}, "Neither paper has the task ninety"),
        ({"labels": ["a/mine.csv", "b/mine.parquet"]}, "already the name of another task"),
        ({"task": "ninety"}, r"declare it as \[define.ninety\]"),
    ],
)
def test_a_task_needs_a_name_of_its_own_and_a_protocol_that_has_it(options, sentence):
    with pytest.raises(SettingsError, match=sentence):
        chosen_tasks(load_settings(**options))


def test_a_task_words_itself():
    early = {"at": "Admission + 2 days", "outcome": ["Death in hospital", {"icd10": "i21."}], "days": 7}
    tasks = offered_tasks(load_settings(define={"ninety": NINETY, "early": early}))
    assert tasks["ninety"].event == "die or have an unplanned readmission within 90 days"
    assert tasks["early"].predicted_at == "48 hours after admission"
    assert tasks["early"].event.endswith("admitted with a diagnosis in ICD-10 I21 by 7 days after discharge")
    assert tasks["mortality"].predicted_at == "24 hours after admission"
    assert offered_tasks(load_settings(protocol="paper"))["mortality"].predicted_at == "the end of the stay"


def test_records_that_lack_an_outcome_refuse_the_task_or_reword_it(tmp_path):
    timeline, _, _ = random_stays(tmp_path, 0)
    tasks, splits = offered_tasks(load_settings()), np.full(len(timeline), "train")
    with pytest.raises(DataError, match="no deaths after discharge"):
        cohort_of(timeline, tasks["one-year-mortality"], splits, {}).require_training_rows()
    mixed = cohort_of(timeline, tasks["death-or-readmission"], splits, {})
    mixed.require_training_rows()
    assert "deaths outside hospital are not recorded" in mixed.task.event and len(mixed.task.caveats) == 1
    learnt_elsewhere = cohort_of(timeline, tasks["death-or-readmission"], splits, {}, ["death-or-readmission"])
    assert len(learnt_elsewhere.rows) == len(mixed.rows) and learnt_elsewhere.rows["label"].isna().all()

    def changed(**records):
        return replace(timeline, records=replace(timeline.records, **records))

    untyped = cohort_of(changed(stays=timeline.records.stays.assign(unplanned=None)), mixed.task, splits, {})
    assert "; planned readmissions count too)" in untyped.task.event and untyped.rows.equals(mixed.rows)
    uncoded = changed(codes=timeline.records.codes.replace({"kind": {"diagnosis": "procedure"}}))
    assert "no diagnoses" in cohort_of(uncoded, tasks["heart-failure"], splits, {}).obstacle
    last = timeline.records.stays.assign(end=timeline.ended).groupby("subject_id")["end"].transform("max")
    brief = changed(stays=timeline.records.stays.assign(deaths_known_until=last.where(last.dt.year < 9000) + 90 * DAY))
    assert "follow deaths for only 90 days" in cohort_of(brief, tasks["one-year-mortality"], splits, {}).obstacle
    undated = changed(provenance=replace(timeline.records.provenance, dates="absent"))
    assert "no dates" in cohort_of(undated, tasks["readmission"], splits, {}).obstacle
    assert cohort_of(undated, tasks["mortality"], splits, {}).obstacle is None


def diagnoses(*codes):
    systems = ["ICD10" if code[0].isalpha() else "ICD9" for code in codes]
    return pd.DataFrame({"kind": "diagnosis", "system": systems, "code": codes, "name": codes})


def test_heart_failure_is_the_broad_list_except_under_the_papers_protocol():
    codes = diagnoses(
        "4280", "I509", "I110", "I132", "I0981", "39891", "40291", "40403", "I119", "I1310", "40290", "40402"
    )
    assert list(in_condition(codes, load_settings().heart_failure)) == [True] * 8 + [False] * 4
    assert list(in_condition(codes, load_settings(protocol="paper").heart_failure)) == [True] * 2 + [False] * 10
    assert in_condition(codes, load_settings(protocol="paper", **{"heart-failure-icd10": "I11"}).heart_failure)[2]
    assert in_condition(diagnoses("E120", "E149"), offered_tasks(load_settings())["next-diabetes"].codes).all()


def test_national_codes_have_a_subtype_and_the_lists_decide_which_count(tmp_path):
    twins = {"I5013": "4281", "I5001": "4280", "I500": "4280", "I50": "4289", "I50810": "4289", "I502": "42820"}
    twins |= {"I5043": "42843", "42832": "42832", "428": "4289", "I110": "", "I428": ""}
    assert list(subtype_keys(diagnoses(*twins))) == list(twins.values())

    timeline, _, _ = random_stays(tmp_path, 3)
    task = offered_tasks(load_settings(heart_failure_icd9=["428.3", "250"], heart_failure_icd10=[]))
    coded = stay_outputs(timeline, task["heart-failure-subtypes"], list(SUBTYPES))
    assert set(np.array(list(SUBTYPES))[coded.indices]) == {"42832", "4289"}


def test_defined_tasks_and_several_label_files_train_in_one_study_which_keeps_them(tmp_path):
    data, config, out = tmp_path / "data", tmp_path / "tasks.toml", tmp_path / "study"
    api.simulate(data, 150)
    (admissions,), (coded,) = data.rglob("admissions.*"), data.rglob("diagnoses_icd.*")
    stays, codes = pd.read_csv(admissions), pd.read_csv(coded, dtype=str)
    uncoded = stays.query("hospital_expire_flag == 0")["hadm_id"].iloc[0]
    codes[codes["hadm_id"] != str(uncoded)].to_csv(coded, index=False)
    for name, every in ("halves", 2), ("thirds", 3):
        labels = {"prediction_time": stays["admittime"], "boolean_value": stays.index % every == 0}
        stays[["subject_id"]].assign(**labels).to_csv(tmp_path / f"{name}.csv", index=False)
    config.write_text(
        'labels = ["halves.csv", "thirds.csv"]\n[define.rounds]\nat = "daily"\noutcome = "death-in-hospital"\n'
        '[define.back]\nat = "discharge"\noutcome = "readmission"\ndays = 200\npopulation = "all"\n'
    )
    counts = api.inspect(data, config)["tasks"]
    study = api.train(data, out, config, model="prevalence", members=2, text_model="none", jobs=1)
    assert list(study.tasks) == list(counts) == ["rounds", "back", "halves", "thirds"]

    table = api.predict(out, data, labels=[tmp_path / "thirds.csv", tmp_path / "halves.csv"], jobs=1).table
    found = table[table["in_population"]].groupby("task")["label"].agg(["count", "sum"])
    assert {name: tuple(found.loc[name]) for name in counts} == {
        n: (c["rows"], c["positives"]) for n, c in counts.items()
    }
    warned = table[table["warning"].str.contains("not yet coded")]
    assert set(warned["task"]) == {"back"} and uncoded in set(warned["hadm_id"])
    with pytest.raises(SettingsError, match="No task takes its times from"):
        api.predict(out, data, task="halves", labels=tmp_path / "thirds.csv")

    (search,) = api.search(data, out, task="back", grid={"dim": [2]}, epochs=1, text_model="none", jobs=1)
    (chosen,) = chosen_tasks(load_settings(**tomllib.loads(search.config(0))))
    assert (chosen.name, chosen.days) == ("back", 200)
