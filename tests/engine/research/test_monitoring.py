from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.analysis.programme import before_and_after
from engine.analysis.training_profile import training_inputs
from engine.cohort.rows import usable
from engine.errors import HeartGraphError
from engine.research.blocks import Chart, Table, Text
from engine.research.monitoring import monitoring
from engine.research.section import View
from engine.study import files
from engine.study.manifest import AsOf
from tests.engine.commands import heartgraph
from tests.engine.hospitals import TASK


def said(study, tone):
    return " ".join(b.text for b in monitoring(study, View(TASK)) if isinstance(b, Text) and b.tone == tone)


@pytest.mark.parametrize("name", ["study", "steady-scored"])
def test_it_stays_quiet_without_a_change(hospitals, name):
    study = api.open_study(hospitals / name)
    assert api.monitor(study, TASK).quiet
    assert not said(study, "caution")
    assert "stands out" in said(study, "finding")


def test_it_notices_and_dates_a_change_in_the_outcome_and_in_an_input(hospitals):
    study = api.open_study(hospitals / "drifted-scored")
    monitored = api.monitor(study, TASK)
    assert not study.origin.has_patients
    assert "too low from Dec 2025 to Apr 2026" in said(study, "caution")
    assert not monitored.ranking
    (shift,) = monitored.inputs.to_dict("records")
    assert (shift["name"], monitored.periods.name(shift["first"])) == ("Glucose", "Dec 2025")
    assert shift["now"] / shift["training"] == pytest.approx(1.3, abs=0.1)


def test_a_months_figures_are_those_of_its_rows(hospitals):
    study = api.open_study(hospitals / "drifted-scored")
    rows = study.rows(TASK).assign(risk=study.scores(TASK).risk)
    rows = rows[rows["in_population"] & (rows["prediction_time"].dt.to_period("M") == "2026-01")]
    line = api.monitor(study, TASK).table.set_index("period").loc["Jan 2026"]
    assert line["predictions"] == len(rows)
    assert (line["observed"], line["expected"]) == pytest.approx((rows["label"].mean(), rows["risk"].mean()))


@pytest.mark.parametrize("from_file", [False, True])
def test_early_events_in_open_windows_count_for_nothing(hospitals, monkeypatch, from_file):
    study = api.open_study(hospitals / "steady-scored")
    rows, before = study.rows(TASK), api.monitor(hospitals / "steady-scored", TASK)
    # As in a label file that gives each event as soon as it happens. April's last stays are then open too.
    recent = rows.index[rows["prediction_time"] >= ("2026-04-20" if from_file else "2026-05-01")]
    rows.loc[recent, "label"] = np.where(recent % 2, 1, np.nan).astype(np.float32)
    monkeypatch.setattr(type(study.task(TASK).task), "from_file", from_file)
    monitored = api.monitor(study, TASK)
    assert usable(rows)[recent].sum() > 40
    assert monitored.quiet
    assert monitored.table["period"][monitored.table["status"] == "open"].iloc[0] == (
        "Apr 2026" if from_file else "May 2026"
    )
    assert monitored.table["observed"][monitored.table["status"] == "open"].isna().all()
    pd.testing.assert_series_equal(monitored.table["predictions"], before.table["predictions"])


def test_an_input_that_vanishes_or_is_new_is_named(hospitals):
    study = api.open_study(hospitals / "steady-scored")
    codes = study.codes
    codes.loc[codes["code"] == "sodium", ["code", "name"]] = "na", "Natrium"
    shifts = api.monitor(study, TASK).inputs.set_index("name")
    assert set(shifts.index) == {"Sodium", "Natrium"}
    assert shifts["now"]["Sodium"] == 0 and shifts["training"]["Sodium"] > 0.95
    assert shifts["size"]["Natrium"] > 0 and pd.isna(shifts["training"]["Natrium"])


def test_small_counts_are_masked_in_the_table_its_download_and_the_charts(hospitals):
    study = api.open_study(hospitals / "study")
    months = api.monitor(study, TASK, by="month").table
    assert set(months["status"]) == {"suppressed", "open"}
    assert months.drop(columns=["period", "start", "status", "predictions", "inputs_shifted"]).isna().all(axis=None)
    assert months["predictions"].isna().any() and months["predictions"].min() >= 11
    assert api.monitor(study, TASK).periods.length != "month"

    blocks = monitoring(api.open_study(hospitals / "drifted-scored"), View(TASK))
    table = next(block for block in blocks if isinstance(block, Table) and block.title == "Month by month")
    hidden = table.frame["period"][table.frame["status"] == "suppressed"]
    assert len(hidden) and set(table.shown["Observed"][hidden.index]) == {"Suppressed"}
    for trace in next(block for block in blocks if isinstance(block, Chart)).figure.data:
        assert np.isnan(trace.y[hidden.index]).all()


