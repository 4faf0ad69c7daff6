"""Reading with a cut-off against reading files that were really cut, row by row, at that time."""

import random
from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd
import pyarrow.parquet as pq
import pytest

from engine.sources import Cutoff, read_records

START, HOUR = datetime(2024, 1, 1, 0, 30), timedelta(hours=1)


def hospital(seed):
    """Crowded with overlaps, hand-overs, deaths, late results and late codes, all on a coarse grid of times."""
    draw, tables = random.Random(seed), {name: [] for name in ("stays", "deaths", "labs", "diagnoses", "encounters")}
    for patient in range(120):
        admitted = START + 6 * draw.randrange(60) * HOUR
        for number in range(stays := draw.randint(1, 4)):
            ids, left = (
                {"patient_id": patient, "stay_id": f"{patient}-{number}"},
                admitted + draw.choice([6, 30, 120]) * HOUR,
            )
            died = number == stays - 1 and draw.random() < 0.2
            tables["stays"].append(
                ids
                | {"admit_time": admitted, "discharge_time": left, "died": int(died), "age": 70}
                | {"death_time": left - draw.choice([0, 6]) * HOUR if died and draw.random() < 0.7 else None}
                | {"admission_type": draw.choice(["emergency", "elective"])}
                | {"destination": "died" if died else draw.choice(["home", "hospice", "acute hospital"])}
            )
            for _ in range(5):
                taken = admitted + 6 * draw.randrange(-8, 24) * HOUR
                tables["labs"].append(
                    ids
                    | {"stay_id": draw.choice([ids["stay_id"], None]), "test": draw.choice(["sodium", "chloride"])}
                    | {
                        "time": taken,
                        "result_time": taken + draw.choice([0, 6, 48]) * HOUR,
                        "value": draw.randint(99, 130),
                    }
                )
            code = {"icd_code": draw.choice(["I509", "E119", "J189"]), "icd_version": 10}
            tables["diagnoses"].append(ids | code | {"time": None})
            tables["diagnoses"].append(ids | code | {"stay_id": None, "icd_code": "I10", "time": left + 30 * HOUR})
            tables["encounters"].append({"patient_id": patient, "time": left + 12 * HOUR, "setting": "clinic"})
            admitted = max(admitted + HOUR, left + draw.choice([-12, 0, 1, 18, 96]) * HOUR)
        if died or draw.random() < 0.3:
            last = max(stay["discharge_time"] for stay in tables["stays"][-stays:])
            tables["deaths"].append({"patient_id": patient, "death_time": left if died else last + 41 * HOUR})
    return tables


def cut(tables, now):
    stays, open_ = [], set()
    for stay in tables["stays"]:
        if stay["discharge_time"] > now:
            open_.add(stay["stay_id"])
            dead = bool(stay["death_time"] and stay["death_time"] <= now)
            stay = stay | {"discharge_time": None, "destination": None, "died": int(dead)}
            stay["death_time"] = stay["death_time"] if dead else None
        stays += [stay] * (stay["admit_time"] <= now)
    return {
        "stays": stays,
        "deaths": [row for row in tables["deaths"] if row["death_time"] <= now],
        "labs": [row for row in tables["labs"] if row["result_time"] <= now],
        "diagnoses": [
            row for row in tables["diagnoses"] if row["stay_id"] not in open_ and (row["time"] or now) <= now
        ],
        "encounters": [row for row in tables["encounters"] if row["time"] <= now],
    }


def read(folder, tables, cutoff=None):
    (folder / "data").mkdir(parents=True)
    for name, rows in tables.items():
        pd.DataFrame(rows).to_csv(folder / "data" / f"{name}.csv", index=False, date_format="%F %T")
    return read_records(folder / "data", folder / "events.parquet", cutoff=cutoff)


@pytest.mark.parametrize("seed", range(3))
def test_a_cutoff_gives_what_an_export_cut_then_would(tmp_path, seed):
    tables = hospital(seed)
    now = sorted(stay["discharge_time"] for stay in tables["stays"])[80 + 50 * seed] - seed // 2 * timedelta(seconds=1)
    whole, then = read(tmp_path / "whole", tables, Cutoff(now)), read(tmp_path / "then", cut(tables, now))
    stays = then.stays
    assert stays["continues"].any() and stays["died"].any() and stays["discharge_time"].isna().any()
    assert len(stays) < len(cut(tables, now)["stays"]) < len(tables["stays"])
    pd.testing.assert_frame_equal(whole.stays, stays)
    pd.testing.assert_frame_equal(whole.codes, then.codes)
    assert pq.read_table(whole.events_file).equals(pq.read_table(then.events_file))
    assert replace(whole.provenance, fingerprints={}) == replace(then.provenance, fingerprints={})


def test_what_is_dated_today_has_happened_by_now_and_a_later_death_has_not(tmp_path):
    def stay(patient, admitted, left=None, died=0):
        return {"patient_id": patient, "stay_id": patient, "admit_time": admitted, "discharge_time": left, "died": died}

    tables = {
        "stays": [
            stay("admitted today", "2024-03-10"),
            stay("left today", "2024-03-01", "2024-03-10"),
            stay("died today", "2024-03-01"),
            stay("expected to leave", "2024-03-01", "2024-03-14"),
            stay("marked with a later death", "2024-03-01", "2024-03-03", died=1),
        ],
        "deaths": [
            {"patient_id": "died today", "death_time": "2024-03-10"},
            {"patient_id": "marked with a later death", "death_time": "2024-03-20"},
        ],
    }
    for present, inside, dead in [
        (True, {"admitted today", "expected to leave"}, {"died today", "marked with a later death"}),
        (False, {"left today", "died today", "expected to leave"}, set()),
    ]:
        stays = read(tmp_path / str(present), tables, Cutoff(datetime(2024, 3, 10, 6), present)).stays
        assert set(stays["subject_id"][stays["discharge_time"].isna()]) == inside
        assert set(stays["subject_id"][stays["patient_death"].notna()]) == dead
