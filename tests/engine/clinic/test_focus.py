import pandas as pd
import pytest

from engine.clinic.focus import Focus, predictions
from engine.clinic.patient import stays_of
from engine.clinic.stay_graph import seen_graph
from engine.study.reader import Study

TASKS = ["mortality", "readmission"]


@pytest.mark.parametrize(("start", "task"), [(start, task) for start in TASKS for task in TASKS])
def test_without_hindsight_nothing_lies_beyond_the_time_reached(past_study, start, task):
    stays = past_study.stays
    for patient in stays["subject_id"][stays["died"] & stays["subject_id"].duplicated()].head(2):
        for reached in predictions(past_study, start, stays_of(past_study, patient))["prediction_time"].tail(2):
            focus = Focus.on(past_study, patient, task, reached, hindsight=False)
            risks = list(filter(None, map(focus.risk_for, TASKS)))
            tables = [focus.record.stays, focus.record.events, focus.moments, *map(focus.history, TASKS)]
            times = pd.concat(table.select_dtypes("datetime") for table in tables).drop(columns="deaths_known_until")
            assert times.max().max() <= reached
            assert all(past_study.rows(risk.task.name)["prediction_time"][risk.row] <= reached for risk in risks)
            assert all(risk.follow_up is None for risk in risks)
            assert all(focus.history(name)["label"].isna().all() for name in TASKS)
            assert "died" not in f"{focus.introduction} {focus.absence}".lower()
            assert focus.chosen is None or seen_graph(focus, True).late.empty


def test_having_no_prediction_yet_reads_the_same_whether_or_not_one_will_come(past_study):
    stays = past_study.stays.drop_duplicates("subject_id")
    first = stays[stays.index.isin(past_study.rows("mortality")["stay"])].drop_duplicates("died")
    assert len(first) == 2
    for stay in first.itertuples():
        focus = Focus.on(past_study, stay.subject_id, "readmission", stay.admit_time + pd.Timedelta(days=1), False)
        assert focus.chosen is None
        assert "and there was none by" in focus.absence
        assert focus.introduction.endswith("in hospital at this time")


def test_with_hindsight_a_change_of_task_stays_in_the_stay_and_says_what_happened(past_study):
    rows = past_study.rows("readmission")
    stay = rows["stay"][(rows["label"] == 1) & rows["stay"].isin(past_study.rows("mortality")["stay"])].iloc[0]
    at = past_study.stays.iloc[stay]
    focus = Focus.on(past_study, at["subject_id"], "readmission", at["admit_time"] + pd.Timedelta(days=1))
    assert (focus.stay, focus.time) == (stay, at["discharge_time"])
    assert focus.risk.follow_up.text.startswith("Readmitted on day")


def test_an_undated_death_and_a_doubt_about_the_outcome_show_only_with_hindsight(past_study, monkeypatch):
    study, doubt = Study(past_study.folder), "outcome of the stay unknown"
    rows, stays = study.rows("mortality"), study.stays
    last = ~stays["subject_id"].duplicated(keep="last") & stays["patient_death"].isna()
    stay = rows["stay"][rows["stay"].map(last)].iloc[0]
    stays.loc[stay, ["death_undated", "unclear", "unclear_from"]] = True, doubt, stays["discharge_time"][stay]
    warned = rows.assign(warning=rows["warning"].mask(rows["stay"] == stay, f"age unknown; {doubt}"))
    monkeypatch.setattr(study, "rows", lambda _: warned)
    for hindsight in True, False:
        focus = Focus.on(study, stays["subject_id"][stay], "mortality", hindsight=hindsight)
        assert ("Recorded as dead" in focus.introduction) == (doubt.capitalize() in focus.risk.cautions) == hindsight
        assert "unclear" in focus.risk.cautions["Age unknown"]
