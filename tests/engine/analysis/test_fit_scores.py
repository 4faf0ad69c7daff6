import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from engine import api
from engine.analysis import fit_scores, headlines
from engine.analysis.held_out import held_out, held_out_by_output, stacked
from engine.analysis.view import View
from engine.evaluation.sample import Patients
from engine.research.spread import across_fits
from engine.study.reader import Study
from tests.engine.research.studies import prose

SUBTYPES, DIAGNOSES, BINARY = "heart-failure-subtypes", "next-diagnoses", "readmission"


@pytest.fixture(scope="module")
def study(once, simulated):
    """Three folds of each kind of task, which stores its intervals as a large study would."""

    def train(path):
        options = {"folds": 3, "members": 2, "text_model": "none", "population": "all", "jobs": 1}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(headlines, "FEWEST_ROWS_TO_STORE", 0)
            api.train(simulated, path, task=[SUBTYPES, DIAGNOSES, BINARY], model=["logistic", "repeat"], **options)

    return Study(once("three-folds", train))


def folds_of(study, task):
    return study.test_folds[study.rows(task)["stay"].to_numpy()[study.tested_rows(task)], 0]


def test_the_folds_and_their_pool_are_scored_on_the_same_subtypes(study):
    view, shared = View(SUBTYPES), fit_scores.shared_outputs(study, SUBTYPES)
    outputs, folds = held_out_by_output(study, view), folds_of(study, SUBTYPES)
    labels, risks, _ = stacked(outputs)
    assert 0 < len(shared) < sum(not output.sample.reason for output in outputs)

    def macro(rows):
        return roc_auc_score(labels[rows][:, shared], risks[rows][:, shared, 0])

    assert fit_scores.headline_by_fit(study, view).tolist() == pytest.approx([macro(folds == k) for k in range(3)])
    assert fit_scores.pooled_headline(study, view)["value"][0] == pytest.approx(macro(folds >= 0))
    assert f"on the {len(shared)} subtype" in prose(across_fits(study, view))


@pytest.mark.parametrize("task", [BINARY, DIAGNOSES])
def test_a_fold_that_is_too_small_to_judge_is_not_in_the_pool_either(study, monkeypatch, task):
    view, judged = View(task, study.task(task).lead), folds_of(study, task) != 2
    by_fit = fit_scores.headline_by_fit(study, view)
    monkeypatch.setattr(fit_scores, "headline_by_fit", lambda *_: by_fit.mask(by_fit.index == "Fold 3"))
    if task == BINARY:
        labels, risks, _ = held_out(study, view).arrays
        expected = roc_auc_score(labels[judged], risks[judged])
    else:
        expected = np.nanmean(study.recalls(task)["recall_10"][judged])
    assert fit_scores.pooled_headline.compute(study, view)["value"][0] == pytest.approx(expected)


def test_stored_intervals_are_the_computed_ones_and_spare_the_pages_their_resampling(study, monkeypatch):
    stored, computed = Study(study.folder), Study(study.folder)
    others = {name: checksum for name, checksum in study.manifest.files.items() if "/intervals-" not in name}
    computed.manifest = computed.manifest.model_copy(update={"files": others})
    names = [f"{task}/{page}" for task in study.tasks for page in ("performance", "comparison", "cohort")]
    names.append(f"{BINARY}/monitoring")

    def tables(opened):
        blocks = (named for name in names for named in api.exhibits(opened).under(name))
        return {name: block.shown.to_csv() for name, block, _ in blocks if hasattr(block, "shown")}

    expected = tables(computed)
    monkeypatch.delattr(Patients, "resample")
    assert tables(stored) == expected
    stored.verify()


def test_shared_models_take_no_stored_intervals(study, tmp_path):
    assert not [name for name in api.share(study, tmp_path / "shared").manifest.files if "/intervals-" in name]
