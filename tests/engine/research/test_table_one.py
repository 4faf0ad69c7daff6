import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.analysis.characteristics import Characteristic
from engine.analysis.table_one import _cells, _divisions, _sizes
from engine.analysis.view import View
from engine.cohort.rows import usable
from engine.research.table_one import baseline


def tables(study, task):
    """By outcome and by split: the numbers, and the cells as they are printed."""
    blocks = baseline(study, View(task))
    return [[form.set_index("Characteristic") for form in (block.frame, block.shown)] for block in blocks]


def test_table_one_holds_what_the_records_say_of_each_stay_at_its_first_prediction(demo_study):
    (outcomes, outcome_cells), (splits, split_cells) = tables(demo_study, "ward-round")
    rows = demo_study.rows("ward-round")
    rows = rows[usable(rows)].drop_duplicates("stay").join(demo_study.stays[["age", "sex"]], on="stay")
    code = demo_study.codes.query("kind == 'lab' and code == 'lactate'").index[0]
    events = demo_study.records.scan(where=demo_study.records.column("code_id") == code).to_table().to_pandas()
    events = events.merge(rows, on="stay").query("known_time <= prediction_time").sort_values("taken_time")
    rows = rows.join(events.groupby("stay")["value"].last(), on="stay")

    tested, cases, others = rows.query("split == 'test'"), rows.query("label == 1"), rows.query("label == 0")
    median, low, high = tested["age"].quantile([0.5, 0.25, 0.75]).round()
    assert splits.loc["Age, years", ["Test", "Test low", "Test high"]].tolist() == [median, low, high]
    assert split_cells["Test"]["Age, years"] == f"{median:.0f} ({low:.0f} to {high:.0f})"
    women = cases["sex"] == "F"
    assert outcome_cells["With the outcome"]["Sex: Female"] == f"{women.sum()} ({women.mean():.1%})"
    lactate = outcomes.loc["Lactate, mmol/L"]
    assert lactate["Without"] == pytest.approx(others["value"].median(), abs=0.051)
    assert lactate["Missing"] == pytest.approx(rows["value"].isna().mean())
    gap = (cases["value"].mean() - others["value"].mean()) / np.sqrt((cases["value"].var() + others["value"].var()) / 2)
    assert lactate["SMD"] == pytest.approx(gap, abs=0.011)
    assert outcomes["All"]["Stays"] == len(rows)


@pytest.mark.parametrize("seed", range(30))
def test_no_small_count_is_shown_or_left_by_a_subtraction(seed):
    generator = np.random.default_rng(seed)
    size, names = generator.integers(60, 400), ["a", "b", "c", "d", None]
    values = pd.Series(generator.choice(names, size, p=generator.dirichlet([0.6] * 5)), dtype="category")
    group = generator.choice(3, size, p=[0.5, 0.25, 0.25])
    groups = {f"group {number}": group == number for number in range(3)}
    cells = pd.DataFrame(_cells(Characteristic("", "x", values), np.arange(size), [groups]))
    shown = cells.reindex(columns=["name", "group", "value"]).pivot(index="name", columns="group", values="value")
    sizes = pd.Series({"All": size} | {name: inside.sum() for name, inside in groups.items()})
    missing = np.nan_to_num(cells["missing"].max() * size).round()
    left = [*shown.to_numpy().ravel(), *(sizes - shown.sum()), sizes["All"] - shown["All"].sum() - missing, missing]
    left += [*(shown["All"] - shown[list(groups)].sum(axis=1))]
    assert not any(0 < count < 11 for count in left)


@pytest.mark.parametrize(("only", "both", "shown"), [(5, 30, False), (30, 5, False), (30, 30, True), (30, 0, True)])
def test_patients_in_both_columns_leave_no_small_count_to_subtract(only, both, shown):
    """Of 200 patients, some have `only` a stay with the outcome, and some have `both` kinds."""
    patients = np.r_[np.arange(only + both), np.arange(only, 200)]
    has_outcome = np.arange(len(patients)) < only + both
    cells = pd.DataFrame(_sizes(patients, [{"With": has_outcome, "Without": ~has_outcome}]))
    assert cells.query("name == 'Patients'")["value"].notna().tolist() == [True, shown, shown]


def test_a_registrys_own_columns_are_described_with_the_censored_apart(survival_study, tmp_path):
    (outcomes, _), (splits, _) = tables(survival_study, "survival")
    assert list(outcomes.index) == ["Patients", "Age, years", "Creatinine, mg/dL", "Sodium, mEq/L"]
    groups = outcomes.loc["Patients", ["With the outcome", "Without", "Censored"]]
    assert groups.min() > 10
    assert groups.sum() == outcomes["All"]["Patients"] == len(survival_study.stays)
    assert outcomes["SMD"]["Creatinine, mg/dL"] > 0.3 > abs(splits["SMD"]["Creatinine, mg/dL"])
    pd.testing.assert_frame_equal(tables(api.share(survival_study, tmp_path / "shared"), "survival")[0][0], outcomes)


@pytest.mark.parametrize(("lost", "has_column"), [(10, False), (12, False), (100, True)])
def test_a_handful_of_censored_patients_do_not_cost_the_other_columns_their_counts(survival_study, lost, has_column):
    rows = pd.DataFrame({"label": [np.nan] * lost + [0, 1] * 500, "split": "train"})
    by_outcome, _ = _divisions(survival_study, "survival", rows, np.arange(len(rows)))
    assert ("Censored" in by_outcome) == has_column and sum(by_outcome.values()).sum() == len(rows)


def test_new_patients_are_set_beside_the_training_patients(rescored):
    _, (splits, cells) = tables(rescored, "readmission")
    assert {"Train", "Test", "New", "SMD, new"} <= set(cells.columns)
    assert splits["SMD, new"].notna().sum() > 10
