"""Rules that need a column which not every layout has. The rest are in test_layouts.py."""

from datetime import datetime

import pandas as pd
import pytest

from engine.sources import Cutoff
from tests.engine.sources.hospital import BIG_ID, TIDY, mimic4, omop, read, save, table


@pytest.fixture(scope="module")
def got(tmp_path_factory):
    stays = table("""
        patient_id,stay_id,admit_time,discharge_time,died,death_time,birth_date
        a,survived,2020-01-01 10:00,2020-01-03 10:00,0,2020-01-02 10:00,1950-01-01
        b,early,2020-01-01 10:00,2020-01-03 10:00,1,2019-12-31 10:00,1950-01-02
        c,untimed,2020-01-01 10:00,2020-01-03 10:00,1,,2030-01-01
        d,first,2020-01-01,2020-01-03,0,,
        d,same day,2020-01-03,2020-01-04 09:00,0,,
        e,open,2020-01-01 10:00,,0,,
        e,during,2020-01-02 10:00,2020-01-03 10:00,0,,
        f,moved,2020-01-01 10:00,2020-01-02 10:00,0,,
        f,moved,2020-01-02 10:00,2020-01-05 10:00,0,,
        g,one,2020-01-01 10:00,2020-01-02 10:00,0,,
        g,two,2020-01-02 20:00,2020-01-03 01:00,0,,
        g,three,2020-01-03 05:00,2020-01-04 10:00,0,,""")
    labs = table("""
        patient_id,stay_id,time,result_time,test,value,low,high,flag
        a,survived,2020-01-01 11:00,2020-01-01 12:30,late,1,,,
        a,survived,2020-01-02,,dated,1,0,2,delta
        a,survived,2020-01-03,,dated on the last day,1,,,H
        a,survived,2020-01-04,,dated after discharge,3,0,2,
        a,survived,,,untimed,1,,,
        g,,2020-01-02 09:00,,inside one,1,,,
        g,,2020-01-02 11:00,,before two and three,1,,,""")
    tables = {"stays": stays, "diagnoses": TIDY["diagnoses"][:0], "labs": labs}
    folder = save(tables, tmp_path_factory.mktemp("stays"))
    (folder / "mapping.toml").write_text('assume = "adults"')
    return read(folder)


def stay(got, name):
    return got.stays.set_index("hadm_id").loc[name]


def test_odd_death_times_are_counted(got):
    assert (stay(got, "survived")["died"], stay(got, "survived")["death_time"].day) == (True, 2)
    assert stay(got, "early")["death_time"] == stay(got, "early")["admit_time"]
    assert stay(got, "untimed")["died"]
    assert [got.count(issue) for issue in ("Death on a stay marked", "Death before ad", "Death without a t")] == [1] * 3


def test_age_is_in_whole_years_and_never_negative(got):
    assert (stay(got, "survived")["age"], stay(got, "early")["age"]) == (70, 69)
    assert pd.isna(stay(got, "untimed")["age"])


def test_with_dates_alone_a_same_day_return_is_a_new_stay(got):
    end_of_day = pd.Timestamp("2020-01-03 23:59:59")
    assert stay(got, "first")["discharge_time"] == stay(got, "same day")["admit_time"] == end_of_day


def test_a_recent_stay_in_progress_takes_in_later_ones(got):
    assert got.stays.query("subject_id == 'e'")["hadm_id"].tolist() == ["open"]
    assert pd.isna(stay(got, "open")["discharge_time"])
    assert got.count("Stay begins during one with no discharge") == 1


def test_consecutive_rows_of_one_stay_are_joined(got):
    assert stay(got, "moved")["discharge_time"] == pd.Timestamp("2020-01-05 10:00")


def test_results_are_known_when_stored_and_dates_at_the_end_of_the_day_or_stay(got):
    labs = got.of("survived", "lab").set_index("code")
    assert labs["known_time"].dt.strftime("%d %H:%M").to_dict() == {
        "late": "01 12:30",
        "dated": "02 23:59",
        "dated on the last day": "03 10:00",
        "dated after discharge": "04 23:59",
    }
    assert [got.count(issue) for issue in ("No time", "Date without a time", "Known only after")] == [1, 3, 1]


