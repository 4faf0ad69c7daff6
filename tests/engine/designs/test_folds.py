import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.rows import usable
from engine.evaluation.metrics import auroc
from engine.evaluation.summary import summarise
from engine.experiments.logbook import mismatch
from engine.research.comparison_page import over_repeats
from engine.research.design import more_folds
from engine.research.section import View
from engine.research.spread import across_fits
from engine.study.reader import Study
from engine.training import cross_validation, ensembles
from engine.wording import written
from tests.engine.designs.clinic import QUICK
from tests.engine.reporting.checks import assert_publishable
from tests.engine.research.studies import table

TASK = "readmission"
SIMPLE = QUICK | {"task": TASK, "model": ["logistic", "prevalence"], "members": 10}


@pytest.fixture(scope="session")
def study(once, clinic):
    return Study(once("fold-study", lambda path: api.train(clinic, path, folds=2, repeats=3, **SIMPLE)))


def test_a_fold_has_the_scores_of_a_study_that_never_saw_it(study, clinic, tmp_path):
    tested = study.test_folds[:, 1] == 0
    given = pd.DataFrame({"subject_id": study.stays["subject_id"], "split": np.where(tested, "test", "train")})
    given.to_parquet(tmp_path / "split.parquet")
    alone = api.train(clinic, tmp_path / "alone", split=tmp_path / "split.parquet", seed=1, **SIMPLE)
    rows = alone.held_out(TASK)
    pooled, own = study.tested_scores(TASK, repeat=1).take(rows), alone.scores(TASK).take(rows)
    np.testing.assert_allclose([pooled.risk, pooled.low, pooled.high], [own.risk, own.low, own.high])
    assert own.calibrated
    assert not np.allclose(own.risk, study.scores(TASK).risk[rows], atol=0.01)
    line = table(across_fits(study, View(TASK)), "Scores by test fold").shown.set_index("Fit").loc["Repeat 2, Fold 1"]
    assert line["AUROC"] == written(alone.model(TASK).summary["auroc"])
    assert str(tmp_path) not in (alone.folder / "manifest.json").read_text()
    assert "--folds 5 in place of this split" in more_folds(alone)
    assert not more_folds(study)


def test_scores_are_means_over_repeats_which_count_as_no_more_patients(study):
    rows = study.tested_rows(TASK)
    assert (len(rows), len(study.held_out(TASK))) == (usable(study.rows(TASK)).sum(), 0)
    labels, patients = study.rows(TASK)["label"][rows], study.stays["subject_id"][study.rows(TASK)["stay"][rows]]
    risks = [study.tested_scores(TASK, repeat=repeat).risk[rows] for repeat in range(3)]
    entry = study.model(TASK)
    assert entry.summary["auroc"].value == pytest.approx(np.mean([auroc(labels, one) for one in risks]))
    assert entry.summary["auroc"] == entry.verdict.score
    each = [auroc(labels, one) for one in risks]
    shown = table(over_repeats(study, View(TASK)), "Mean (SD) over repeats").shown
    assert shown["AUROC"][0] == f"{np.mean(each):.3f} ({np.std(each, ddof=1):.3f})"
    once, thrice = (summarise(labels, np.column_stack(risks[:1] * times), patients) for times in (1, 3))
    for name, found in once.items():
        assert (found.low, found.high) == pytest.approx((thrice[name].low, thrice[name].high))


def test_the_kept_models_predict_and_never_validate_on_their_own_patients(study, clinic, tmp_path):
    found = api.predict(study, clinic, model="logistic", jobs=1, browse=tmp_path / "scored")
    assert set(found.table["split"]) == {"train"}
    assert found.validation[TASK, "logistic"]["auroc"].value is None
    np.testing.assert_allclose(found.table["risk"], study.scores(TASK).risk, atol=1e-6)
    assert not Study(tmp_path / "scored").pooled
    shared = api.share(study, tmp_path / "shared")
    assert shared.model(TASK).summary | {"f1": None} == study.model(TASK).summary | {"f1": None}
    assert not [name for name in shared.manifest.files if "repeat-" in name or "fold" in name]


def test_the_report_names_the_design_and_shows_the_spread(study, tmp_path):
    api.report(study, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for words in "Development and 2-fold cross-validation", "AUROC by test fold", "Mean (SD) over repeats":
        assert words in page
    assert "nternal validation, on" not in page


def test_repeats_without_folds_keep_the_test_patients_and_the_first_repeats_models(clinic, tmp_path):
    study = api.train(clinic, tmp_path / "study", repeats=2, **SIMPLE | {"members": 3})
    first, second = (study.tested_scores(TASK, repeat=repeat).risk for repeat in range(2))
    assert study.tested_rows(TASK).tolist() == study.held_out(TASK).tolist() != []
    np.testing.assert_array_equal(first, study.scores(TASK).risk)
    assert not np.allclose(first, second)


def test_a_search_takes_the_split_and_says_that_it_saw_a_fold_studys_patients(study, clinic, tmp_path):
    options = {name: QUICK[name] for name in QUICK.keys() - {"members"}} | {"task": TASK, "grid": {"dim": [8]}}
    (found,) = api.search(clinic, tmp_path / "search", split="site:North", **options)
    elsewhere = ~study.stays["subject_id"].isin(study.stays.query("site == 'North'")["subject_id"])
    assert found.setup.training_patients <= 0.81 * study.stays["subject_id"][elsewhere].nunique()
    assert 'split = "site:North"' in found.config(0)
    assert "folds differs" in mismatch(found.setup, study.manifest)


def test_an_interrupted_study_resumes_at_its_fold(clinic, tmp_path, monkeypatch):
    options = QUICK | {"task": "next-diagnoses", "model": "repeat", "folds": "sites:2"}
    fit, run_jobs, fitted = cross_validation.CrossValidation._fit, ensembles.run_fitting_jobs, []

    def until_the_second(plan, draft, settings, repeat, fold):
        if fold:
            raise KeyboardInterrupt
        return fit(plan, draft, settings, repeat, fold)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(cross_validation.CrossValidation, "_fit", until_the_second)
        api.train(clinic, tmp_path / "study", **options)
    monkeypatch.setattr(
        ensembles, "run_fitting_jobs", lambda jobs, *rest: fitted.append(len(jobs)) or run_jobs(jobs, *rest)
    )
    study = api.train(clinic, tmp_path / "study", **options)
    assert fitted == [0, 0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
    recalls = study.recalls("next-diagnoses")
    assert recalls["row"].tolist() == study.tested_rows("next-diagnoses").tolist()
    assert study.model("next-diagnoses").summary["recall_10"].value == pytest.approx(recalls["recall_10"].mean())


def test_the_spread_is_exported_and_every_figure_of_folds_and_repeats_can_be_drawn(study):
    exhibits = api.exhibits(study)
    assert "repeated 3 times" in exhibits[f"{TASK}/performance/scores-by-test-fold"].caption
    assert_publishable([*exhibits.under(f"{TASK}/performance"), *exhibits.under(f"{TASK}/comparison")])
