import shutil
from datetime import datetime, timedelta

import pandas as pd
import pytest

from engine import api
from engine.clinic.measured import measured_drivers
from engine.errors import DataError, SettingsError, StudyError
from engine.graph.vocabulary import code_keys
from engine.inference.whatif import Edit, what_if
from engine.study.reader import Study
from tests.engine.commands import heartgraph
from tests.engine.mornings import DAYS, HOME, TRAINED, WARD, tables_of
from tests.engine.sources.hospital import save


@pytest.fixture(scope="module")
def export(mornings):
    return lambda day: mornings / f"{day:%F}" / "export"


@pytest.fixture(scope="module")
def study(mornings):
    return Study(mornings / "study")


def read(folder, table):
    rows = pd.read_csv(folder / f"{table}.csv.gz")
    return rows.assign(**{name: pd.to_datetime(rows[name]) for name in rows if name.endswith("time")})


def test_five_mornings_follow_admissions_discharges_deaths_and_late_coding(study, export, tmp_path):
    lists, dead = [], []
    for now in DAYS:
        api.predict(study, export(now), tmp_path / "risks.csv", as_of=now, browse=tmp_path / "ward", jobs=1)
        table = pd.read_csv(tmp_path / "risks.csv", parse_dates=["prediction_time"]).fillna({"warning": ""})
        stays, coded = read(export(now), "stays"), set(read(export(now), "diagnoses")["stay_id"])
        dead.append(set(read(export(now), "deaths")["patient_id"]))
        latest = stays.sort_values("admit_time").drop_duplicates("patient_id", keep="last")
        living = latest[~latest["patient_id"].isin(dead[-1])]
        ward, home = (table[table["task"] == task].set_index("hadm_id") for task in (WARD, HOME))
        assert sorted(ward.index) == sorted(living["stay_id"][living["discharge_time"].isna()])
        assert sorted(home.index) == sorted(living["stay_id"][living["discharge_time"] > now - timedelta(30)])
        assert (ward["prediction_time"] == now).all() and table["label"].isna().all()
        assert set(home.index[home["warning"].str.contains("not yet coded")]) == set(home.index) - coded

        folder = Study(tmp_path / "ward")
        assert folder.manifest.as_of.time == now and not folder.manifest.as_of.stale
        assert set(folder.stays["subject_id"].astype(int)) == set(table["subject_id"])
        days = folder.rows(WARD).join(folder.stays["hadm_id"].astype(int), on="stay")
        days = days.assign(risk=folder.scores(WARD).risk)
        today = days[days["prediction_time"] == now]
        assert set(folder.reasons(WARD)["row"]) <= set(today.index) and len(folder.reasons(WARD))
        if lists:
            yesterday = days[days["prediction_time"] == now - timedelta(1)].set_index("hadm_id")["risk"]
            stayed = ward.index.intersection(lists[-1][0].index)
            first = stayed[stayed.isin(stays.drop_duplicates("patient_id")["stay_id"])]  # no coding can have moved them
            assert stayed.isin(yesterday.index).all() and len(first)
            assert yesterday[first].to_numpy() == pytest.approx(lists[-1][0]["risk"][first].to_numpy(), abs=1e-5)
        lists.append((ward, home))

    (ward, home), (last_ward, last_home) = lists[0], lists[-1]
    assert len(last_ward.index.difference(ward.index)) and len(ward.index.intersection(last_home.index))
    assert dead[-1] & {*ward["subject_id"], *home["subject_id"]}
    late = home.index[home["warning"].str.contains("not yet coded")].intersection(last_home.index)
    assert (last_home["risk"][late] != home["risk"][late]).any()

    returned = last_ward["subject_id"].isin(study.stays["subject_id"].astype(int))
    began = stays.set_index("stay_id")["admit_time"][last_ward.index]
    assert returned.any() and (last_ward["split"][began > TRAINED] == "new").all()


def test_stays_that_began_after_the_studys_data_count_in_validation(study, export, tmp_path):
    stays = read(export(DAYS[-1]), "stays").set_index("stay_id")
    shared = api.share(study, tmp_path / "shared")
    for models in study, shared:
        table = api.predict(models, export(DAYS[-1]), task=HOME, jobs=1).table.set_index("hadm_id")
        later = stays["admit_time"][table.index] > TRAINED
        assert (table["split"][later] == "new").all()
        assert table["subject_id"][later].isin(table["subject_id"][~later]).any()
        assert (table["split"][~later] == "new").all() == (models is shared)


def test_only_an_earlier_list_by_the_same_models_is_replaced_unasked(study, export, past_study, tmp_path):
    data, options = export(DAYS[0]), {"as_of": DAYS[0], "task": WARD, "jobs": 1}
    api.predict(study, data, browse=tmp_path / "ward", **options)
    api.predict(study, data, browse=tmp_path / "audit", task=HOME, jobs=1)
    shutil.copytree(study.folder, tmp_path / "trained")
    for models, folder, given in [
        (study, "audit", options),
        (study, "trained", options),
        (study, "ward", {}),
        (past_study, "ward", {"as_of": DAYS[0]}),
    ]:
        with pytest.raises(StudyError, match="already holds a study"):
            api.predict(models, data, browse=tmp_path / folder, **given)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_refused_morning_fails_names_the_table_and_leaves_yesterdays_list(mornings, study, export, tmp_path):
    out, ward, tables = tmp_path / "lists" / "risks.csv", tmp_path / "lists" / "ward", tables_of(mornings, DAYS[1])
    api.predict(study, export(DAYS[0]), out, as_of=DAYS[0], browse=ward, jobs=1)
    yesterdays, data = contents(out.parent), save(tables | {"deaths": tables["deaths"][:0]}, tmp_path / "export")
    run = heartgraph("predict", study.folder, data, "--as-of", DAYS[1], "--out", out, "--browse", ward, "--jobs", 1)
    said = " ".join(run.stderr.split())
    assert run.returncode and "The table deaths gives no deaths" in said and "the list of 1 Jun 2026" in said
    assert contents(out.parent) == yesterdays

    allowed = api.predict(study, data, as_of=DAYS[1], browse=ward, allow_mismatch=True, jobs=1).table
    dead = allowed["subject_id"].astype(str).isin(tables["deaths"]["patient_id"])
    assert dead.any() and allowed["warning"].str.contains("earlier recorded as dead").equals(dead)
    with pytest.raises(DataError, match="deaths gives no deaths"):
        api.predict(study, data, as_of=DAYS[1], browse=ward, jobs=1)


