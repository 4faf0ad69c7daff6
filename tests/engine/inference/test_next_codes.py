import numpy as np
import pytest
from scipy.special import expit

from engine import api
from engine.config import load_settings
from engine.evaluation.ranking import CodeTally
from engine.inference import next_codes
from engine.inference.ensemble import Ensemble, EnsemblePart
from engine.models.contract import Shape
from engine.pipeline.prepare import prepare
from engine.research.blocks import Chart, Table
from engine.research.many_outputs import code_calibration
from engine.research.section import View
from engine.study.reader import Study
from engine.training.members import fit_members, member_splits
from tests.engine.designs import clinic

TASK = "next-diagnoses"


@pytest.fixture(scope="module")
def study(once, simulated):
    options = {"task": TASK, "members": 3, "epochs": 2, "text_model": "none", "jobs": 1, "drr": {"hidden": 8}}
    return Study(once("next-codes", lambda path: api.train(simulated, path, **options)))


def test_the_blend_leads_and_each_model_has_its_size(study):
    sizes = {name: model.parameters for name, model in study.task(TASK).models.items()}
    outputs, tokens = len(study.task(TASK).outputs), len(study.vocabulary.tokens)
    assert list(sizes) == ["code-blend", "low-rank", "repeat", "drr", "prevalence"]
    assert sizes["low-rank"] == (2 * tokens + outputs + 3) * 16 + 4 * outputs + 6
    assert sizes["code-blend"] == sizes["low-rank"] + 3 * outputs
    assert sizes["prevalence"] == outputs


@pytest.mark.parametrize("model", ["code-blend", "drr"])
def test_calibration_counts_the_listed_codes_of_test_patients_alone(study, model):
    blocks = code_calibration(study, View(TASK, model))
    bins = next(block.frame for block in blocks if isinstance(block, Table))
    listed = study.ranked(TASK, model=model).join(study.rows(TASK), on="row").query("split == 'test' and label.notna()")
    for kind, own in ("New", listed[~listed["recurring"]]), ("Recurring", listed[listed["recurring"]]):
        found = bins[bins["kind"] == kind]
        assert found["listed"].sum() == len(own)
        assert found["listed"] @ found["value"] == pytest.approx(own["happened"].sum())
        assert found["listed"] @ found["predicted"] == pytest.approx(own["risk"].sum(), rel=1e-4)
    assert all(block.drawn("svg") for block in blocks if isinstance(block, Chart))


def test_the_threshold_does_not_hang_on_the_calibrations_sample(simulated, tmp_path, monkeypatch):
    options = {"task": TASK, "model": "repeat", "calibration": "none", "text_model": "none", "jobs": 1}
    prepared = prepare(simulated, settings := load_settings(**options), tmp_path / "events")
    cohort, examples = prepared.cohorts[0], prepared.built.examples[TASK]
    members = fit_members("repeat", settings, *member_splits(cohort, examples, settings), "cpu")
    running = Ensemble(Shape.of(examples), [EnsemblePart("repeat", settings, [one.state for one in members])]).on("cpu")
    tally = CodeTally(len(cohort.outputs))
    for fold in range(10):
        rows = examples.take(np.flatnonzero(cohort.rows["fold"] == fold))
        tally.add(expit(running.logits(rows)[:, fold]), rows.labels.toarray(), rows.labels.sum(axis=1).astype(int))
    monkeypatch.setattr(next_codes, "_CALIBRATION_PAIRS", len(cohort.outputs))
    assert next_codes.calibrate_codes(running, cohort, examples, "none")[1] == tally.best_threshold()


def test_a_code_that_came_after_the_prediction_is_new(tmp_path):
    data = clinic.written(clinic.records(0), tmp_path / "data")
    recalls = api.train(data, tmp_path / "study", task=TASK, model="prevalence", **clinic.QUICK).recalls(TASK)
    assert set(recalls["new_only_recall_10"].dropna()) == {1}  # there are only six codes
