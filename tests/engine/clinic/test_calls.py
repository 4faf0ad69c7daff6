"""The list that a nurse phones from: contacts since discharge, the roster's further columns, and the top N."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.analysis.held_out import held_out
from engine.analysis.reference_risks import events_caught, share_caught
from engine.analysis.view import View
from engine.clinic.focus import Focus
from engine.clinic.present import HOME
from engine.clinic.query import NOT_GIVEN, Query, Sort
from engine.clinic.worklist import export_table, further_values, top_yield, worklist
from engine.evaluation.decisions import gains
from engine.spreadsheet import spreadsheet_csv
from engine.study.reader import Study
from tests.engine.sources.hospital import save, table

TASK, NOW, DAY = "readmission", pd.Timestamp("2026-06-05 06:00"), pd.Timedelta(days=1)
AT_HOME = {
    # days home, and each contact's day and setting
    "new": (7, {}),
    "week": (8, {}),
    "fortnight": (15, {}),
    "in-time": (20, {7: "Outpatient", 12: "ED"}),
    "late": (20, {8: "Home visit"}),
    "phoned": (15, {2: "Telephone encounter", 3: "No show", 16: "clinic"}),
    "before": (9, {-10: "clinic"}),
}
ROSTER = table("""
    patient_id,Phone,Nurse,risk
    new,02079460001,Ada,a
    week,+44 7700 900002,Ada,b
    week,+44 7700 900002,Bo,b
    late,=1+1,Bo,c""")


def export(settings=".*"):
    left = {patient: NOW.normalize() - days * DAY + DAY / 2 for patient, (days, _) in AT_HOME.items()}
    left |= {f"p{number}": NOW - (40 + number) * DAY for number in range(40)}
    stays = pd.DataFrame({"patient_id": list(left), "stay_id": range(len(left)), "discharge_time": left.values()})
    stays = stays.assign(admit_time=stays["discharge_time"] - 3 * DAY, died=0, destination="Home with nurse")
    visits = pd.DataFrame(
        {"patient_id": patient, "time": left[patient] + (day + 0.1) * DAY, "setting": setting}
        for patient, (_, contacts) in AT_HOME.items()
        for day, setting in contacts.items()
    )
    return {"stays": stays, "encounters": visits[visits["setting"].str.fullmatch(settings)], "roster": ROSTER}


def trained(path, tables):
    options = {"task": TASK, "model": "prevalence", "population": "all", "text_model": "none", "jobs": 1, "members": 1}
    return api.train(save(tables, path.with_name(f"{path.name}-data")), path, data_end=str(NOW), **options)


@pytest.fixture(scope="module")
def study(once):
    return Study(once("calls", lambda path: trained(path, export())))


def listed(study, **query):
    return worklist(study, TASK, Query(where=HOME, **query)).table.set_index("subject_id")


def test_each_patient_has_their_last_contact_and_a_mark_once_a_week_has_passed_unseen(study):
    home = listed(study)
    assert home[["day", "contact_kind", "not_seen_within"]].T.to_dict("list") == {
        "new": [7, "None", 0],
        "week": [8, "None", 7],
        "fortnight": [15, "None", 14],
        "in-time": [20, "Emergency visit", 0],
        "late": [20, "Home visit", 7],
        "phoned": [15, "Telephone call", 14],
        "before": [9, "None", 7],
    }
    assert (home["last_contact"] - home["discharged"]).dt.days.dropna().to_dict() == {
        "in-time": 12,
        "late": 8,
        "phoned": 2,
    }
    assert set(home["destination"]) == {"home with nurse"}
    assert set(listed(study, not_seen=True).index) == {"week", "fortnight", "phoned", "before"}
    assert listed(study, sort=Sort().after_click("last_contact")).index[[0, -1]].tolist() == ["fortnight", "new"]


@pytest.mark.parametrize("settings", ["", "ED"])
def test_without_clinic_visits_in_the_records_nobody_is_said_not_to_have_been_seen(tmp_path, settings):
    study = trained(tmp_path / "study", {name: rows for name, rows in export(settings).items() if len(rows)})
    shown = worklist(study, TASK, Query(where=HOME))
    assert set(shown.table["contact_kind"]) - {"Emergency visit"} == {"Not known"}
    assert export_table(shown, study, TASK).filter(like="not_seen").isna().all(axis=None)


def test_further_columns_filter_are_searched_and_stay_text_in_a_spreadsheet(study):
    assert further_values(study, TASK, HOME, True)["Nurse"] == ["Ada", "Bo", NOT_GIVEN]
    query = Query(where=HOME, further=(("Nurse", ("Bo",)),))
    shown = worklist(study, TASK, query)
    assert (set(shown.table["subject_id"]), shown.omissions) == ({"week", "late"}, "Left out: 5 by Nurse.")
    assert "Nurse: Bo" in query.description and "Bo" not in query.file_name(private=True)
    assert listed(study, search="020 7946-0001").index.tolist() == ["new"]

    saved = spreadsheet_csv(export_table(worklist(study, TASK, Query(where=HOME)), study, TASK))
    saved = pd.read_csv(io.BytesIO(saved), dtype=str).set_index("subject_id")
    assert saved["Phone"].dropna().to_dict() == {"new": "'02079460001", "week": "'+44 7700 900002", "late": "'=1+1"}
    assert saved["roster:risk"]["new"] == "a" and 0 <= float(saved["risk"]["new"]) < 1


def test_todays_further_columns_are_hidden_with_the_outcomes(study):
    assert Focus.on(study, "new", TASK).further["Phone"] == "02079460001"
    assert not Focus.on(study, "new", TASK, hindsight=False).further
    assert not further_values(study, TASK, Query().where, False)


def test_the_top_n_are_of_those_who_pass_the_filters_and_a_search_moves_nobody_into_them(demo_study):
    task, query = "death-or-readmission", Query(where=HOME, heart_failure=True, top=5)
    shown = worklist(demo_study, task, query)
    assert shown.table["action"].tolist() == ["Top 5"] * 5 + [""] * (len(shown.table) - 5)
    assert len(worklist(demo_study, task, replace(query, actions=(query.flag,))).table) == 5
    sixth = worklist(demo_study, task, replace(query, search=shown.table["subject_id"].iloc[5]))
    assert sixth.table["action"].iloc[0] == ""

    labels, risks, _ = held_out(demo_study, View(task)).arrays
    share = 5 / len(shown.table)
    by_hand = labels[np.argsort(-risks)][: round(share * len(risks))].sum() / labels.sum()
    caught = share_caught(demo_study, task, share)
    assert caught.low < caught.value == pytest.approx(by_hand, abs=0.02)
    assert f"{share:.0%} of predictions caught {caught.value:.0%} of the events" in top_yield(shown, demo_study, task)
    assert "everyone" in top_yield(worklist(demo_study, task, replace(query, top=999)), demo_study, task)


def test_the_gains_that_are_shared_lie_many_patients_apart_and_few_events_give_none(study):
    rng = np.random.default_rng(0)
    risks = rng.beta(1, 6, 600)
    labels, patients = rng.random(600) < risks, np.arange(600)
    steps = np.diff([0, *gains(labels, risks, patients, masked=True)["value"], 1]) * labels.sum()
    assert len(steps) > 3 and steps.min() > 10
    assert events_caught.shared(study, TASK).empty
    assert "too few events" in share_caught(study, TASK, 0.2).reason