def test_a_morning_that_writes_only_a_file_is_compared_with_the_last_one(mornings, study, export, tmp_path):
    out, tables = tmp_path / "lists" / "risks.ndjson", tables_of(mornings, DAYS[1])
    api.predict(study, export(DAYS[0]), out, as_of=DAYS[0], task=WARD, jobs=1)
    out.unlink()  # as an interface engine does when it has collected the file
    yesterdays, stays = contents(out.parent), tables["stays"]
    gone = stays["patient_id"][stays["discharge_time"].isna() & (stays["admit_time"] < DAYS[0])][:3]
    data = save({name: rows[~rows["patient_id"].isin(gone)] for name, rows in tables.items()}, tmp_path / "export")
    with pytest.raises(DataError, match=r"stays has lost 3 of the \d+ inpatients"):
        api.predict(study, data, out, as_of=DAYS[1], task=WARD, jobs=1)
    assert contents(out.parent) == yesterdays
    for time in DAYS[0], DAYS[0] - timedelta(9), DAYS[1]:  # a rerun, an earlier time, and the mended export
        assert not api.predict(study, export(DAYS[1]), out, as_of=time, task=WARD, jobs=1).mismatches


def with_bookings(tables, first):
    ids = [f"9{number:07}" for number in range(20)]
    booked = {"patient_id": ids, "stay_id": ids, "admit_time": pd.date_range(first, periods=20, freq="16h")}
    booked = pd.DataFrame(booked).assign(age="70", sex="F", admission_type="ELECTIVE")
    return tables | {"stays": pd.concat([tables["stays"], booked])}


def test_booked_admissions_are_no_inpatients_and_make_no_export_look_current(mornings, study, export, tmp_path):
    data, options = save(with_bookings(tables_of(mornings, DAYS[0]), DAYS[1]), tmp_path / "export"), {"jobs": 1}
    booked, plain = (api.predict(study, folder, as_of=DAYS[0], **options) for folder in (data, export(DAYS[0])))
    assert booked.table["risk"].equals(plain.table["risk"]) and booked.as_of == plain.as_of
    with pytest.raises(DataError, match="The export ends on 1 Jun 2026"):
        api.predict(study, data, as_of=DAYS[0] + timedelta(14), **options)


def test_a_death_whose_date_is_empty_or_mistyped_keeps_its_patient_off_the_list(mornings, study, export, tmp_path):
    options, tables = {"as_of": DAYS[1], "browse": tmp_path / "ward", "jobs": 1}, tables_of(mornings, DAYS[1])
    listed = api.predict(study, export(DAYS[1]), **options).table
    deaths, dates = tables["deaths"], ["", "2062-05-20", "2016-05-20", "1900-01-01"]
    at_home = listed["subject_id"][listed["task"] == HOME][: len(dates)].astype(str)
    deaths = deaths.assign(death_time=deaths["death_time"].astype(str).mask(deaths.index.isin(deaths.index[::20]), ""))
    deaths = pd.concat([deaths, pd.DataFrame({"patient_id": at_home, "death_time": dates})])
    table = api.predict(study, save(tables | {"deaths": deaths}, tmp_path / "export"), **options).table
    assert set(table["subject_id"].astype(str)) == set(listed["subject_id"].astype(str)) - set(at_home)


def test_a_time_that_the_export_does_not_reach_is_marked_or_refused(study, export, real_data):
    data = export(DAYS[0])
    late = api.predict(study, data, as_of=DAYS[2], task=WARD, jobs=1)
    assert late.as_of.stale and late.table["warning"].str.contains("export may be out of date").all()
    for as_of, error, words in [
        ("now", DataError, "The export ends on 1 Jun 2026"),
        (datetime.now() + timedelta(2), SettingsError, "is in the future"),
        ("2001-01-01", DataError, "No stay had begun"),
        ("yesterday", SettingsError, "takes now, or a time"),
    ]:
        with pytest.raises(error, match=words):
            api.predict(study, data, config={"as_of": as_of})
    with pytest.raises(DataError, match="shifted, so they have no present day"):
        api.predict(study, real_data / "mimic4-demo", as_of="now")


def test_an_earlier_mornings_drivers_are_measured_when_asked_for(study):
    row = int(study.rows(WARD).duplicated("stay", keep="last").argmax())
    found, keys = measured_drivers(study, WARD, row).query("code_id >= 0"), code_keys(study.codes)
    assert study.stored_drivers(WARD, row).empty and len(found) > 3
    for driver in found.head(2).itertuples():
        without = what_if(study, WARD, row, [Edit(keys[driver.code_id], remove=True, stay=driver.stay)])
        assert driver.effect == pytest.approx(study.scores(WARD).risk[row] - without.risk[0], abs=2e-5)
