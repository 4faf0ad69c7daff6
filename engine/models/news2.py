"""The National Early Warning Score 2 (Royal College of Physicians, 2017), with the first of its saturation scales.

The second is for patients whom a clinician has given a target of 88 to 92%, which records do not say.
"""

import numpy as np

from engine.models.points import Input, PointsScore, Record, Result, banded, newest

_ON_AIR = {"on-oxygen": 0, "oxygen-flow": 0, "inspired-oxygen": 21, "ventilation": 0}
"""The most that each measurement can be for a patient who breathes air."""
_BEST_COMA_SCORES = {"coma-eye": 4, "coma-verbal": 5, "coma-motor": 6}


def _where(result: Result, holds: np.ndarray) -> Result:
    """Turn a result into 1 where something holds of it, and 0 where it does not."""
    return Result(np.where(np.isnan(result.value), np.nan, holds), result.staleness)


def _on_oxygen(record: Record) -> np.ndarray:
    results = {code: record.result(code) for code in _ON_AIR}
    ventilated = results["ventilation"]  # not being so says nothing about a mask
    results["ventilation"] = Result(*np.where(ventilated.value > 0, ventilated, [[np.nan], [np.inf]]))
    return newest(*(_where(result, result.value > _ON_AIR[code] + 1e-3) for code, result in results.items()))


def _not_alert(record: Record) -> np.ndarray:
    """Return 1 for new confusion or worse on the ACVPU scale, or a Glasgow coma score under 15, whichever is newer."""
    acvpu, coma = record.result("acvpu"), record.result("coma-score")
    parts = [record.result(code) for code in _BEST_COMA_SCORES]
    lost = np.array([best - part.value for best, part in zip(_BEST_COMA_SCORES.values(), parts, strict=True)])
    by_parts = np.where((lost > 0).any(axis=0), 1, lost.sum(axis=0))  # it takes all three parts to be alert
    staleness = np.where(np.isnan(by_parts), np.inf, np.min([part.staleness for part in parts], axis=0))
    return newest(_where(acvpu, acvpu.value > 0), _where(coma, coma.value < 15), Result(by_parts, staleness))


class News2(PointsScore):
    """From 0 to 20 points, for the latest vital signs of the stay. The chart has whole numbers, and tenths of a
    degree, so a band starts halfway to the one below."""

    when_missing = "A missing vital sign scored the training patients' mean, and no record of oxygen counted as air."

    def inputs(self, record: Record) -> dict[str, Input]:
        pressure = newest(record.result("systolic-pressure"), record.result("arterial-systolic-pressure"))
        breaths, saturation = record.result("respiratory-rate").value, record.result("oxygen-saturation").value
        pulse, temperature = record.result("heart-rate").value, record.result("temperature").value
        oxygen = _on_oxygen(record)
        return {
            "respiratory rate": banded(breaths, [8.5, 11.5, 20.5, 24.5], [3, 1, 0, 2, 3]),
            "oxygen saturation": banded(saturation, [91.5, 93.5, 95.5], [3, 2, 1, 0]),
            "air or oxygen": Input(2 * (oxygen > 0), 2, ~np.isnan(oxygen)),
            "systolic pressure": banded(pressure, [90.5, 100.5, 110.5, 219.5], [3, 2, 1, 0, 3]),
            "pulse": banded(pulse, [40.5, 50.5, 90.5, 110.5, 130.5], [3, 1, 0, 1, 2, 3]),
            "consciousness": banded(_not_alert(record), [1], [0, 3]),
            "temperature": banded(temperature, [35.05, 36.05, 38.05, 39.05], [3, 1, 0, 1, 2]),
        }
