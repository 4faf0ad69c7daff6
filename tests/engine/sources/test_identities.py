import pandas as pd
import pytest

from engine.terminology.measurements import identify
from tests.engine.sources.hospital import read, save


def hospital(folder, labs=(), codes=("I50.9",), **options):
    ids = {"patient_id": "1", "stay_id": "1"}
    stay = ids | {"admit_time": "2024-01-01 08:00", "discharge_time": "2024-01-05 12:00", "died": 0}
    results = pd.DataFrame(labs, columns=["test", "value", "unit", "low", "high"]).assign(**ids)
    tables = {
        "stays": pd.DataFrame([stay]),
        "diagnoses": pd.DataFrame(ids | {"icd_code": list(codes), "icd_version": 10}),
        "labs": results.assign(time=pd.date_range("2024-01-02 09:00", periods=len(results), freq="min")),
    }
    return read(save(tables, folder), **{"terminology": "standard"} | options)


def test_results_and_their_ranges_are_converted_and_impossible_ones_set_aside(tmp_path):
    labs = [
        ("CREAT", 106, "µmol/L", 44, 97),
        ("Creatinine", 1.2, "mg/dl", 0.5, 1.1),
        ("Creatinine", 130, None, None, None),
        ("Creatinine", -2, "mg/dL", None, None),
        ("EF", 0.35, None, None, None),
        ("LVEF", 35, None, None, None),
        ("Temp", 98.6, None, None, None),
        *[("Na", 137_000, "mmol/L", None, None)] * 2,
    ]
    got = hospital(tmp_path, labs)
    known = got.events[got.events["system"] == "measure"]
    assert known[["kind", "code", "unit"]].drop_duplicates().to_numpy().tolist() == [
        ["lab", "creatinine", "mg/dL"],
        ["vital", "ejection-fraction", "%"],
        ["vital", "temperature", "°C"],
    ]
    assert known["value"].tolist() == pytest.approx([1.2, 1.2, 35, 35, 37])
    assert len(known[:2].drop_duplicates(["value", "low", "high", "abnormal"])) == 1
    assert got.events.query("system == 'test'")["value"].tolist() == [130] and got.count("Well-known test") == 1
    assert (got.count("Impossible result,"), got.count("Impossible result for Sodium")) == (1, 2)


@pytest.mark.parametrize("terminology", ["standard", "source"])
def test_specimen_notes_and_lethal_results_are_set_aside_except_for_an_older_study(tmp_path, terminology):
    labs = [
        ("Sodium", 14, "mmol/L"),
        ("Sodium", 140, "mmol/L"),
        ("Icterus index", 1, ""),
        ("Blue top hold", "HOLD", ""),
    ]
    labs = [(*result, None, None) for result in labs]
    today, older = (hospital(tmp_path / str(n), labs, terminology=terminology, edition=n) for n in (2, 1))
    assert today.of("1", "lab")["value"].tolist() == [140] and today.count("Held tube") == 2
    assert len(older.of("1", "lab")) == 4


def test_national_marks_are_dropped_and_a_ruled_out_diagnosis_is_none(tmp_path):
    got = hospital(
        tmp_path, codes=["I50.13 G", "I11.0†", "I43.1*", "N18.3!", "I63.4GL", "I21.4 A", "J18.9 V", "I21.A1"]
    )
    diagnoses = got.of("1", "diagnosis").set_index("code")["name"]
    assert diagnoses.index.tolist() == ["I110", "I21A1", "I431", "I5013", "I634", "N183"]
    assert diagnoses["I110"] == "Hypertensive heart disease with heart failure" and got.count("Diagnosis marked") == 2


def test_every_item_of_physionet_2012_has_an_identity(real_data):
    items = pd.read_parquet(real_data / "physionet2012/labs.parquet", columns=["test", "unit"]).drop_duplicates()
    found = [identify("test", test.lower(), unit) for test, unit in items.fillna("").to_numpy()]
    assert all(each.conversions for each in found) and len({each.measurement.code for each in found}) == 38
