from dataclasses import replace

import plotly.graph_objects as go

from engine.clinic.patient import stays_of
from engine.clinic.record import PatientRecord, lab_names, lab_results
from engine.clinic.risks import risk_history
from engine.figures.patient_charts import Trend, day_by_day, lab_trends, timeline
from engine.research.blocks import Chart


def test_the_figures_that_skip_plotlys_checks_would_pass_them_and_can_be_saved(past_study):
    stays = past_study.stays
    died = stays["subject_id"][stays["died"] & stays["subject_id"].duplicated()].iloc[0]
    stays = stays_of(past_study, died)
    record = PatientRecord.of(past_study, stays)
    trend = Trend("Readmission", risk_history(past_study, "readmission", stays), 0.1, "Range")
    labs = {name: lab_results(record, key) for key, name in list(lab_names(record, stays[-1]).items())[:3]}
    now, days = record.stays["admit_time"].max(), replace(trend, history=trend.history.assign(day=1))
    for figure in timeline(record.stays, [trend], now), lab_trends(labs), day_by_day(days, now):
        assert len(go.Figure(figure.to_dict()).data) == len(figure.data) > 3
        assert b">Patient 1</text>" in Chart("", figure).drawn("svg", "Patient 1")
