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
from tests.engine.mornings import DAYS, HOME, TRAINED, WARD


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
