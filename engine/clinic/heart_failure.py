"""What a heart-failure team looks for first in a record. These are facts, and no advice follows from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.clinic.courses import Course, course_of
from engine.clinic.record import PatientRecord
from engine.schema import MEASURED
from engine.terminology.drugs import HEART_FAILURE_CLASSES, drug_classes
from engine.terminology.measurements import identify
from engine.wording.plain import bounded, results

_SYSTOLIC, _DIASTOLIC, _BNP = "systolic-pressure", "diastolic-pressure", "bnp"
_MEASURES = {
    "ejection-fraction": "Ejection fraction",
    "nt-probnp": "NT-proBNP",
    _BNP: "BNP",
    "weight": "Weight",
    _SYSTOLIC: "Blood pressure",
    "creatinine": "Creatinine",
    "potassium": "Potassium",
}
_CHARTED = 12


@dataclass(frozen=True)
class PanelEntry:
    """One thing on the panel, with when and where it was recorded."""

    text: str
    """A result, or a drug's name."""
    time: pd.Timestamp
    where: str
    """Such as "this stay" or "between stays"."""


@dataclass(frozen=True)
class Reading:
    last: PanelEntry
    before: PanelEntry | None
    """The result before it, in the same unit."""
    arrow: str
    """From that one to the last. Empty unless both are plain numbers."""
    course: Course | None


@dataclass(frozen=True)
class Panel:
    readings: dict[str, Reading | None]
    drugs: dict[str, PanelEntry | None]
    """By class, the drugs that were recorded last."""


def classes_of(events: pd.DataFrame) -> pd.Series:
    """List the classes of each row that is a drug. One that a source only numbers is known by its name.

    An order's text has its dose and route, which alone show that a drug in an older study was eye drops."""
    drugs = events[events["kind"] == "medication"]
    names = drugs["code"].where(drugs["system"] == "drug", drugs["name"])
    return pd.Series(list(map(drug_classes, names, drugs["text"].fillna(""))), drugs.index, object)


def _measure(system: str, code: str, unit: str, name: str) -> str:
    """Find a test's measurement, since an old study keeps its source's names. In a foreign unit it is another test."""
    identified = identify(system, code, unit, name)
    return identified.measurement.code if identified and (identified.conversions or not unit) else ""


def _pressures(systolic: pd.DataFrame, diastolic: pd.DataFrame) -> list[str]:
    lower = dict(zip(diastolic["taken_time"], map(bounded, diastolic["value"], diastolic["bound"]), strict=True))
    upper = zip(systolic["taken_time"], map(bounded, systolic["value"], systolic["bound"]), strict=True)
    unit = systolic["unit"].iloc[-1]
    return [(f"{top}/{lower[at]} {unit}" if at in lower else f"{top} {unit} systolic").strip() for at, top in upper]


def _arrow(pairs: list[pd.DataFrame]) -> str:
    """Return the way that a reading moved, given the last two results of each of its numbers (a pressure has two).
    It is empty if one is missing or only a bound, or if they moved in opposite directions."""
    steps = [pair["value"].mask(pair["bound"] != 0).diff().iloc[-1] for pair in pairs]
    directions = set(np.sign(steps)) - {0}
    if np.isnan(steps).any() or len(directions) > 1:
        return ""
    return "→↑↓"[int(sum(directions))]


def _reading(measured: pd.DataFrame, measure: str) -> Reading | None:
    series = measured[measured["measure"] == measure].drop_duplicates("taken_time", keep="last")
    if series.empty:
        return None
    series = series[series["unit"].str.lower() == series["unit"].iloc[-1].lower()].tail(_CHARTED)
    series = series.assign(result=results(series))
    pair, numeric = series.tail(2), series[series["value"].notna()]
    written, pairs = pair["result"].tolist(), [pair]
    if measure == _SYSTOLIC and pair["value"].notna().all():
        diastolic = measured[(measured["measure"] == _DIASTOLIC) & measured["value"].notna()]
        diastolic = diastolic[diastolic["taken_time"].isin(pair["taken_time"])]
        written = _pressures(pair, diastolic)
        if len(diastolic):
            pairs.append(diastolic.drop_duplicates("taken_time", keep="last"))
    *before, last = map(PanelEntry, written, pair["taken_time"], pair["where"])
    return Reading(last, next(iter(before), None), _arrow(pairs), course_of(numeric) if len(numeric) > 1 else None)


def _drugs(ordered: pd.DataFrame, classes: tuple[str, ...]) -> PanelEntry | None:
    orders = ordered[np.array([not set(classes).isdisjoint(held) for held in ordered["classes"]], bool)]
    if orders.empty:
        return None
    last = orders.iloc[-1]
    names = orders["name"][orders["taken_time"].dt.date == last["taken_time"].date()]
    return PanelEntry("; ".join(sorted(set(names))), last["taken_time"], last["where"])


def panel(record: PatientRecord, stay: int) -> Panel:
    """Fill the panel from all of a record, cut at the prediction time. BNP shows only if it was measured."""
    events = record.merged.sort_values("taken_time", kind="stable")
    places = {"between stays": events["outside"], "this stay": events["stay"] == stay}
    events = events.assign(where=np.select(list(places.values()), list(places), "an earlier stay"))
    measured = events[events["kind"].isin(MEASURED) & (events["value"].notna() | events["text"].notna())]
    identities = map(_measure, *(measured[name].tolist() for name in ("system", "code", "unit", "name")))
    measured = measured.assign(measure=list(identities))
    readings = {measure: _reading(measured, measure) for measure in _MEASURES}
    ordered = events[events["kind"] == "medication"]
    ordered = ordered.assign(classes=classes_of(ordered))
    return Panel(
        {_MEASURES[measure]: reading for measure, reading in readings.items() if reading or measure != _BNP},
        {title: _drugs(ordered, classes) for title, classes in HEART_FAILURE_CLASSES.items()},
    )
