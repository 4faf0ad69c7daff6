"""Calibration fitted again, on a hospital whose readmissions have risen."""

import shutil

import numpy as np
import pytest

from engine import api
from engine.analysis.reference_risks import typical_risk
from engine.cli.tables import show_recalibration
from engine.clinic.facts import study_warnings
from engine.cohort.splits import recalibrating
from engine.errors import DataError, HeartGraphError
from engine.inference import site_calibration
from engine.research.facts_label import facts_label
from engine.study.reader import Study
from tests.engine.hospitals import DRIFT, HOSPITAL, TASK

SINCE = DRIFT["drift_from"]


@pytest.fixture(scope="module")
def models(hospitals, once):
    def make(out):
        api.recalibrate(hospitals / "study", hospitals / "drifted", out, since=SINCE, jobs=1)

    return Study(once("recalibrated", make))


def test_it_mends_the_level_and_shows_that_on_other_patients(hospitals, models, capsys):
    record, scored = models.task(TASK).recalibration, Study(hospitals / "drifted-scored")
    for model in "logistic", "prevalence":
        before, after = record.before[model]["observed_expected"], record.after[model]["observed_expected"]
        assert before.low > 1.5 and after.low < 1 < after.high
    assert record.after["logistic"]["auroc"].value == pytest.approx(record.before["logistic"]["auroc"].value)

    rows = scored.rows(TASK).assign(logit=scored.scores(TASK).mean_logit).join(scored.stays["subject_id"], on="stay")
    rows = rows.iloc[scored.held_out(TASK)].query(f"prediction_time >= '{SINCE}'")
    rows = rows.assign(risk=models.model(TASK).calibrators[0].risks(rows["logit"]))
    fit, check = rows[recalibrating(rows["subject_id"])], rows[~recalibrating(rows["subject_id"])]
    assert (record.patients, record.checked_on) == (fit["subject_id"].nunique(), check["subject_id"].nunique())
    assert fit["risk"].mean() == pytest.approx(fit["label"].mean(), abs=0.003)
    assert record.after["logistic"]["brier"].value == pytest.approx(((check["risk"] - check["label"]) ** 2).mean())
    assert typical_risk(models, TASK) == pytest.approx(check["label"].mean())

    show_recalibration(models)
    assert f"on {record.checked_on} patients whom it did not use" in capsys.readouterr().out


def test_predict_and_the_pages_use_it_and_say_so(hospitals, models, tmp_path, capsys):
    found = api.predict(models, hospitals / "drifted", browse=tmp_path / "scored", model="logistic", jobs=1)
    new, old = Study(tmp_path / "scored"), Study(hospitals / "drifted-scored")
    assert not models.has_patients
    np.testing.assert_array_equal(new.scores(TASK).logits, old.scores(TASK).logits)
    assert found.table["risk"].mean() > 1.5 * old.scores(TASK).risk.mean()
    assert set(found.table["study"]) == {models.models_id} != {old.models_id}
    assert not found.validation
    assert "recalibrated on these very files" in " ".join("".join(capsys.readouterr()).split())
    assert "Recalibrated models." in study_warnings(new) and "Recalibrated models." not in study_warnings(old)
    assert "Dec 2025 to May 2026" in facts_label(new, TASK)["Recalibrated"][0]


def test_a_later_export_gives_none_of_the_rows_that_were_learnt_from(hospitals, tmp_path, monkeypatch):
    monkeypatch.setattr(site_calibration, "FEWEST_TO_FIT", 10_000)
    api.simulate(tmp_path / "later", 900, seed=1, **HOSPITAL)
    study, parts, used = Study(hospitals / "study"), site_calibration.Site.parts, []

    def watched(site, cohort):
        fit, check = parts(site, cohort)
        stays = cohort.rows["stay"].iloc[[*fit.rows, *check.rows]]
        used.append(set(site.prepared.timeline.records.stays["hadm_id"].iloc[stays]))
        return fit, check

    monkeypatch.setattr(site_calibration.Site, "parts", watched)
    for source, message in [(study, "Too few events"), (api.share(study, tmp_path / "shared"), "--other-site")]:
        with pytest.raises(DataError, match=message):
            api.recalibrate(source, tmp_path / "later", tmp_path / "out", jobs=1)
        assert len(used[-1]) > 100
        assert not used[-1] & set(study.stays["hadm_id"].iloc[study.rows(TASK).query("split == 'train'")["stay"]])
    assert not (tmp_path / "out").exists()


def test_records_unlike_the_studys_are_refused(hospitals, tmp_path):
    api.simulate(tmp_path / "data", 60, seed=5, **HOSPITAL)
    (tmp_path / "data" / "export" / "labs.csv.gz").unlink()
    with pytest.raises(DataError, match=r"no calibration can mend that.\n- 0% of these stays have labs"):
        api.recalibrate(hospitals / "study", tmp_path / "data", tmp_path / "out", jobs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "1/2/2026"}, "--since should be a date"),
        ({"task": "next-diagnoses"}, "Only yes-or-no tasks"),
        ({"out": "demo"}, "replace the study itself"),
    ],
)
def test_bad_options_are_refused_before_anything_is_read(past_study, tmp_path, options, message):
    study = shutil.copytree(past_study.folder, tmp_path / "demo") if "out" in options else past_study
    with pytest.raises(HeartGraphError, match=message):
        api.recalibrate(study, tmp_path / "absent", tmp_path / options.pop("out", "out"), **options)