def test_a_result_is_abnormal_if_flagged_or_outside_its_range(got):
    assert got.of("survived", "lab").query("abnormal")["code"].tolist() == [
        "dated after discharge",
        "dated on the last day",
    ]
    assert got.count("Outside its reference range") == 1


def test_a_lab_that_fits_two_stays_goes_to_the_one_it_is_in_or_else_the_next(got):
    labs = got.events.query("subject_id == 'g' and kind == 'lab'")
    assert dict(zip(labs["code"], labs["hadm_id"], strict=True)) == {"inside one": "one", "before two and three": "two"}


def test_a_patient_missing_or_contradicted_in_the_patients_table_keeps_their_stays(tmp_path):
    tables = mimic4(TIDY)
    first = tables["patients"][:1]
    got = read(save(tables | {"patients": pd.concat([first, first.assign(gender="M")])}, tmp_path))
    assert got.stays["age"].fillna(-1).tolist() == [70, 70, -1, -1]
    assert got.stays["sex"].isna().all()
    assert got.count("Patient listed more than once") == 2


def test_a_mark_of_death_is_weighed_against_the_date_and_later_stays(tmp_path):
    stays = table("""
        patient_id,stay_id,admit_time,discharge_time,died,death_time,destination,sex
        a,marked ever,2020-01-01 10:00,2020-01-03 10:00,1,2020-02-03 09:00,,1
        a,died,2020-02-01 10:00,2020-02-03 10:00,1,2020-02-03 09:00,,1
        b,to hospice,2020-01-01 10:00,2020-01-03 10:00,0,2020-01-03,hospice,F
        c,came back,2020-01-01 10:00,2020-01-03 10:00,0,,died,F
        c,again,2020-02-01 10:00,2020-02-03 10:00,0,1970-01-01 00:00,home,F""")
    got = read(save({"stays": stays}, tmp_path))
    assert got.stays.query("died")["hadm_id"].tolist() == ["died"]
    assert got.stays["patient_death"].dt.strftime("%m-%d").fillna("").tolist() == ["02-03", "02-03", "01-03", "", ""]
    issues = "Stay marked as died", "Death as the destination", "Placeholder date", "Sex not understood"
    assert [got.count(issue) for issue in issues] == [1, 1, 1, 2]


def test_a_death_on_every_stay_or_in_a_mistyped_one_takes_no_other_stay_away(tmp_path):
    stays = table("""
        patient_id,stay_id,admit_time,discharge_time,died
        a,a1,2020-01-01 10:00,2020-01-03 10:00,1
        a,a2,2020-02-01 10:00,2020-02-03 10:00,1
        b,b1,2020-06-01 10:00,2020-06-03 10:00,0
        b,b2,2020-03-01 10:00,2021-03-03 10:00,1""")
    got = read(save({"stays": stays}, tmp_path))
    assert dict(zip(got.stays["hadm_id"], got.stays["died"], strict=True)) == {"a1": False, "a2": True, "b1": False}
    assert got.count("Admission a year or more before the death") == 1


def test_a_death_without_a_date_has_happened_by_now(tmp_path):
    tables = omop({**TIDY, "deaths": table(f"patient_id,death_time\n{BIG_ID},")})
    got = read(save(tables, tmp_path), cutoff=Cutoff(datetime(2020, 6, 9), present=True))
    assert got.stays["patient_death"].notna().all()


@pytest.mark.parametrize(
    ("zone", "suffix"), [("Europe/Berlin", ".parquet"), ("-03:30", ".parquet"), ("America/Chicago", ".csv")]
)
def test_a_zones_own_midnight_is_a_date_and_other_times_keep_their_clock(tmp_path, zone, suffix):
    labs = TIDY["labs"].iloc[[1]].assign(time=pd.Timestamp("2020-01-03", tz=zone))
    admitted = pd.Timestamp("2020-01-02 10:00", tz="UTC").tz_convert(zone)
    got = read(save({"stays": TIDY["stays"][:1].assign(admit_time=admitted), "labs": labs}, tmp_path, suffix))
    assert got.of("12", "lab")["known_time"].tolist() == [pd.Timestamp("2020-01-03 23:59:59")]
    assert got.stays["admit_time"].tolist() == [admitted.tz_localize(None)]
