"""The MAGGIC score for death with heart failure (Pocock et al., European Heart Journal 2013)."""

import re

import numpy as np

from engine.cohort.outputs import in_condition
from engine.models.points import Input, PointsScore, Record, Result, banded, counted, newest
from engine.terminology.drugs import HEART_FAILURE_CLASSES, INTRAVENOUS, drug_classes

# Each has a list for an ejection fraction under 30%, of 30 to 39%, and of 40% or more.
_AGE_POINTS = [[0, 1, 2, 4, 6, 8, 10], [0, 2, 4, 6, 8, 10, 13], [0, 3, 5, 7, 9, 12, 15]]
_PRESSURE_POINTS = [[5, 4, 3, 2, 1, 0], [3, 2, 1, 1, 0, 0], [2, 1, 1, 0, 0, 0]]
_MICROMOLES = 88.4
"""Creatinine in µmol/L for each mg/dL."""
_LONG_STANDING_MONTHS, _DAYS_A_MONTH = 18, 365.25 / 12
_CLASS_NAMES = {
    "Beta blocker": r"(beta|b|β)[ _-]?block\w*|bb",
    "ACE inhibitor, ARB or ARNI": r"(ace|raa?s)[ _-]?(i|inhib\w*)s?|(ace[ _-]?i?[ _-]?)?arbs?|arni|angiotensin",
}
"""How a registry, which has a column for the class in place of a drug, may name it."""


def _unless_taking(record: Record, drug_class: str, points: int) -> Input:
    """Score having no order for a class of drug in the current stay or since the one before, other than by vein."""
    drugs = record.concepts[record.concepts["kind"] == "medication"]
    names = drugs["code"].where(drugs["system"] == "drug", drugs["description"])
    classes, class_name = set(HEART_FAILURE_CLASSES[drug_class]), re.compile(rf"\b({_CLASS_NAMES[drug_class]})\b")
    in_class = [
        place
        for place, name in names.items()
        if not name.endswith(INTRAVENOUS)
        and (classes & set(drug_classes(name, "", record.edition)) or class_name.search(name))
    ]
    takes = record.has(record.concepts.index.isin(in_class))
    return counted(takes, points)._replace(points=points * ~takes)


def _body_mass_index(record: Record) -> np.ndarray:
    weight, metres = record.result("weight", ever=True), record.result("height", ever=True).value / 100
    computed = Result((weight.value / metres**2).round(3), np.where(np.isnan(metres), np.inf, weight.staleness))
    return newest(record.result("bmi", ever=True), computed)


def _stated_or_coded(stated: np.ndarray, holds: np.ndarray, coded: np.ndarray, points: int) -> Input:
    """Score what a row's `stated` result says, and without one, what its codes do."""
    is_stated = ~np.isnan(stated)
    return Input(points * np.where(is_stated, holds, coded), points, is_stated | coded.any())


class Maggic(PointsScore):
    """From 0 to 57 points, for the latest results in the record."""

    when_missing = (
        "A missing result scored the training patients' mean, and a diagnosis or drug that was not recorded counted "
        "as absent."
    )

    def _duration(self, record: Record) -> Input:
        months = record.result("heart-failure-duration", ever=True).value
        coded = record.links @ in_condition(record.concepts, self.settings.heart_failure) > 0
        long_ago = record.days_back() >= _LONG_STANDING_MONTHS * _DAYS_A_MONTH
        coded_long_ago = (coded[record.examples.sequences[:, :-1]] & long_ago).any(axis=1)
        return _stated_or_coded(months, months >= _LONG_STANDING_MONTHS, coded_long_ago, 2)

    def inputs(self, record: Record) -> dict[str, Input]:
        ejection = record.result("ejection-fraction", ever=True).value
        column = np.where(np.isnan(ejection), 1, np.digitize(ejection, [30, 40]))
        pressure = newest(*(record.result(f"{way}systolic-pressure", ever=True) for way in ("", "arterial-")))
        # Results are kept to 0.01 mg/dL, which is within half a µmol/L of what the laboratory reported.
        creatinine = np.round(record.result("creatinine", ever=True).value * _MICROMOLES)
        male, female = (record.has(record.concepts["code"] == f"sex:{sex}") for sex in "MF")
        smokes = record.result("smokes", ever=True).value
        return {
            "ejection fraction": banded(ejection, [20, 25, 30, 35, 40], [7, 6, 5, 3, 2, 0]),
            "age": banded(record.result("age").value, [55, 60, 65, 70, 75, 80], _AGE_POINTS, column),
            "systolic pressure": banded(pressure, [110, 120, 130, 140, 150], _PRESSURE_POINTS, column),
            "body mass index": banded(_body_mass_index(record), [15, 20, 25, 30], [6, 5, 3, 2, 0]),
            "creatinine": banded(creatinine, [90, 110, 130, 150, 170, 210, 250], [0, 1, 2, 3, 4, 5, 6, 8]),
            "NYHA class": banded(record.result("nyha-class", ever=True).value, [2, 3, 4], [0, 2, 6, 8]),
            "sex": banded(np.where(male | female, male, np.nan), [1], [0, 1]),
            "smoking": _stated_or_coded(smokes, smokes > 0, record.diagnosed("3051", "F17 Z720", ever=False), 1),
            "diabetes": counted(3 * record.diagnosed("249 250", "E08-E14"), 3),
            "COPD": counted(2 * record.diagnosed("4912 492 496", "J43 J44"), 2),
            "duration of heart failure": self._duration(record),
            "beta blockers": _unless_taking(record, "Beta blocker", 3),
            "ACE inhibitors or ARBs": _unless_taking(record, "ACE inhibitor, ARB or ARNI", 1),
        }
