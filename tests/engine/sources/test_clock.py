"""Every time is on the hospital's clock, whatever zone it was written in and whatever this computer's is."""

import os
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from engine.clock import on_clock, with_zone
from engine.sources import Conventions, Cutoff
from engine.sources.database import open_database
from tests.engine.sources.eventful import as_fhir, eventful_tables, of_type, read_timeline, save_fhir
from tests.engine.sources.hospital import TIDY, read, save

TABLES = eventful_tables(patients=70)
NEW_YORK = ZoneInfo("America/New_York")
REPEATED_HOUR = datetime(2020, 11, 1, 5, tzinfo=UTC)


@pytest.fixture(autouse=True)
def computer_in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")


def admissions(timeline):
    return sorted(timeline.records.stays["admit_time"].astype(str))


def test_offsets_keep_their_clock_and_times_in_utc_beside_them_join_it(tmp_path):
    resources = as_fhir(TABLES, "America/New_York")
    for result in of_type(resources, "Observation"):
        result["effectiveDateTime"] = f"{datetime.fromisoformat(result['effectiveDateTime']).astimezone(UTC):%FT%TZ}"
    timeline = read_timeline(save_fhir(tmp_path, resources))
    assert admissions(timeline) == sorted(TABLES["stays"]["admit_time"])
    assert timeline.records.provenance.time_zone == "America/New_York"
    labs = read(tmp_path).events.query("kind == 'lab'")
    assert sorted(labs["known_time"].astype(str)) == sorted(TABLES["labs"]["time"])


@pytest.mark.parametrize(("zone", "hours"), [(None, 9), ("Asia/Dubai", 4)])
def test_times_in_utc_take_the_given_zone_or_this_computers(zone, hours, tmp_path):
    timeline = read_timeline(save_fhir(tmp_path, as_fhir(TABLES)), conventions=Conventions(time_zone=zone))
    assert admissions(timeline) == sorted(
        (pd.to_datetime(TABLES["stays"]["admit_time"]) + timedelta(hours=hours)).astype(str)
    )
    assert timeline.records.provenance.time_zone == (zone or "Asia/Tokyo")


@pytest.mark.parametrize(("other_hospital", "zone"), [(False, "America/New_York"), (True, "Asia/Tokyo")])
def test_times_without_a_zone_are_in_the_studys_unless_its_models_were_shared(other_hospital, zone, tmp_path):
    conventions = Conventions(usual_zone="America/New_York", other_hospital=other_hospital)
    assert read_timeline(save(TABLES, tmp_path), conventions=conventions).records.provenance.time_zone == zone


def test_a_computer_whose_zone_has_no_name_still_has_its_offsets():
    script = "from engine.clock import computer_zone; print(computer_zone())"
    rule = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    name = subprocess.check_output([sys.executable, "-c", script], env=os.environ | rule, text=True).strip()
    assert [datetime(2026, month, 1, tzinfo=ZoneInfo(name)).strftime("%z") for month in (1, 7)] == ["+0100", "+0200"]


def test_a_death_dated_by_day_falls_in_its_stay_far_from_greenwich(tmp_path):
    resources = as_fhir(TABLES, "Pacific/Auckland")
    for stay in of_type(resources, "Encounter"):
        if "'exp'" in str(stay.pop("hospitalization")):
            resources[stay["subject"]["reference"].removeprefix("Patient/")]["deceasedDateTime"] = stay["period"][
                "end"
            ][:10]
    assert read_timeline(save_fhir(tmp_path, resources)).died.sum() == (TABLES["stays"]["died"] == "1").sum()


@pytest.mark.parametrize("form", ["%FT%T%z", "%Y%m%d%H%M%S%z", "parquet"])
def test_the_order_of_results_survives_the_repeated_hour(form, tmp_path):
    times = pd.Series([(REPEATED_HOUR + timedelta(minutes=25 * step - 30)).astimezone(NEW_YORK) for step in range(8)])
    labs = TIDY["labs"].iloc[[1] * 8].assign(value=[3 + step / 4 for step in range(8)])
    labs["time"] = times.array if form == "parquet" else times.dt.strftime(form).to_numpy()
    stays = TIDY["stays"][:1].assign(admit_time="2020-10-30 10:00", discharge_time="2020-11-04 10:00")
    got = read(save({"stays": stays, "labs": labs}, tmp_path, ".parquet" if form == "parquet" else ".csv")).of(
        "12", "lab"
    )
    assert got["value"].is_monotonic_increasing and got["known_time"].is_unique
    assert [with_zone(time.to_pydatetime(), NEW_YORK.key).timestamp() for time in got["known_time"]] == [
        time.timestamp() for time in times
    ]


@pytest.mark.parametrize("zone", ["America/New_York", "America/Santiago", "Asia/Kolkata"])
def test_sql_and_python_read_the_clock_alike_and_in_order(zone):
    draw, changes = (
        random.Random(0),
        [REPEATED_HOUR, datetime(2020, 3, 8, 7, tzinfo=UTC), datetime(2020, 4, 5, 3, tzinfo=UTC)],
    )
    times = sorted({change + timedelta(seconds=draw.randrange(-7200, 7200)) for change in changes for _ in range(60)})
    with open_database(None, Conventions(time_zone=zone)) as database:
        rows = database.run(
            "SELECT zoned_time(x) FROM unnest(?) AS given(x) ORDER BY x", [[time.isoformat() for time in times]]
        )
    local = [on_clock(time, zone) for time in times]
    assert [time for (time,) in rows] == local == sorted(set(local))
    assert [with_zone(time, zone).timestamp() for time in local] == [time.timestamp() for time in times]


def test_a_cutoff_with_a_zone_is_put_on_the_records_clock(tmp_path):
    second = TABLES["stays"]["admit_time"].sort_values().iloc[1]
    cutoff = Cutoff(datetime.fromisoformat(second).replace(tzinfo=NEW_YORK).astimezone(UTC) - timedelta(minutes=1))
    assert len(read_timeline(save_fhir(tmp_path, as_fhir(TABLES, NEW_YORK.key)), cutoff=cutoff)) == 1
