import json

import numpy as np
import pandas as pd
import pytest

from engine.errors import SettingsError
from engine.simulator import read_true_risks, simulate
from engine.sources import read_records

HOSPITAL = {"shape": "hospital", "today": "2026-06-05", "years": 1, "drift": "readmission=3"}
EARLIER, NOW = pd.Timestamp("2026-05-29 06:00"), pd.Timestamp("2026-06-05 06:00")
DAY = pd.Timedelta(days=1)


def read(data, name):
    table = pd.read_csv(data / "export" / f"{name}.csv.gz", dtype={"icd_code": str, "dose": str})
    return table.assign(**{column: pd.to_datetime(table[column]) for column in table if column.endswith("time")})


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    simulate(folder / "earlier", 1500, as_of=EARLIER.date(), **HOSPITAL)
    simulate(folder / "now", 1500, **HOSPITAL)
    return folder / "earlier", folder / "now"


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("labs", "result_time"),
        ("vitals", "time"),
        ("medications", "time"),
        ("encounters", "time"),
        ("deaths", "death_time"),
    ],
)
def test_an_earlier_export_is_the_later_one_without_what_was_not_yet_known(exports, name, known):
    earlier, now = (read(data, name) for data in exports)
    cut = now[(now[known] <= EARLIER) & now.patient_id.isin(read(exports[0], "stays").patient_id)]
    pd.testing.assert_frame_equal(earlier, cut.reset_index(drop=True))
    assert len(earlier) < len(now)
    assert now[known].max() <= NOW


def test_stays_in_progress_tell_nothing_of_their_end_and_codes_come_late(exports):
    earlier, now = (read(data, "stays").set_index("stay_id") for data in exports)
    open_then = earlier[earlier.discharge_time.isna()]
    assert len(open_then) > 10
    assert open_then.destination.isna().all() and not open_then.died.any()
    assert not (now.discharge_time[open_then.index] <= EARLIER).any()
    pd.testing.assert_frame_equal(earlier.drop(open_then.index), now[now.discharge_time <= EARLIER])

    coded_then, coded_now = (set(read(data, "diagnoses").stay_id.dropna()) for data in exports)
    waiting = set(earlier.index) - set(open_then.index) - coded_then
    assert not coded_then & set(open_then.index)
    assert waiting & coded_now
    assert earlier.discharge_time[list(waiting)].min() > EARLIER - 40 * DAY


def test_each_inpatient_keeps_a_name_and_a_bed_of_their_own(exports):
    rosters = []
    for data in exports:
        roster, stays = read(data, "roster"), read(data, "stays")
        beds = roster.dropna().merge(stays[stays.discharge_time.isna()][["patient_id", "stay_id"]], how="outer")
        assert set(roster.patient_id) == set(stays.patient_id)
        assert roster.name.is_unique and roster.record_number.is_unique
        assert beds.notna().all(axis=None) and not beds.duplicated(["ward", "bed"]).any()
        rosters.append(beds)
    assert len(rosters[0].merge(rosters[1])) == len(rosters[0].merge(rosters[1], on="stay_id")) > 0


def test_visits_and_deaths_at_home_fall_outside_stays_and_nothing_follows_a_death(exports):
    stays, deaths, visits = (read(exports[1], name) for name in ("stays", "deaths", "encounters"))
    pairs = visits.merge(stays)
    assert set(visits.setting) == {"clinic", "emergency"}
    assert not pairs.time.between(pairs.admit_time, pairs.discharge_time.fillna(NOW)).any()
    assert deaths.patient_id.is_unique and len(deaths) > stays.died.sum() > 0
    for table in (visits, read(exports[1], "vitals"), stays.rename(columns={"admit_time": "time"})):
        assert table.merge(deaths).eval("time < death_time").all()


