import pandas as pd

from engine.cohort.outputs import SUBTYPES, in_condition, subtype_matrix
from engine.config import load_settings
from engine.config.definitions import Codes
from engine.pipeline.prepare import prepare
from tests.engine.models.scoring import points_of
from tests.engine.sources.hospital import save


def prepared(folder, **options):
    settings = load_settings(tasks=["readmission"], population="all", text_model="none", min_patients=1, **options)
    return prepare(folder, settings, folder / "events.parquet")


def lace_points(examples, **rules):
    return points_of("lace", examples, **rules).sum(axis=1)


def brief_stays(count):
    ids = {"patient_id": range(count), "stay_id": range(count)}
    times = {"admit_time": "2150-01-01 08:00", "discharge_time": "2150-01-01 20:00"}
    return pd.DataFrame(ids | times | {"died": 0, "admission_type": "elective"})


def test_a_condition_counts_alike_by_name_and_by_snomed_except_in_an_older_study(tmp_path):
    points = {"name:Diabetes": 1, "name:HFmrEF": 2, "name:Previous MI": 1, "SNOMED:26929004": 3, "name:No dementia": 0}
    stays = brief_stays(len(points))
    systems, codes = zip(*(key.split(":") for key in points), strict=True)
    diagnoses = stays[["patient_id", "stay_id"]].assign(icd_code=codes, icd_version=systems)
    today = prepared(save({"stays": stays, "diagnoses": diagnoses}, tmp_path))
    assert lace_points(today.built.examples["readmission"]).tolist() == list(points.values())
    assert today.timeline.heart_failure.tolist() == [False, True, False, False, False]
    codes = today.timeline.records.codes
    for listed in Codes(icd9=["250"]), Codes(icd10=["E11"]), Codes(snomed=["73211009"]):
        assert codes["code"][in_condition(codes, listed)].tolist() == ["diabetes"]
    assert not in_condition(codes, Codes(icd10=["E112", "I21"])).any()
    assert subtype_matrix(codes, today.settings.heart_failure).indices.tolist() == [list(SUBTYPES).index("4289")]
    assert not lace_points(prepared(tmp_path, terminology_edition=1).built.examples["readmission"]).any()


def test_lace_counts_the_emergency_visits_of_the_six_months_before_admission(tmp_path):
    stays = brief_stays(3)
    visits = [(0, "2149-12-01", "emergency"), (0, "2149-08-01", "emergency"), (0, "2149-06-01", "emergency")]
    visits += [(1, "2149-12-01", "clinic"), (1, "2150-01-05", "emergency"), (1, "2149-12-31", "emergency")]
    visits += [(2, f"2149-11-0{day}", "emergency") for day in range(1, 7)]
    encounters = pd.DataFrame(visits, columns=["patient_id", "time", "setting"])
    diagnoses = stays[["patient_id", "stay_id"]].assign(icd_code="J189", icd_version=10)
    tables = {
        "stays": stays,
        "diagnoses": diagnoses,
        "encounters": encounters.assign(time=encounters["time"] + " 12:00"),
    }
    examples = prepared(save(tables, tmp_path)).built.examples["readmission"]
    assert lace_points(examples).tolist() == [2, 0, 4]
    assert not lace_points(examples, counts_visits=[0]).any()


def test_lace_adds_up_as_published(tmp_path):
    (tmp_path / "admissions.csv").write_text(
        "subject_id,hadm_id,admittime,dischtime,admission_type,hospital_expire_flag\n"
        "1,1,2150-01-01 08:00,2150-01-01 20:00,ELECTIVE,0\n"
        "1,2,2150-02-01 08:00,2150-02-06 09:00,EW EMER.,0\n"
        "1,3,2150-05-01 08:00,2150-05-20 09:00,EW EMER.,0\n"
        "1,4,2151-05-01 08:00,2151-05-03 09:00,EW EMER.,0\n"
    )
    (tmp_path / "patients.csv").write_text("subject_id,gender,anchor_age,anchor_year\n1,F,70,2150\n")
    (tmp_path / "diagnoses_icd.csv").write_text(
        "subject_id,hadm_id,icd_code,icd_version\n1,1,25000,9\n1,2,4280,9\n1,3,E1122,10\n"
    )
    built = prepared(tmp_path, seed=2).built
    assert lace_points(built.examples["readmission"]).tolist() == [0 + 0 + 1, 4 + 3 + 3, 7 + 3 + 5 + 1, 2 + 3 + 5]


def test_lace_counts_whos_codes_hypertensive_heart_failure_and_aids(tmp_path):
    points = {"E149": 1, "E122": 2, "I110": 2, "F001": 3, "B20": 5, "C449": 0}
    ids = list(enumerate(points))
    (tmp_path / "stays.csv").write_text(
        "patient_id,stay_id,admit_time,discharge_time,died,admission_type\n"
        + "".join(f"{n},{n},2150-01-01 08:00,2150-01-01 20:00,0,elective\n" for n, _ in ids)
    )
    (tmp_path / "diagnoses.csv").write_text(
        "patient_id,stay_id,icd_code,icd_version\n" + "".join(f"{n},{n},{code},10\n" for n, code in ids)
    )
    built = prepared(tmp_path).built
    assert lace_points(built.examples["readmission"]).tolist() == list(points.values())
