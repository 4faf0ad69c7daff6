"""What every source must do."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.schema import CODES, EVENTS, STAYS
from engine.sources import fingerprint
from tests.engine.sources.hospital import BIG_ID, LAYOUTS, TIDY, read, save, with_rows

pytestmark = pytest.mark.parametrize("layout", LAYOUTS)

UNTIDY = with_rows(
    TIDY,
    stays="""
        3,31,2020-01-03 09:00:00,2020-01-10 09:00:00,0,80,M,EMERGENCY,CLINIC,HOME
        3,31,2020-01-03 09:00:00,2020-01-10 09:00:00,0,80,M,EMERGENCY,CLINIC,HOME
        3,32,2020-01-04 09:00:00,2020-01-05 09:00:00,0,80,M,ELECTIVE,CLINIC,REHAB
        3,33,2020-01-09 09:00:00,2020-01-14 09:00:00,0,80,M,ELECTIVE,CLINIC,HOSPICE
        3,34,2020-02-02 09:00:00,2020-02-01 09:00:00,0,80,M,URGENT,CLINIC,HOME
        3,35,2020-03-01 09:00:00,2020-03-01 09:00:00,0,80,M,URGENT,CLINIC,HOME
        1,13,2020-01-26 09:00:00,2020-01-27 09:00:00,1,70,F,URGENT,CLINIC,DIED
        4,41,2020-05-01 09:00:00,2020-05-03 09:00:00,0,0,F,NEWBORN,CLINIC,HOME
        5,51,2020-05-01 09:00:00,2020-05-03 09:00:00,0,15,F,URGENT,CLINIC,HOME
        6,61,2020-05-01 09:00:00,2020-05-03 09:00:00,0,300,F,URGENT,CLINIC,HOME""",
    diagnoses="""
        3,32,5849,9
        3,33,486,9
        3,33,486,9
        1,13,V596,9""",
    labs="""
        3,,2020-01-02 08:59:00,Sodium,131,mEq/L
        3,,2020-01-02 09:00:00,Sodium,132,mEq/L
        3,,2020-01-12 09:00:00,Sodium,133,mEq/L
        3,33,2020-01-09 10:00:00,Sodium,-4,mEq/L
        3,33,2020-01-09 11:00:00,Potassium,999999,mEq/L
        3,33,2020-01-09 12:00:00,Potassium,95,mEq/L
        3,31,2020-01-03 12:00:00,Creatinine,1.5,mg/dL
        3,31,2020-01-03 12:00:00,Creatinine,1.25,mg/dL
        3,31,2020-01-03 12:00:00,Creatinine,1.5,mg/dL
        3,31,2020-01-11 12:00:00,Creatinine,130,umol/L
        3,12,2020-01-03 12:00:00,Sodium,150,mEq/L""",
)


def test_the_tables_are_canonical(layout, tidy):
    records = tidy(layout).records
    events = pq.read_table(records.events_file)
    assert events.schema == EVENTS
    assert events.equals(events.sort_by([(name, "ascending") for name in EVENTS.names]))
    assert events["known_time"].null_count == events["abnormal"].null_count == 0
    assert set(events["code_id"].to_pylist()) == set(records.codes.index)
    for frame, schema in [(records.stays, STAYS), (records.codes, CODES)]:
        assert isinstance(frame.index, pd.RangeIndex)
        assert list(frame) == schema.names
        assert [str(type).removesuffix("ean") for type in frame.dtypes] == [
            {pa.string(): "str", pa.bool_(): "bool", pa.float32(): "float32"}.get(type, "datetime64[us]")
            for type in schema.types
        ]
    assert records.codes.equals(records.codes.sort_values(["kind", "system", "code"]))
    assert records.provenance.fingerprints == fingerprint(records.events_file.parent)
    assert records.provenance.follow_up_end == "2020-06-08T01:00:00"
    assert not records.provenance.synthetic


def test_every_layout_gives_the_same_stays_and_events(layout, tidy):
    got, clinic = tidy(layout), tidy("clinic")
    assert got.stays["hadm_id"].tolist() == ["12", "11", "21", "22"]
    assert got.stays["subject_id"].tolist() == ["1", "1", BIG_ID, BIG_ID]
    assert got.stays["died"].tolist() == [False, True, False, False]
    assert got.stays["unplanned"].tolist() == [True, True, False, True]
    pd.testing.assert_frame_equal(got.stays, clinic.stays)
    shared = ["hadm_id", "kind", "name", "unit", "known_time", "value", "text"]
    got, clinic = (each.events[shared].sort_values(shared, ignore_index=True) for each in (got, clinic))
    pd.testing.assert_frame_equal(got, clinic)


def test_events_are_named_and_timed_when_they_became_known(layout, tidy):
    events = tidy(layout).events.query("hadm_id == '12'")
    assert sorted(zip(events["known_time"].dt.strftime("%d %H"), events["name"], strict=True)) == [
        ("02 08", "Potassium"),
        ("02 10", "Admission type: emergency"),
        ("02 10", "Admitted from: emergency room"),
        ("02 10", "Age"),
        ("02 10", "Female"),
        ("02 11", "Furosemide, intravenous"),
        ("03 06", "Potassium"),
        ("04 08", "Furosemide"),
        ("06 12", "Discharged to: home"),
        ("06 12", "ICD-9 038.9"),
        ("06 12", "ICD-9 428.0"),
        ("06 12", "ICD-9 procedure 00.40"),
        ("06 12", "Length of stay"),
    ]


def test_a_stay_in_progress_has_nothing_that_is_known_at_discharge(layout, tidy):
    got = tidy(layout)
    assert got.count("Stay in progress") == got.count("Code of a stay in progress") == 1
    assert got.of("22", "diagnosis").empty
    assert got.of("22", "medication")["code"].tolist() == ["aspirin"]
    assert not got.of("22", "context")["code"].str.match("stay_days|destination").any()


@pytest.fixture(scope="module")
def untidy_by_layout():
    return {}


@pytest.fixture
def untidy(layout, untidy_by_layout, tmp_path_factory):
    if layout not in untidy_by_layout:
        untidy_by_layout[layout] = read(save(LAYOUTS[layout](UNTIDY), tmp_path_factory.mktemp(layout)))
    return untidy_by_layout[layout]


def test_each_untidy_record_is_counted_under_its_rule(untidy):
    expected = {
        "Duplicate row": 1,
        "Overlapping or nested stay": 2,
        "Discharge before admission": 1,
        "Stay of no length": 1,
        "Stay after a death": 1,
        "Newborn": 1,
        "Child": 1,
        "Age over 89": 1,
        "Stay unknown": 2,
        "Outside every stay": 1,
        "No stay id, during": 3,
        "Placeholder or infinite result": 1,
        "Impossible result": 2,
        "One item in two units": 4,
        "Duplicate event": 2,
        "Result is a bound": 1,
    }
    assert {issue: untidy.count(issue) for issue in expected} == expected
    assert untidy.stays["hadm_id"].tolist() == ["12", "11", "31", "35", "41", "51", "61", "21", "22"]
    assert untidy.stays["age"].tolist()[4:7] == [0, 15, 90]


def test_overlapping_stays_become_one_with_all_their_events(untidy):
    stay, end = untidy.stays.set_index("hadm_id").loc["31"], pd.Timestamp("2020-01-14 09:00")
    assert (stay["admission_type"], stay["discharge_time"], stay["destination"]) == ("emergency", end, "hospice")
    assert untidy.of("31", "diagnosis")[["code", "known_time"]].to_numpy().tolist() == [["486", end], ["5849", end]]
    assert untidy.of("31", "lab")["value"].tolist() == [1.25, 1.5, 130, 132, 133]


def test_row_order_and_file_format_change_nothing(layout, untidy, tmp_path):
    shuffled = {name: frame.sample(frac=1, random_state=1) for name, frame in LAYOUTS[layout](UNTIDY).items()}
    got = read(save(shuffled, tmp_path, ".parquet"))
    got.assert_same(untidy)
    assert got.records.provenance.findings == untidy.records.provenance.findings


@pytest.mark.parametrize("now", ["2020-01-06 12:00:00", "2020-01-10 09:00:00"])
def test_what_happens_later_or_to_others_does_not_change_what_was_known(layout, untidy, now, tmp_path):
    stays = UNTIDY["stays"].query("admit_time <= @now and patient_id == '3'").copy()
    stays.loc[stays["discharge_time"] > now, ["discharge_time", "destination"]] = None
    ended = stays.dropna(subset="discharge_time")["stay_id"]
    then = {name: UNTIDY[name][UNTIDY[name]["stay_id"].isin(ended)] for name in ("diagnoses", "procedures")}
    then |= {name: UNTIDY[name][UNTIDY[name]["time"] <= now] for name in ("labs", "medications")}

    got = read(save(LAYOUTS[layout](then | {"stays": stays}), tmp_path))

    known = untidy.events[(untidy.events["subject_id"] == "3") & (untidy.events["known_time"] <= now)]
    assert len(known) == 8
    pd.testing.assert_frame_equal(got.events, known.reset_index(drop=True))
