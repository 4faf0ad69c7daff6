import pandas as pd
import plotly.graph_objects as go
import pytest

from engine.clinic.calendar import DATED, Calendar
from engine.clinic.episode import DIED, Episode
from engine.clinic.focus import Focus
from engine.clinic.record import lab_names, lab_results
from engine.clinic.risks import risk_history
from engine.figures.patient_charts import Trend, day_by_day, lab_trends, timeline
from engine.research.blocks import Chart


@pytest.mark.parametrize("dated", [True, False])
def test_the_figures_that_skip_plotlys_checks_would_pass_them_and_can_be_saved(past_study, dated):
    stays = past_study.stays
    died = stays["subject_id"][stays["died"] & stays["subject_id"].duplicated()].iloc[0]
    focus = Focus.on(past_study, died, "readmission")
    stays, record = focus.stays, focus.record
    calendar = DATED if dated else Calendar(record.stays["admit_time"].min())
    trend = Trend("Readmission", risk_history(past_study, "readmission", stays), 0.1, "Range")
    labs = {name: lab_results(record, key) for key, name in list(lab_names(record, stays[-1]).items())[:3]}
    now, first = record.stays["admit_time"].max(), record.stays.iloc[0]
    task, marks = past_study.task("readmission").task, pd.DataFrame({"time": now, "kind": ["Clinic visit", DIED]})
    episode = Episode({task: trend.history}, first["admit_time"], first["discharge_time"], marks, now)
    for figure in (
        timeline(record.stays, [trend], now, calendar),
        lab_trends(labs, calendar),
        day_by_day(episode, {task: trend}, now, calendar),
    ):
        assert len(go.Figure(figure.to_dict()).data) == len(figure.data) > 3
        saved = Chart("", figure).drawn("svg", "Patient 1").decode()
        assert ">Patient 1</text>" in saved
        assert (f"{now.year}-" in figure.to_json()) == dated
