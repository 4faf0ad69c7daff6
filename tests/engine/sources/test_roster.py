import pytest

from engine.errors import DataError
from engine.sources import fingerprint
from tests.engine.sources.hospital import BIG_ID, LAYOUTS, TIDY, read, save, table

ROSTER = table(f"""
    Patient ID,Name,Record number,Ward,Bed
    1,Ada  Na,00123,4 East,7.0
    1,Ada Na,00123,4 East,7
    1,,,,
    {BIG_ID},Bo Example,456,4 East,8
    {BIG_ID},Bo Example,456,Cardiac care,2
    3,No Stay,789,,
    ,Nobody,,,""")


@pytest.mark.parametrize("layout", ["clinic", "meds"])
def test_a_roster_is_read_beside_any_layout_and_is_no_part_of_the_records(layout, tidy, tmp_path):
    got, plain = read(save(LAYOUTS[layout](TIDY) | {"data/Roster": ROSTER}, tmp_path)), tidy(layout)
    assert got.records.roster.fillna("").to_numpy().tolist() == [
        ["1", "Ada Na", "00123", "4 East", "7", False],
        [BIG_ID, "Bo Example", "456", "", "", False],
    ]
    assert [got.count(issue) for issue in ("Duplicate row", "Patient has no stay", "Patient in two wards")] == [1, 1, 1]
    got.assert_same(plain)
    assert got.records.provenance.fingerprints == fingerprint(tmp_path) == plain.records.provenance.fingerprints
    assert not got.records.provenance.ignored_files and plain.records.roster is None


def test_two_names_for_one_id_show_neither_and_a_roster_of_nothing_is_refused(tmp_path):
    got = read(save(TIDY | {"roster": table("patient_id,name,ward\n1,Ada,A\n1,Eve,A")}, tmp_path))
    assert got.records.roster[["name", "ward"]].fillna("").to_numpy().tolist() == [["", "A"]]
    assert got.count("Patient with two names") == 1
    with pytest.raises(DataError, match=r"roster\.csv has no column named name"):
        read(save({"roster": table("patient_id,surname\n1,Ada")}, tmp_path))
