import pandas as pd
import pytest

from engine.errors import DataError
from tests.engine.sources.hospital import TIDY, meds, mimic4, read, save, table


def test_without_stay_ids_an_admission_ends_at_the_next_discharge(tidy, tmp_path):
    tables = meds(TIDY)
    tables["data/train/0"] = tables["data/train/0"].drop(columns="hadm_id")
    got = read(save(tables, tmp_path))
    assert got.stays["hadm_id"][0] == "1-20200102T100000"
    pd.testing.assert_frame_equal(got.events.drop(columns="hadm_id"), tidy("meds").events.drop(columns="hadm_id"))


def test_without_stay_ids_a_missing_discharge_is_not_taken_from_the_next_stay(tmp_path):
    data = table("""
        subject_id,time,code
        1,2020-01-01 10:00,HOSPITAL_ADMISSION
        1,2020-03-01 10:00,HOSPITAL_ADMISSION
        1,2020-03-05 10:00,HOSPITAL_DISCHARGE""")
    assert read(save({"data/0": data}, tmp_path)).stays["discharge_missing"].tolist() == [True, False]


def test_newer_spellings_splits_and_deaths_are_read_and_other_codes_counted(tmp_path):
    data = table("""
        subject_id,time,code,numeric_value
        1,2020-01-01 10:00,HOSPITAL_ADMISSION,
        1,2020-01-01 11:00,LAB//SPECIMEN_COLLECTED//50971,
        1,2020-01-01 12:00,LAB//RESULT//50971//mEq/L,4.5
        1,2020-01-01 12:00,LAB//220045//bpm,80
        1,2020-01-01 12:00,LAB//224093//UNK,
        1,2020-01-01 13:00,MEDICATION//Heparin//Not Given,
        1,2020-01-01 13:00,MEDICATION//STOP//Heparin,
        1,2020-01-02 09:00,MEDS_DEATH,
        1,2020-01-02 10:00,HOSPITAL_DISCHARGE//UNK,
        2,2020-01-01 10:00,HOSPITAL_ADMISSION,
        2,2020-01-02 10:00,HOSPITAL_DISCHARGE//HOSPICE,
        2,2020-01-03 00:00,MEDS_DEATH,""")
    got = read(save({"data/0": data, "metadata/subject_splits": table("subject_id,split\n1,held_out")}, tmp_path))
    events = got.events.query("kind != 'context'")
    assert events[["kind", "value"]].to_numpy().tolist() == [["lab", 4.5], ["vital", 80]]
    assert got.stays["died"].tolist() == [True, False]
    assert got.stays["source_split"].fillna("").tolist() == ["held_out", ""]
    assert [got.count(issue) for issue in ("Specimen", "Intensive-care", "Event of another kind")] == [1, 1, 2]


def test_data_without_admissions_is_explained(tmp_path):
    with pytest.raises(DataError, match="no HOSPITAL_ADMISSION codes"):
        read(save({"data/0": table("subject_id,time,code\n1,2020-01-01,STAY")}, tmp_path))


def test_the_conversions_stage_folders_are_passed_over(tidy, tmp_path):
    tables = meds(TIDY)
    stages = {f"shard_events/hosp/{name}/[0-9)": frame for name, frame in mimic4(TIDY).items()}
    stages |= {"extract_code_metadata/codes": tables["metadata/codes"], "merge/data/0": tables["data/train/0"][:3]}
    read(save(tables | stages, tmp_path, ".parquet")).assert_same(tidy("meds"))
