import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.rows import usable
from engine.config import load_settings
from engine.errors import SettingsError
from engine.pipeline.prepare import prepare
from engine.research.design import judged_on
from tests.engine.designs.clinic import CUT, DAY, QUICK, another_future, records, written

TASKS = ["death-or-readmission", "mortality", "ward-round", "coded", "next-diagnoses"]
CODED = {"coded": {"at": "discharge", "outcome": ["heart-failure"], "days": 30}}
TIME = {"split": f"time:{CUT.date()}", "label_days": 10, **QUICK}


def two_futures(seed, folder):
    """For each, the records and a label file whose outcome is a return within ten days."""
    tables = records(seed)
    for name, own in ("one", tables), ("other", another_future(tables, seed)):
        data, stays = written(own, folder / name / "data"), own["stays"]
        gap = stays.groupby("patient_id")["admit_time"].shift(-1) - stays["admit_time"]
        labels = {"subject_id": stays["patient_id"], "prediction_time": stays["admit_time"] + DAY}
        pd.DataFrame(labels | {"boolean_value": gap <= 11 * DAY}).to_csv(folder / name / "soon.csv", index=False)
        yield data, {"labels": folder / name / "soon.csv", **TIME}


def learnt_from(prepared):
    """All that a member is given, by names that mean the same in any records."""
    found = {"levels": prepared.built.vocabulary.levels.to_csv(), "tokens": list(prepared.built.vocabulary.tokens)}
    for cohort in prepared.cohorts:
        rows = cohort.rows_in("train")
        own = prepared.built.examples[cohort.task.name].take(rows).compact()
        table = cohort.rows.iloc[rows][["prediction_time", "label", "fold"]].assign(returns=own.returns)
        inputs = own.graph.concepts.tokens[own.graph.concept].tolist(), own.graph.value.tobytes()
        found[cohort.task.name] = table.to_csv(index=False), cohort.outputs, own.labels.toarray().tolist(), inputs
    return found


@pytest.mark.parametrize("seed", [1, 3])
def test_no_training_row_label_or_input_depends_on_what_follows_the_cut(seed, tmp_path):
    one, other = (
        prepare(data, load_settings(task=TASKS, define=CODED, **options), data.with_name("events.parquet"))
        for data, options in two_futures(seed, tmp_path)
    )
    assert learnt_from(one) == learnt_from(other)

    first = pd.Series(one.timeline.admitted).groupby(one.timeline.patient).transform("min").to_numpy()
    for cohort in one.cohorts:
        train, test = (cohort.rows.iloc[cohort.rows_in(split)] for split in ("train", "test"))
        assert train["prediction_time"].max() + (cohort.task.days or 0) * DAY < CUT <= first[test["stay"]].min()
        before, later_stays, unsettled = (step.rows for step in cohort.flow[-3:])
        assert before > later_stays > unsettled == usable(cohort.rows).sum() == len(train) + len(test)


def test_no_weight_calibrator_or_threshold_depends_on_what_follows_the_cut(tmp_path):
    chosen = {"task": ["readmission", "next-diagnoses"], "model": ["logistic", "seqgnn", "repeat"], "members": 2}
    futures = list(two_futures(2, tmp_path))
    one, other = (api.train(data, data.with_name("study"), **TIME | chosen) for data, _ in futures)
    for task, entry in one.tasks.items():
        for model, own in entry.models.items():
            twin = other.model(task, model)
            assert (own.calibrators, own.threshold) == (twin.calibrators, twin.threshold)
            np.testing.assert_equal(one.members(task, model)[0].state, other.members(task, model)[0].state)
            assert own.summary != twin.summary
    assert one.model("next-diagnoses", "repeat").calibrators[0].method == "platt"
    assert judged_on(one).startswith("Temporal validation, on patients first admitted from 1 Jan 2024")

    with pytest.raises(SettingsError, match="Give --label-days"):
        api.inspect(futures[0][0], **futures[0][1] | {"label_days": None})