def test_true_risks_hold_before_and_after_a_drift(exports):
    stays, deaths = read(exports[1], "stays"), read(exports[1], "deaths")
    limit = stays.discharge_time + 30 * DAY
    returned = stays.groupby("patient_id").admit_time.shift(-1) <= limit
    died = stays.patient_id.map(deaths.set_index("patient_id").death_time) <= limit
    after = stays.admit_time >= json.loads((exports[1] / "simulation.json").read_text())["drift_from"]
    risks = pd.read_parquet(exports[1] / "true_risks.parquet").pivot(
        index="hadm_id", columns="task", values="true_risk"
    )
    for task, label in {"readmission": returned, "death-or-readmission": returned | died}.items():
        rows = pd.DataFrame({"label": label, "risk": stays.stay_id.map(risks[task])})[
            (limit <= NOW) & (stays.died == 0)
        ]
        means = rows.groupby(after).mean()
        error = np.sqrt((rows.risk * (1 - rows.risk)).groupby(after).sum()) / rows.groupby(after).size()
        assert ((means.label - means.risk).abs() < 3 * error).all()
        assert means.risk[True] > 1.6 * means.risk[False]


def test_each_morning_at_home_has_a_true_risk_that_holds_at_every_level(exports):
    stays, deaths = read(exports[1], "stays"), read(exports[1], "deaths").set_index("patient_id")
    stays["event"] = stays.groupby("patient_id").admit_time.shift(-1).fillna(stays.patient_id.map(deaths.death_time))
    rows = read_true_risks(exports[1], at_home=True).merge(stays, left_on="hadm_id", right_on="stay_id")
    rows = rows[rows.prediction_time + 30 * DAY <= NOW]
    assert not (rows.event <= rows.prediction_time).any()
    rows["error"] = (rows.event <= rows.prediction_time + 30 * DAY) - rows.true_risk
    by_level = rows.groupby([pd.cut(rows.true_risk, [0, 0.1, 0.3, 0.6, 1]), "stay_id"]).error.sum().unstack(0)
    assert (by_level.count() > 50).all() and (by_level.sum().abs() < 3 * np.sqrt((by_level**2).sum())).all()


def test_a_lab_drifts_by_its_factor_from_its_date(tmp_path):
    simulate(tmp_path, 300, **HOSPITAL | {"drift": {"glucose": 1.5}, "drift_from": "2026-01-01"})
    labs = read(tmp_path, "labs").query("test == 'Glucose'")
    medians = labs.value.groupby(labs.time >= "2026-01-01").median()
    assert medians[True] / medians[False] == pytest.approx(1.5, abs=0.1)


def test_the_reader_knows_every_measurement_and_calls_only_untouched_files_synthetic(tmp_path):
    simulate(data := tmp_path / "data", 120, **HOSPITAL)
    records = read_records(data, tmp_path / "events.parquet")
    causes = json.loads((data / "simulation.json").read_text())["causes"]
    assert records.provenance.synthetic and records.provenance.dates == "real"
    assert set(records.codes.code[records.codes.kind == "vital"]) == {
        *("systolic-pressure", "diastolic-pressure", "heart-rate", "respiratory-rate"),
        *("oxygen-saturation", "temperature", "weight", "ejection-fraction"),
    }
    assert {c["code"] for listed in causes.values() for c in listed if c["kind"] == "lab"} <= set(records.codes.code)

    read(data, "stays")[:-1].to_csv(data / "export" / "stays.csv.gz", index=False)
    assert not read_records(data, tmp_path / "events.parquet").provenance.synthetic


def test_one_patient_and_an_export_before_anybody_came_are_enough(tmp_path):
    simulate(tmp_path / "one", 1, shape="hospital")
    simulate(tmp_path / "none", 1, as_of="2025-06-06T00:00", **HOSPITAL)
    assert (len(read(tmp_path / "one", "roster")), len(read(tmp_path / "none", "roster"))) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "clinic"}, "--today needs real dates"),
        ({"today": "5/6/2026"}, "--today should be a date"),
        ({"today": "2150-01-01"}, "--today should be a date"),
        ({"as_of": "2026-06-06"}, "--as-of is outside"),
        ({"years": 0}, "between 0.1 and 30"),
        ({"drift": ["readmission"]}, "a name and a factor"),
        ({"drift": {"sodium": 2}}, "The names are readmission, mortality, creatinine"),
        ({"drift": [], "drift_from": "2026-01-01"}, "needs a change"),
    ],
)
def test_bad_dates_and_drifts_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        simulate(tmp_path / "out", 5, **HOSPITAL | options)
    assert not (tmp_path / "out").exists()
