"""A hospital's export, with its visits and its roster, from training to sharing."""

import shutil

import pandas as pd
import pytest

from engine import api
from engine.clinic.drivers import drivers_of
from engine.clinic.focus import Focus
from engine.clinic.patient import seen_by, stays_of
from engine.clinic.record import lab_results
from engine.figures.patient_charts import lab_trends
from engine.graph.vocabulary import code_keys
from engine.inference.edit import Edit
from engine.inference.whatif import what_if
from engine.schema import as_in_stay
from engine.sources import fingerprint
from engine.study import files
from engine.study.reader import Study
from tests.engine.hospitals import TASK
from tests.engine.sources.hospital import save

OPTIONS = {"task": TASK, "population": "all", "members": 1, "text_model": "none", "jobs": 1, "model": "logistic"}


def test_a_result_from_between_stays_moves_the_risk_and_is_named_as_such(hospitals):
    study = Study(hospitals / "study")
    drivers = pd.read_parquet(study.path(files.of_task(TASK, files.DRIVERS))).join(study.codes, on="code_id")
    row, stay = drivers[drivers["system"].isin(["lab measure", "vital measure"])].iloc[0][["row", "stay"]]
    told = drivers_of(study, TASK, row, stays_of(study, study.stays["subject_id"][stay])).concepts
    first = told[told["system"].isin(["lab measure", "vital measure"])].iloc[0]
    assert first["name"].endswith(" (between stays)") and first["where"].startswith("Before ")
    record = Focus.on(study, study.stays["subject_id"][stay], next(iter(study.tasks))).record
    drawn = lab_results(record, code_keys(as_in_stay(told))[first.name])
    points = lab_trends({"": drawn}, record.calendar).data[-1]
    assert [symbol.endswith("-open") for symbol in points.marker.symbol] == drawn["outside"].tolist()
    assert any(text.endswith("between stays") for text in points.text)
    without = what_if(study, TASK, row, [Edit(first["key"], remove=True, stay=int(first["stay"]))])
    assert study.scores(TASK).risk[row] - without.risk[0] == pytest.approx(first["effect"], rel=0.01)


def test_a_roster_is_only_shown_and_a_model_reads_no_sort_of_record_that_it_never_learnt(tmp_path):
    stays = pd.DataFrame({"patient_id": [f"p{n // 2}" for n in range(120)], "stay_id": range(120), "died": 0})
    stays["admit_time"] = pd.date_range("2020-01-01 09:00", periods=120, freq="5D")
    stays["discharge_time"] = stays["admit_time"] + pd.Timedelta(days=2)
    roster = pd.DataFrame({"patient_id": stays["patient_id"].unique(), "name": "Zebedee Quux", "Zebedee's kin": "A"})
    plain, named = (
        save({"stays": stays}, tmp_path / "plain"),
        save({"stays": stays, "roster": roster}, tmp_path / "named"),
    )
    study = api.train(named, tmp_path / "study", **OPTIONS)
    assert study.roster.loc["p1", "name"] == "Zebedee Quux"
    assert study.manifest.provenance.fingerprints == fingerprint(plain)

    visits = pd.DataFrame({"patient_id": ["p0"], "time": "2019-12-01 09:00", "setting": "emergency"})
    save({"encounters": visits}, named)
    api.predict(study, named, tmp_path / "risks.csv", browse=tmp_path / "scored", jobs=1)
    scored = Study(tmp_path / "scored")
    assert scored.scores(TASK).risk == pytest.approx(study.scores(TASK).risk, abs=1e-6)
    assert not seen_by(scored, TASK, 0).query("kind == 'outside'")["linked"].item()

    api.share(study, tmp_path / "shared")
    api.report(study, tmp_path / "report.html")
    shutil.rmtree(named)
    holding = [
        file.relative_to(tmp_path).as_posix()
        for file in sorted(tmp_path.rglob("*.*"))
        if b"Zebedee" in (pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes())
    ]
    assert holding == ["scored/records/roster.parquet", "study/records/roster.parquet"]