def test_the_training_profile_that_is_shared_holds_no_rare_code(hospitals):
    study, shared = api.open_study(hospitals / "study"), api.open_study(hospitals / "steady-scored")
    profile = pd.read_parquet(shared.origin.path(files.of_aggregate("training-inputs", TASK)))
    pd.testing.assert_frame_equal(profile, training_inputs(study, TASK))
    assert 100 < len(profile) < len(study.codes)
    assert (profile["share"] * profile["patients"]).min() > 5


def test_shifted_dates_are_said_to_have_no_months(past_study):
    assert "shifted dates" in said(past_study, "caution")
    assert api.monitor(past_study, TASK).table["period"].tolist() == ["All"]
    assert not [block for block in monitoring(past_study, View(TASK)) if isinstance(block, Chart)]
    for task, by in [("next-diagnoses", None), (TASK, "week")]:
        with pytest.raises(HeartGraphError, match=r"yes-or-no|Choose month"):
            api.monitor(past_study, task, by=by)


def test_a_list_of_current_patients_is_not_taken_for_a_history(hospitals):
    study, now = api.open_study(hospitals / "drifted-scored"), datetime(2026, 6, 5)
    study.manifest = study.manifest.model_copy(update={"as_of": AsOf(time=now, exported=now)})
    (block,) = monitoring(study, View(TASK))
    assert "without --as-of" in block.reason


def test_before_and_after_a_programme_are_those_of_their_rows_and_a_real_change_is_named(hospitals):
    study, start = api.open_study(hospitals / "drifted-scored"), pd.Timestamp("2025-12-01")
    rows = study.rows(TASK).assign(risk=study.scores(TASK).risk).query("in_population").dropna(subset="label")
    time = rows["prediction_time"]
    sides = rows[time + pd.Timedelta(days=30) < start], rows[(time >= start) & (time < "2026-05-01")]
    programme = api.monitor(study, TASK, programme_start=start).programme
    ratios = [side["label"].sum() / side["risk"].sum() for side in sides]
    assert programme.table["predictions"].tolist() == list(map(len, sides))
    assert programme.table["ratio"].tolist() == pytest.approx(ratios, rel=1e-4)
    assert 1 < programme.change.low < programme.change.value == pytest.approx(ratios[1] / ratios[0], rel=1e-4)

    printed = heartgraph("monitor", hospitals / "drifted-scored", "--programme-start", "2025-12-01").stdout
    printed = " ".join(printed.split())
    assert "Observed / expected rose" in printed and "This is not proof" in printed


def test_a_programme_that_changed_nothing_is_seldom_credited(hospitals):
    """Outcomes are drawn from the risks themselves, so a 95% interval should name a change about once in 20."""
    named = 0
    for seed in range(40):
        study = api.open_study(hospitals / "steady-scored")
        rows, risks = study.rows(TASK), study.scores(TASK).risk
        drawn = np.random.default_rng(seed).random(len(rows)) < risks
        rows["label"] = np.where(rows["label"].isna(), np.nan, drawn)
        change = before_and_after(study, TASK, "logistic", datetime(2025, 12, 1)).change
        named += not change.low <= 1 <= change.high
        if not seed:
            blocks = monitoring(study, View(TASK, programme_start=datetime(2025, 12, 1)))
            assert any("did not clearly change" in block.text for block in blocks if isinstance(block, Text))
    assert named <= 5


def test_the_test_patients_of_a_study_stand_for_the_time_before_it_and_its_training_patients_do_not(hospitals):
    study = api.open_study(hospitals / "steady-scored")
    rows = study.rows(TASK)
    early = rows.index[(rows["prediction_time"] < "2026-01-01") & rows["in_population"]]
    rows.loc[early, "split"] = np.where(early % 2, "test", "train")
    expected = ((rows["split"] == "test") & (rows["prediction_time"] < "2025-12-02") & rows["label"].notna()).sum()
    assert api.monitor(study, TASK, programme_start="2026-01-01").programme.table["predictions"][0] == expected


def test_a_programme_that_cannot_be_judged_says_why(hospitals, past_study):
    programme = api.monitor(hospitals / "steady-scored", TASK, programme_start="2026-05-20").programme
    assert "too little to compare after 20 May 2026" in programme.change.reason
    assert programme.table["ratio"].isna().tolist() == [False, True]
    for study, start, cause in (past_study, "2026-01-01", "real dates"), (hospitals / "study", "1/2/26", "a date"):
        with pytest.raises(HeartGraphError, match=cause):
            api.monitor(study, TASK, programme_start=start)
