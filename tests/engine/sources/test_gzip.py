import gzip

import pytest

from engine.errors import DataError
from engine.limits import MAX_LINE_BYTES
from engine.sources import read_labels, read_records

STAYS = "patient_id,stay_id,admit_time,discharge_time,died\n1,1,2020-01-01 08:00,2020-01-03 08:00,0\n"
DIAGNOSES = b"patient_id,stay_id,icd_code,icd_version\n1,1,4280,9\n"


def read(folder, diagnoses):
    (folder / "stays.csv").write_text(STAYS)
    (folder / "diagnoses.csv.gz").write_bytes(diagnoses)
    return read_records(folder, folder / "events")


def test_a_changed_byte_that_still_unpacks_is_refused(tmp_path):
    packed = gzip.compress(DIAGNOSES + b"1,1,25000,9\n" * (MAX_LINE_BYTES // 6), compresslevel=0)
    assert "4280" in read(tmp_path, packed).codes["code"].tolist()
    with pytest.raises(DataError, match=r"diagnoses\.csv\.gz is damaged"):
        read(tmp_path, packed.replace(b"4280", b"4290"))


def test_a_huge_last_line_is_not_dropped_in_silence(tmp_path):
    with pytest.raises(DataError, match="line longer than the limit"):
        read(tmp_path, gzip.compress(DIAGNOSES + b"1,1,25000,9\n" * (MAX_LINE_BYTES // 6) + b"\0" * 40_000_000, 1))


def test_a_label_file_is_checked_too(tmp_path):
    rows = b"subject_id,prediction_time,boolean_value\n" + b"77,2020-01-01 08:00,1\n" * (MAX_LINE_BYTES // 10)
    (tmp_path / "labels.csv.gz").write_bytes(gzip.compress(rows, compresslevel=0).replace(b"77,", b"78,", 1))
    with pytest.raises(DataError, match="is damaged"):
        read_labels(tmp_path / "labels.csv.gz")
