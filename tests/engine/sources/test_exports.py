"""What ordinary exports hold: deaths, hand-overs, placeholder and mistyped dates, and bounds, in every layout."""

from functools import cache

import pandas as pd
import pytest

from tests.engine.sources.hospital import LAYOUTS, TIDY, read, save, table, with_rows

pytestmark = pytest.mark.parametrize("layout", LAYOUTS)

WEEKS = pd.date_range("2020-01-06 09:00", "2020-12-28 09:00", freq="7D")
EXPORT = with_rows(
    TIDY,
    stays="\n".join(f"w{n},w{n},{day},{day + pd.Timedelta(days=2)},0,60,F,URGENT,,HOME" for n, day in enumerate(WEEKS))
    + """
        dated,dated,2020-03-01 09:00,2020-03-05 11:00,,80,M,URGENT,,20
        timed,timed,2020-03-01 09:00,2020-03-05 11:00,0,80,M,URGENT,,HOME
        german,german,2020-03-01 09:00,2020-03-05 11:00,0,80,M,Notfall,,Verstorben
        home,home,2020-03-01 09:00,2020-03-05 11:00,0,80,M,Non-urgent,,HOME
        early,early,2020-03-01 09:00,2020-03-05 11:00,0,80,M,Subacute,,HOME
        typo,typo,2020-03-01 09:00,2020-03-05 11:00,1,80,M,X9,,DIED
        alive,alive,2020-03-01 09:00,2020-03-05 11:00,0,80,M,X9,EMERGENCY ROOM,HOME
        open,open,2020-12-20 09:00,,,80,M,URGENT,,
        far,far,2020-12-20 09:00,2099-12-31 00:00,0,80,M,URGENT,,
        h,h1,2020-03-01 09:00,2020-03-05 11:00,0,80,M,URGENT,,HOME
        h,h2,2020-03-05 13:00,2020-03-07 11:00,0,80,M,URGENT,,ACUTE HOSPITAL
        h,h3,2020-03-08 23:00,2020-03-10 11:00,0,80,M,URGENT,,LONG TERM ACUTE HOSPITAL
        h,h4,2020-03-10 13:01,2020-03-12 11:00,0,80,M,URGENT,,ACUTE HOSPITAL
        h,h5,2020-03-14 00:01,2020-03-16 11:00,0,80,M,URGENT,,HOME
        m,m1,2020-02-01 09:00,,0,80,M,URGENT,,
        m,m2,2020-02-20 09:00,2021-02-25 11:00,0,80,M,URGENT,,HOME
        m,m3,2020-06-01 09:00,1899-12-30 00:00,0,80,M,URGENT,,HOME
        m,m4,2020-09-01 09:00,2020-09-05 11:00,0,80,M,URGENT,,HOME
        m,m5,2002-10-01 09:00,2020-10-05 11:00,0,80,M,URGENT,,HOME
        late,late,2021-11-01 09:00,2021-11-05 11:00,0,80,M,URGENT,,HOME
        clinic,clinic,2020-03-01 09:00,2020-03-01 09:20,0,80,M,AMBULATORY,,HOME""",
    labs="""
        far,far,2020-12-31 06:00,Sodium,140,mEq/L
        far,far,2021-12-21 06:00,Sodium,141,mEq/L
        home,home,2019-03-03 06:00,Sodium,142,mEq/L
        home,home,1900-01-01 00:00,Sodium,143,mEq/L
        home,home,2020-03-02 06:00,Troponin,> 50,ng/mL
        m,,2020-02-20 06:00,Sodium,144,mEq/L""",
) | {
    "deaths": table("""
        patient_id,death_time
        dated,2020-03-05
        timed,2020-03-04 22:00
        home,2020-03-07
        early,2019-03-07
        typo,2021-03-05
        alive,1900-01-01
        open,2020-12-24 03:00
        nobody,2020-05-05""")
}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return cache(lambda layout: read(save(LAYOUTS[layout](EXPORT), tmp_path_factory.mktemp(layout))))


@pytest.fixture
def got(exports, layout):
    return exports(layout)


@pytest.fixture
def stays(got):
    return got.stays.set_index("hadm_id")


def test_a_death_within_a_stay_ends_it_whatever_the_destination(stays):
    assert set(stays.index[stays["died"]]) == {"11", "dated", "timed", "german", "typo", "open"}
    assert stays.loc[["dated", "timed", "typo", "open"], "patient_death"].dt.strftime("%y-%m-%d %H").tolist() == [
        "20-03-05 11",
        "20-03-04 22",
        "20-03-05 11",
        "20-12-24 03",
    ]
    assert stays.loc["open", "discharge_time"] == stays.loc["open", "death_time"]


def test_a_death_after_discharge_is_kept_and_one_that_fits_nothing_is_counted(got, stays):
    assert stays.loc["home", "patient_death"] == pd.Timestamp("2020-03-07 23:59:59")
    assert stays.loc[["early", "alive"], "patient_death"].isna().all()
    assert stays.loc["home", "deaths_known_until"].isoformat() == got.records.provenance.follow_up_end
    assert stays.loc["early", "deaths_known_until"] == stays.loc["early", "discharge_time"]
    issues = "Death after discharge", "Death of nobody", "Death before a stay", "Death dated days away"
    assert [got.count(issue) for issue in issues] == [1, 1, 1, 1]


def test_deaths_in_hospital_alone_are_no_follow_up(layout, tidy):
    assert tidy(layout).stays["deaths_known_until"].isna().all()


def test_hand_overs_are_within_two_hours_or_by_the_next_day_from_a_hospital(stays):
    assert stays.index[stays["continues"]].tolist() == ["h2", "h3"]


def test_a_missing_or_mistyped_date_costs_that_stay_alone(got, stays):
    own = stays.query("subject_id == 'm'")
    assert own["discharge_missing"].to_dict() == {"m1": True, "m2": True, "m3": True, "m4": False}
    assert "stay_days" not in set(got.of("m1", "context")["code"])
    assert got.count("Admission a year or more") == 1
    assert got.of("m2", "lab")["value"].tolist() == [144]
    assert pd.isna(stays.loc["far", "discharge_time"])


def test_no_lone_date_moves_the_end_of_follow_up_but_a_stay_in_progress_does(got):
    assert got.records.provenance.follow_up_end == "2020-12-31T06:00:00"
    assert got.count("Stay dated long after") == 1


def test_a_result_keeps_its_bound_and_one_from_another_year_is_set_aside(got):
    assert got.of("home", "lab")[["value", "bound", "text"]].to_numpy().tolist() == [[50, 1, "> 50"]]


def test_an_admission_type_that_cannot_be_read_is_unknown(stays):
    assert stays.loc[["german", "home", "early", "typo", "alive"], "unplanned"].tolist() == [
        True,
        False,
        False,
        pd.NA,
        True,
    ]
    assert "clinic" not in stays.index


def test_midnight_in_a_column_of_dates_is_a_date(layout, tmp_path):
    def days(frame, *columns):
        return frame.assign(**{column: frame[column].str[:10] + " 00:00:00" for column in columns})

    tables = {name: days(TIDY[name], "time") for name in ("labs", "medications")}
    tables = LAYOUTS[layout](TIDY | tables | {"stays": days(TIDY["stays"], "admit_time", "discharge_time")})
    for frame in tables.values():
        for column in frame.filter(regex="(?i)time$"):
            frame[column] = pd.to_datetime(frame[column])
    got = read(save(tables, tmp_path, ".parquet"))
    assert set(got.events["known_time"].dt.strftime("%H:%M")) == {"23:59"}
    assert len(got.events.query("kind == 'lab'")) == 4
