import numpy as np
import pandas as pd
import pytest

from engine.sources.deaths import known_until
from engine.sources.period import covered

START, DAY = np.datetime64("2020-01-01", "us"), np.timedelta64(86_400_000_000, "us")


def stays(seed, count, days=1000):
    rng = np.random.default_rng(seed)
    admitted = np.sort(START + rng.uniform(0, days, count) * DAY)
    return admitted, admitted + rng.uniform(1, 8, count) * DAY


@pytest.mark.parametrize("count", [1, 2, 3, 8, 40, 3000])
def test_an_export_of_any_size_ends_with_its_last_stay(count):
    for seed in range(30):
        admitted, discharged = stays(seed, count)
        period = covered(admitted, discharged)
        assert (period.start, period.end) == (admitted.min().item(), discharged.max().item())


@pytest.mark.parametrize(("count", "strays", "days"), [(15, 1, 3650), (120, 3, 365), (3000, 20, 30)])
def test_a_few_stray_stays_move_neither_end(count, strays, days):
    for seed in range(30):
        admitted, discharged = stays(seed, count)
        away = (days + 30 * np.arange(strays)) * DAY
        for stray in discharged.max() + away, admitted.min() - away:
            assert covered(np.append(admitted, stray), np.append(discharged, stray)) == covered(admitted, discharged)


def test_deaths_are_known_only_as_far_as_a_register_that_lags_and_not_from_a_mistyped_year():
    admitted, discharged = stays(0, 400)
    frame = pd.DataFrame({"subject_id": range(400), "admit_time": admitted, "discharge_time": discharged})
    deaths = pd.Series(discharged + DAY).where(discharged < START + 800 * DAY)
    frame = frame.assign(patient_death=deaths, died=False, death_undated=False)
    assert set(known_until(frame, "real", discharged.max().item(), None)) == {deaths.max()}
    frame["patient_death"] = deaths.head(1) + 3650 * DAY
    assert known_until(frame, "real", discharged.max().item(), None).isna().all()
