"""A clinic's untidy export, in which weight rises before a return, from training to sharing."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.analysis.view import View
from engine.clinic.drivers import drivers_of
from engine.clinic.listed import census
from engine.clinic.patient import stays_of
from engine.clinic.present import HOME
from engine.inference.edit import Edit
from engine.inference.whatif import what_if
from engine.research.at_home import home_finding
from engine.study.reader import Study
from tests.engine.sources.hospital import save

TASK, TODAY, DAY = "home-round", pd.Timestamp("2026-06-05"), pd.Timedelta(days=1)
OPTIONS = {"task": TASK, "model": "logistic", "population": "all", "members": 2, "text_model": "none", "jobs": 1}
POUNDS_A_KG, NURSE = 2.20462, '=HYPERLINK("<b>Zebedee</b>")'


def export(seed, patients=400, gain=0.75):
    """Dates without times, and weights in pounds. Two patients in five return through the emergency department, after
    gaining so many kg on each of ten days. The patient "gaining" has put on 3 kg in the four days before today."""
    rng, ids = np.random.default_rng(seed), [f"{seed}-{number}" for number in range(patients)]
    first = pd.DataFrame({"patient_id": ids, "left": TODAY - rng.integers(1, 400, patients) * DAY})
    first["back"] = (first["left"] + rng.integers(8, 28, patients) * DAY).where(rng.random(patients) < 0.4)
    first["kg"] = rng.uniform(60, 100, patients)
    returns = first[first["back"] < TODAY - 4 * DAY].assign(left=lambda table: table["back"] + 3 * DAY)
    first = first[~(first["back"].between(TODAY - 4 * DAY, TODAY))]
    first.loc[patients] = "gaining", TODAY - 9 * DAY, pd.NaT, 80
    stays = pd.concat([first, returns], ignore_index=True)
    stays = stays[["patient_id"]].assign(
        stay_id=stays.index, admit_time=stays["left"] - 3 * DAY, discharge_time=stays["left"], age=70
    )
    days = first.merge(pd.Series(np.arange(30) * DAY, name="since"), "cross")
    days["time"] = days["left"] + days["since"]
    days = days[(days["time"] < TODAY) & ~(days["time"] >= days["back"])]
    rising = (10 - (days["back"] - days["time"]) / DAY).clip(0).fillna(0) * gain + rng.normal(0, 0.2, len(days))
    rising = rising.mask(days["patient_id"] == "gaining", 0.75 * (days["since"] / DAY - 4).clip(0))
    pounds = ((days["kg"] + rising) * POUNDS_A_KG).round(1)
    return {
        "stays": stays.assign(admission_type="emergency", died=(stays.index >= len(stays) - 10).astype(int)),
        "vitals": days[["patient_id", "time"]].assign(test="Weight", value=pounds, unit="lb"),
        "encounters": returns[["patient_id"]].assign(time=returns["back"] - DAY, setting="ED"),
        "roster": first[["patient_id"]].assign(Nurse=NURSE),
    }


def saved(folder, *arguments, **options):
    return save(export(*arguments, **options), folder, date_format="%d/%m/%Y")


@pytest.fixture(scope="module")
def study(once):
    return Study(once("weighed", lambda path: api.train(saved(path.with_name("weighed-data"), 0), path, **OPTIONS)))


def test_a_weight_gain_is_the_main_reason_and_what_if_agrees(study, tmp_path):
    api.predict(study, saved(tmp_path, 0), tmp_path / "risks.ndjson", as_of=TODAY.date(), browse=tmp_path / "list")
    morning = Study(tmp_path / "list")
    listed = census(morning, TASK, HOME).set_index("subject_id").loc["gaining"]
    assert re.fullmatch(r"Weight up 3 kg in four days, to 83 kg", listed["reason"]) and listed["change"] > 0

    stays = stays_of(morning, "gaining")
    row = int(np.flatnonzero(morning.rows(TASK)["stay"] == stays[-1])[-1])
    weight = drivers_of(morning, TASK, row, stays).concepts.iloc[0]
    without, lighter = (
        what_if(morning, TASK, row, [edit]).risk[0]
        for edit in (Edit(weight["key"], remove=True), Edit(weight["key"], 80))
    )
    assert listed["risk"] - without == pytest.approx(weight["effect"], rel=0.01) and lighter < listed["risk"]

    written = map(json.loads, (tmp_path / "risks.ndjson").read_text().splitlines())
    (today,) = (r for r in written if "gaining" in str(r["subject"]) and TASK in str(r["code"]))
    window = today["prediction"][0]["whenPeriod"]
    assert (window["start"][:16], window["end"][:16]) == ("2026-06-05T06:00", "2026-07-05T06:00")


def test_a_patient_in_an_emergency_department_is_listed_without_a_risk(study, tmp_path):
    tables, visit = export(0), {"patient_id": "gaining", "time": TODAY + DAY / 24, "setting": "ED"}
    tables["encounters"] = pd.DataFrame([visit])
    options = {"task": TASK, "as_of": TODAY.date(), "browse": tmp_path / "list", "jobs": 1}
    risks = api.predict(study, save(tables, tmp_path / "data"), **options).table
    listed = census(Study(tmp_path / "list"), TASK, HOME).set_index("subject_id").loc["gaining"]
    assert listed["away"] == "emergency department" and np.isnan(listed["risk"])
    assert "gaining" not in set(risks["subject_id"])


def test_the_verdict_says_whether_the_records_at_home_add_anything_also_with_folds(study, tmp_path):
    assert home_finding(study, View(TASK)).startswith("The records at home add to")
    unheralded = api.train(saved(tmp_path / "data", 1, gain=0), tmp_path / "study", folds=2, **OPTIONS)
    assert home_finding(unheralded, View(TASK)).startswith("The records at home add nothing")
    assert not unheralded.vocabulary.codes["code"].eq("emergency").any()  # each one led to its own admission


def test_shared_and_recalibrated_models_predict_at_home_and_hold_no_roster(study, tmp_path):
    other = saved(tmp_path / "other", 2)
    api.share(study, tmp_path / "shared")
    api.recalibrate(tmp_path / "shared", other, tmp_path / "recalibrated", other_site=True, task=TASK, jobs=1)
    own, given, mended = (
        api.predict(models, other, tmp_path / f"{number}.csv", as_of=TODAY.date(), task=TASK, jobs=1).table["risk"]
        for number, models in enumerate([study, tmp_path / "shared", tmp_path / "recalibrated"])
    )
    assert given.tolist() == pytest.approx(own.tolist()) and mended.tolist() != pytest.approx(own.tolist())
    api.predict(tmp_path / "shared", other, browse=tmp_path / "scored", jobs=1)
    assert home_finding(Study(tmp_path / "scored"), View(TASK)).startswith("The records at home add to")
    assert mended.corr(own, "spearman") > 0.999 and (study.roster["Nurse"] == NURSE).all()
    for file in (file for name in ("shared", "recalibrated") for file in (tmp_path / name).rglob("*.*")):
        content = pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
        assert b"Zebedee" not in content and b"Nurse" not in content
