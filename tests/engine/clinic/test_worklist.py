from dataclasses import replace

import numpy as np
import pytest

from engine import api
from engine.clinic.listed import latest_predictions
from engine.clinic.present import HOME
from engine.clinic.query import REVIEW, Query, Sort
from engine.clinic.risks import OUTSIDE, UNSETTLED
from engine.clinic.worklist import opening_query, worklist
from engine.study.reader import Study
from tests.engine.mornings import DAYS

EVERYONE = Query(seen=True, closed=True, died=True, outside=True)


def predictions(study, task):
    scores = study.scores(task)
    rows = study.rows(task).assign(risk=scores.risk, low=scores.low, high=scores.high)
    return rows.join(study.stays["subject_id"], on="stay")


@pytest.mark.parametrize("task", ["mortality", "readmission"])
def test_each_patient_appears_once_at_their_latest_prediction(past_study, task):
    by_patient = predictions(past_study, task).sort_values("prediction_time").groupby("subject_id")["risk"]
    table = worklist(past_study, task, EVERYONE).table.set_index("subject_id")
    assert table["risk"].is_monotonic_decreasing
    assert table["risk"].to_dict() == by_patient.last().to_dict()
    change = by_patient.agg(lambda risks: risks.diff().iloc[-1])
    np.testing.assert_allclose(table["risk"] - table["previous"], change[table.index])


def test_it_opens_on_living_test_patients_in_the_population(past_study):
    latest = predictions(past_study, "readmission").drop_duplicates("subject_id", keep="last")
    dead = past_study.stays["subject_id"][past_study.stays["died"]]
    unseen = latest["subject_id"][(latest["split"] == "test") & latest["in_population"]]
    opening = worklist(past_study, "readmission", opening_query(past_study, "readmission")).table
    assert set(opening["subject_id"]) == set(unseen) - set(dead) != set(unseen)
    assert "label" not in opening


def test_a_list_does_not_open_on_only_the_patients_whose_outcome_is_unclear(real_data, tmp_path):
    options = {"task": "mortality", "model": "prevalence", "population": "all", "text_model": "none", "jobs": 1}
    study = api.train(real_data / "eicu-demo", tmp_path / "study", **options)
    unclear = study.stays["subject_id"][study.stays["unclear"].notna()]
    listed = worklist(study, "mortality", opening_query(study, "mortality")).table["subject_id"]
    assert len(unclear)
    assert listed.isin(unclear).mean() < 0.1


def test_a_patient_who_died_in_a_later_stay_is_marked_as_dead(past_study):
    table = latest_predictions(past_study, "readmission")
    dead = table["subject_id"].isin(past_study.stays["subject_id"][past_study.stays["died"]])
    assert dead.any()
    assert (dead == (table["status"] == "Died")).all()


def test_review_marks_exactly_the_patients_whose_members_fall_on_both_sides(past_study):
    latest = predictions(past_study, "readmission").drop_duplicates("subject_id", keep="last")
    over = past_study.scores("readmission").member_risks[latest.index] >= EVERYONE.cut
    table = worklist(past_study, "readmission", Query(True, True, True, True, actions=(REVIEW,))).table
    assert len(table)
    assert set(table["subject_id"]) == set(latest["subject_id"][over.any(axis=1) & ~over.all(axis=1)])


def test_the_main_reason_is_the_concept_that_raises_the_risk_most(past_study):
    top = latest_predictions(past_study, "readmission").iloc[0]
    rows = predictions(past_study, "readmission")
    drivers = past_study.stored_drivers("readmission", rows.index[rows["subject_id"] == top["subject_id"]][-1])
    strongest = drivers[drivers["code_id"] >= 0].nlargest(1, "effect")["code_id"].item()
    assert top["reason"].startswith(past_study.codes["name"][strongest])


def test_search_finds_ids_and_reasons_whatever_the_case(past_study):
    top = latest_predictions(past_study, "readmission").iloc[0]
    for text in f" {top['subject_id']} ", top["reason"].upper():
        found = worklist(past_study, "readmission", Query(True, True, True, True, search=text)).table
        assert found["subject_id"].iloc[0] == top["subject_id"]
        assert len(found) < len(latest_predictions(past_study, "readmission"))


def test_the_opening_threshold_flags_about_a_fifth(past_study):
    rows = predictions(past_study, "readmission").query("in_population")
    assert (rows["risk"] >= opening_query(past_study, "readmission").threshold / 100).mean() == pytest.approx(
        0.2, abs=0.04
    )


@pytest.mark.parametrize("descending", [True, False])
def test_the_trend_sorts_as_a_number_with_first_predictions_last(past_study, descending):
    change = worklist(past_study, "readmission", replace(EVERYONE, sort=Sort("change", descending))).table["change"]
    assert change.max() >= 10 > 2 > -10 >= change.min()
    assert change.iloc[: change.count()].tolist() == sorted(change.dropna(), reverse=descending)


def test_with_outcomes_hidden_a_row_tells_nothing_of_the_death_or_the_discharge_codes(past_study):
    hidden = worklist(past_study, "mortality", replace(EVERYONE, died=False, hindsight=False)).table
    assert len(hidden) == len(latest_predictions(past_study, "mortality"))
    assert set(hidden["status"]) == {"In hospital"}
    rows = predictions(past_study, "mortality").drop_duplicates("subject_id", keep="last")
    unknown = rows[~past_study.timeline.heart_failure_at_admission[rows["stay"]]]
    assert unknown["in_population"].nunique() == 2
    theirs = hidden[hidden["subject_id"].isin(unknown["subject_id"])]
    assert theirs["outside"].all()
    assert theirs["cautions"].str.contains("Population not yet known").all()


def test_a_stay_that_awaits_its_codes_may_yet_be_in_the_population_and_filters_say_that_they_hide_it(once, mornings):
    def score(path):
        options = {"task": "death-or-readmission", "model": "prevalence", "members": 2, "text_model": "none", "jobs": 1}
        api.train(mornings / f"{DAYS[-1]:%F}" / "export", path, **options)

    study, task = Study(once("heart-failure-ward", score)), "death-or-readmission"
    home = worklist(study, task, Query(where=HOME)).table
    awaiting = home[home["cautions"].str.contains("Not yet coded") & ~home["heart_failure"]]
    assert len(awaiting)
    assert awaiting["cautions"].str.contains(UNSETTLED).all()
    assert home["cautions"].drop(awaiting.index).str.contains(UNSETTLED).sum() == 0
    assert home["cautions"].str.contains(OUTSIDE).any()
    narrowed = worklist(study, task, Query(where=HOME, heart_failure=True))
    assert f"{len(awaiting)} not yet coded, who may have new heart failure" in narrowed.omissions
    assert "whose population is not yet known" in worklist(study, task, replace(EVERYONE, outside=False)).omissions
