"""A morning's export, damaged or merely unusual in one way, against each thing that it may be compared with."""

from dataclasses import replace

import pandas as pd
import pytest

from engine import api
from engine.inference.morning_check import MorningCheck
from engine.pipeline.as_of import current_patients, cutoff_of
from engine.pipeline.prepare import read_timeline
from engine.study.reader import Study
from tests.engine.mornings import DAYS, WARD, tables_of
from tests.engine.sources.hospital import save

YESTERDAY, TODAY = DAYS[3:]
DAY = pd.Timedelta(days=1)
ALWAYS, WITH_PATIENTS, AFTER_A_LIST = {"list", "study", "shared"}, {"list", "study"}, {"list"}


@pytest.fixture(scope="module")
def study(mornings):
    return Study(mornings / "study")


@pytest.fixture(scope="module")
def today(mornings):
    return tables_of(mornings, TODAY)


@pytest.fixture(scope="module")
def check(study, tmp_path_factory):
    def first_morning(tables, time=TODAY, tasks=tuple(study.tasks)):
        folder, cutoff = tmp_path_factory.mktemp("morning"), cutoff_of(time)
        export = read_timeline(save(tables, folder / "export"), study.settings, folder / "events.parquet", cutoff)
        listed, as_of = current_patients(export, [study.task(name).task for name in tasks], cutoff)
        return MorningCheck(study, replace(export, data_end=as_of.time), listed, as_of, None)

    return first_morning


@pytest.fixture(scope="module")
def refusals(mornings, check, study, tmp_path_factory):
    """The mismatches with the study, with its shared models, and with those and yesterday's list."""
    shared = api.share(study, tmp_path_factory.mktemp("models") / "shared")
    census = check(tables_of(mornings, YESTERDAY), YESTERDAY).census()

    def mismatches(morning):
        alone = replace(morning, study=shared)
        checks = {"study": morning, "shared": alone, "list": replace(alone, previous=census)}
        return {
            name: " ".join(anomaly.mismatch for anomaly in compared.anomalies() if anomaly.mismatch)
            for name, compared in checks.items()
        }

    return mismatches


def changed(name, change):
    return lambda tables: tables | {name: change(tables[name])}


def emptied(name):
    return changed(name, lambda rows: rows[:0])


def removed(name):
    return lambda tables: {other: rows for other, rows in tables.items() if other != name}


