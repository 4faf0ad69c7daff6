import hashlib
import json
import stat
from pathlib import Path

import pytest

from engine.errors import DataError
from engine.sources import fingerprint
from tests.engine.sources.hospital import TIDY, mimic4, read, save

SMALLEST = {
    "stays": TIDY["stays"][["patient_id", "stay_id", "admit_time", "discharge_time", "died"]],
    "diagnoses": TIDY["diagnoses"],
}


def test_stays_and_diagnoses_are_enough_and_absent_tables_are_reported(tmp_path):
    got = read(save(SMALLEST, tmp_path))
    assert len(got.stays) == got.count("Age missing") == 4
    assert got.records.provenance.absent_tables[:3] == ["procedures", "medications", "labs"]


def test_stays_alone_are_enough_in_parts_and_what_is_not_read_is_named(tmp_path):
    stays = TIDY["stays"].assign(site="North", bed="7")
    save({"stays/stays": stays[:2], "stays/stays (2)": stays[2:], "stays_by_ward": TIDY["labs"]}, tmp_path)
    (tmp_path / "labs.sav").touch()
    records = read(tmp_path).records
    assert records.stays["site"].tolist() == ["North"] * 4
    assert records.provenance.ignored_files == ["labs.sav", "stays_by_ward.csv"]
    assert records.provenance.ignored_columns == {"stays": ["bed"]}


def test_the_template_reads_with_nothing_unnamed_or_set_aside(tmp_path):
    got = read(Path(__file__).parents[3] / "docs" / "clinic-template", tmp_path)
    assert got.records.provenance.absent_tables == []
    assert got.count("Code absent") == 0
    assert not any(finding.rows for finding in got.records.provenance.findings if finding.set_aside)
    assert {"NT-proBNP", "Troponin T", "Pneumonia, unspecified organism"} <= set(got.events["name"])


def test_only_a_private_events_file_is_left_behind(tmp_path, monkeypatch):
    data, out = save(SMALLEST, tmp_path / "data"), tmp_path / "out"
    out.mkdir()
    monkeypatch.chdir(out)
    read(Path("../data"), Path())
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in out.iterdir()] == [("events.out", 0o600)]
    assert len(list(data.iterdir())) == 2


def test_fingerprints_cover_the_files_that_are_read_and_no_others(tmp_path):
    save({"deep/stays": TIDY["stays"], "diagnoses": TIDY["diagnoses"], "notes": TIDY["labs"]}, tmp_path)
    assert fingerprint(tmp_path) == {
        name: hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in ("deep/stays.csv", "diagnoses.csv")
    }


def test_data_is_synthetic_only_while_every_file_is_as_simulated(tmp_path):
    save(SMALLEST, tmp_path)
    (tmp_path / "simulation.json").write_text(json.dumps({"files": fingerprint(tmp_path)}))
    assert read(tmp_path).records.provenance.synthetic
    save({"labs": TIDY["labs"]}, tmp_path)
    assert not read(tmp_path).records.provenance.synthetic


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({}, "cannot be opened"),
        ({"notes": TIDY["labs"]}, "holds no known tables.*admissions.*stays"),
        ({"admissions": mimic4(TIDY)["admissions"]}, "has no patients or diagnoses_icd table"),
        (TIDY | {"stays (2)": TIDY["stays"]}, r"twice, as stays \(2\).csv and stays.csv"),
        (
            TIDY | {"Copy of labs (north)": TIDY["labs"]},
            r"Copy of labs \(north\).csv looks like more of the labs table",
        ),
        (TIDY | mimic4(TIDY), "both MIMIC and clinic export"),
        (TIDY | {"old/labs": TIDY["labs"]}, "twice, as labs.csv and old/labs.csv"),
        (TIDY | {"stays": TIDY["stays"].assign(admit_time=None)}, r"no usable stay \(no admission time: 4\)"),
        (TIDY | {"stays": TIDY["stays"].assign(stay_id="1")}, "one id to separate stays"),
    ],
)
def test_a_folder_that_cannot_be_used_is_explained(tables, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(save(tables, tmp_path / "data"), tmp_path)
