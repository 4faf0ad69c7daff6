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
    got = read(save(TIDY | {"roster": table("patient_id,name,ward,phone\n1,Ada,A,01\n1,Eve,A,02")}, tmp_path))
    assert got.records.roster[["name", "ward", "phone"]].fillna("").to_numpy().tolist() == [["", "A", ""]]
    assert got.count("Patient with two names") == 1
    with pytest.raises(DataError, match=r"roster\.csv has no column named name"):
        read(save({"roster": table("patient_id\n1").assign(**{" ": ""})}, tmp_path))


FURTHER = table(f"""
    patient_id,Tel. (home),"Nurse's ""A"" team",fictional
    1,02079460001,East,1
    1,+44 7700 900001,East,1
    {BIG_ID},2079460002.0,,1""")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_further_columns_stay_text_under_their_headers_and_cannot_pass_for_ours(tmp_path, suffix):
    got = read(save({"roster": FURTHER}, save(TIDY, tmp_path), suffix))
    assert got.records.roster.iloc[:, 5:].fillna("").to_dict("list") == {
        "fictional": [False, False],
        "Tel. (home)": ["+44 7700 900001; 02079460001", "2079460002"],
        'Nurse\'s "A" team': ["East", ""],
        "fictional (roster)": ["1", "1"],
    }


@pytest.mark.parametrize(
    ("file", "show", "shown"), [("people", "", 0), ("people", 'show = "tel. (home)"', 1), ("roster", "", 3)]
)
def test_a_mapped_table_that_was_not_made_as_a_roster_shows_only_the_columns_asked_for(tmp_path, file, show, shown):
    (save(TIDY | {file: FURTHER}, tmp_path) / "mapping.toml").write_text(
        f'[roster]\nfile = "{file}"\npatient_id = "patient_id"\n{show}'
    )
    further = read(tmp_path).records.roster.iloc[:, 6:]
    assert further.shape == (2, shown)
    assert further.iloc[1, :1].tolist() == ["2079460002"][:shown]