def cut(name, order):
    return changed(name, lambda rows: rows.sort_values(order)[: len(rows) * 6 // 10])


def thinned(name):
    return changed(name, lambda rows: rows.sample(frac=0.6, random_state=0))


def stopped(name, days):
    return changed(name, lambda rows: rows[rows["time"] < TODAY - days * DAY])


def of_patients(tables, ids):
    return {name: rows[rows["patient_id"].isin(ids)] for name, rows in tables.items()}


def inpatients(tables):
    return tables["stays"]["patient_id"][tables["stays"]["discharge_time"].isna()]


def without_inpatients(tables):
    return of_patients(tables, {*tables["stays"]["patient_id"]} - {*inpatients(tables)[::3]})


def every_table_cut(tables):
    return of_patients(tables, tables["stays"]["patient_id"].drop_duplicates()[:240])


def never_discharged(stays):
    ended = stays["discharge_time"] < TODAY - 6 * DAY
    return stays.assign(**{name: stays[name].where(ended) for name in ("discharge_time", "died", "destination")})


def uncoded_for_months(tables):
    recent = tables["stays"]["stay_id"][tables["stays"]["discharge_time"] > TODAY - 75 * DAY]
    return changed("diagnoses", lambda rows: rows[~rows["stay_id"].isin(recent)])(tables)


def without_diagnoses(damage):
    """The reader itself refuses diagnoses whose stays are missing."""
    return lambda tables: removed("diagnoses")(damage(tables))


DAMAGE = {
    "deaths emptied": (emptied("deaths"), "table deaths gives no deaths after discharge", ALWAYS),
    "deaths removed": (removed("deaths"), "export gives no deaths after discharge", ALWAYS),
    "deaths cut": (cut("deaths", "death_time"), "table deaths has lost", WITH_PATIENTS),
    "procedures emptied": (emptied("procedures"), "table procedures gives no procedures", ALWAYS),
    "encounters removed": (removed("encounters"), "export gives no visits", ALWAYS),
    "stays cut by patient": (without_diagnoses(cut("stays", "patient_id")), "table stays lacks the stays of", ALWAYS),
    "stays thinned": (without_diagnoses(thinned("stays")), "table stays lacks the stays of", ALWAYS),
    "every table cut": (every_table_cut, "table stays has lost", WITH_PATIENTS),
    "inpatients gone": (without_inpatients, "inpatients of the list of 4 Jun 2026", AFTER_A_LIST),
    "discharges stopped": (changed("stays", never_discharged), "table stays stops on about 30 May", ALWAYS),
    "labs stopped": (stopped("labs", 3), "table labs stops on about 2 Jun", ALWAYS),
    "vitals stopped": (stopped("vitals", 2), "table vitals stops on about 3 Jun", ALWAYS),
    "drugs stopped": (stopped("medications", 5), "table medications stops on about 31 May", ALWAYS),
    "visits stopped": (stopped("encounters", 30), "table encounters stops", ALWAYS),
    "labs cut by patient": (cut("labs", "patient_id"), "table labs has no labs for the last", ALWAYS),
    "labs cut by test": (cut("labs", "test"), "table labs has lost", WITH_PATIENTS),
    "diagnoses cut by patient": (cut("diagnoses", "patient_id"), "table diagnoses has no diagnoses for", ALWAYS),
    "diagnoses thinned": (thinned("diagnoses"), "table diagnoses has lost", WITH_PATIENTS),
    "coding stopped": (uncoded_for_months, "table diagnoses stops", ALWAYS),
}


@pytest.mark.parametrize(("damage", "cause", "found_with"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_table_is_a_mismatch_by_name(check, refusals, today, damage, cause, found_with):
    said = refusals(check(damage(today)))
    assert {name for name in said if cause in said[name]} >= found_with, said


def current_only(tables):
    recent = tables["stays"]["patient_id"][~(tables["stays"]["discharge_time"] < TODAY - 30 * DAY)]
    return of_patients(tables, {*recent} - {*tables["deaths"]["patient_id"]})


def rolling_window(tables):
    start, stays = TODAY - 40 * DAY, tables["stays"][~(tables["stays"]["discharge_time"] < TODAY - 40 * DAY)]
    kept = {name: rows[~(rows["time"] < start)] if "time" in rows else rows for name, rows in tables.items()}
    kept["stays"] = stays
    return {
        name: rows[rows["stay_id"].isna() | rows["stay_id"].isin(stays["stay_id"])] if "stay_id" in rows else rows
        for name, rows in kept.items()
    }


def closed_at_weekends(rows):
    """Wednesday and Thursday are this hospital's weekend, so that it ends on the morning of the list."""
    return rows[~(rows["time"] - pd.Timedelta(hours=6)).dt.day_name().isin(["Wednesday", "Thursday"])]


def quiet_days(tables):
    """Nobody was admitted in the last three days."""
    late = tables["stays"]["patient_id"][tables["stays"]["admit_time"] > TODAY - 3 * DAY]
    return of_patients(tables, {*tables["stays"]["patient_id"]} - {*late})


SOUND = {
    "as it is": (lambda tables: tables, ALWAYS),
    "only current patients": (current_only, ALWAYS),
    "only inpatients": (lambda tables: of_patients(tables, inpatients(tables)), ALWAYS),
    "a rolling window": (rolling_window, ALWAYS),
    "no labs at weekends": (changed("labs", closed_at_weekends), {"shared"}),
    "no admissions lately": (quiet_days, ALWAYS - AFTER_A_LIST),
    "a small clinic": (lambda tables: of_patients(tables, tables["stays"]["patient_id"][::15]), ALWAYS - AFTER_A_LIST),
}


@pytest.mark.parametrize(("change", "passes_with"), SOUND.values(), ids=SOUND)
def test_a_sound_export_is_no_mismatch(check, refusals, today, change, passes_with):
    said = refusals(check(change(today)))
    assert {name for name in said if not said[name]} >= passes_with, said


def test_a_whole_export_raises_no_anomaly_at_any_time(check, today):
    for time in TODAY, TODAY - 3.5 * DAY, TODAY - 60 * DAY, TODAY + 2 * DAY:
        assert not any(anomaly.mismatch or anomaly.affects.any() for anomaly in check(today, time).anomalies()), time


def test_a_list_of_inpatients_alone_is_checked_too(check, today):
    (anomaly,) = (
        anomaly for anomaly in check(stopped("labs", 3)(today), tasks=[WARD]).anomalies() if anomaly.affects.any()
    )
    assert anomaly.about == "labs out of date" and anomaly.mismatch


def test_a_register_of_deaths_that_lags_is_a_warning_and_then_a_mismatch(check, today):
    last = today["stays"].sort_values("admit_time").drop_duplicates("patient_id", keep="last")
    died = last[(last["died"] == "0") & ~last["patient_id"].isin(today["deaths"]["patient_id"])][::2]
    deaths = pd.concat([today["deaths"], died[["patient_id"]].assign(death_time=died["discharge_time"] + 5 * DAY)])
    for lag, refused in (10, False), (25, True):
        morning = check(today | {"deaths": deaths[deaths["death_time"] < TODAY - lag * DAY]})
        (anomaly,) = (anomaly for anomaly in morning.anomalies() if anomaly.about == "deaths out of date")
        assert bool(anomaly.mismatch) == refused and (anomaly.affects == morning.listed.finished).all()


def test_events_without_a_stay_pass_where_the_mapping_says_that_they_are_visits(study, today, tmp_path):
    data = save(cut("stays", "patient_id")(today), tmp_path / "export")
    (data / "mapping.toml").write_text('assume = ["visits"]')
    records = read_timeline(data, study.settings, tmp_path / "events.parquet", cutoff_of(TODAY)).records
    assert records.tables["lab"].rows and not any(table.unlinked for table in records.tables.values())


def test_only_what_may_always_be_so_stays_allowed(check, today):
    allowed = check(stopped("labs", 3)(removed("procedures")(today)))
    again = replace(allowed, previous=allowed.census()).anomalies()
    assert {anomaly.about: bool(anomaly.mismatch) for anomaly in again if anomaly.affects.any()} == {
        "no procedures": False,
        "labs out of date": True,
    }
