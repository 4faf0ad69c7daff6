"""What was started, stopped and changed from an admission to its discharge and since, as far as the records tell.

Records say when a drug was ordered or given, and seldom when it ended. So a drug that is not recorded again is called
possibly stopped only where most of the others were, and otherwise nothing is said of it.
"""

import re
from dataclasses import dataclass

import pandas as pd

from engine.clinic.heart_failure import classes_of
from engine.clinic.record import PatientRecord, whole_stay
from engine.terminology.drugs import HEART_FAILURE_CLASSES, INTRAVENOUS

STARTED, CHANGED, STOPPED = "Started", "Changed", "Stopped"
POSSIBLY_STARTED, POSSIBLY_STOPPED = "Possibly started", "Possibly stopped"
CONTINUED, HOSPITAL_ONLY = "Continued", "In hospital only"
CHANGES = (STARTED, POSSIBLY_STARTED, CHANGED, STOPPED, POSSIBLY_STOPPED)

_DAY, _LOOK_BACK = pd.Timedelta(days=1), pd.Timedelta(days=180)
_BY_MOUTH = r"\b(po|p\.o|oral(ly)?|by mouth|ng)\b"
_ENDED = r"^0+([.,]0+)?( |$)|\b(stop(ped)?|discontinued?|ceased)\b"
_FOR_HEART_FAILURE = {name for classes in HEART_FAILURE_CLASSES.values() for name in classes}


@dataclass(frozen=True)
class Order:
    """One drug's records on one day."""

    doses: tuple[str, ...]
    """Each dose with its route, as the records write them. They may give none."""
    time: pd.Timestamp
    intravenous: bool

    @property
    def ends_it(self) -> bool:
        return bool(self.doses and re.search(_ENDED, self.doses[-1].lower()))

    @property
    def _amounts(self) -> set[str]:
        """The doses without what differs only in spelling, as "40.0 MG PO" does from "40mg oral"."""
        plain = (re.sub(rf"{_BY_MOUTH}|[.,]0+(?!\d)|[\s/]", "", dose.lower()) for dose in self.doses)
        return {amount for amount in plain if re.search(r"\d", amount)}

    def after(self, earlier: "Order") -> str:
        """Return what this order did to an earlier one of the same drug."""
        other_dose = bool(earlier._amounts) and not self._amounts <= earlier._amounts
        return (
            STOPPED if self.ends_it else CHANGED if other_dose or self.intravenous != earlier.intravenous else CONTINUED
        )


@dataclass(frozen=True)
class Medicine:
    name: str
    at_admission: Order | None
    """The last record from the half year before the stay, or else the first of its first day."""
    in_stay: Order | None
    """The stay's last record."""
    change_in_stay: str
    """Empty where the records do not tell, here and below."""
    since: Order | None
    """The last record since the discharge."""
    change_since: str

    @property
    def has_changed(self) -> bool:
        return self.change_in_stay in CHANGES or self.change_since in CHANGES


@dataclass(frozen=True)
class Medicines:
    listed: list[Medicine]
    """Those for heart failure come first."""
    discharged: bool
    gaps: list[str]
    """A sentence on each thing that these records do not tell."""


def _orders(records: pd.DataFrame, which: str = "last") -> dict[str, Order]:
    """Return each drug's order on the "first" or "last" day on which it is recorded."""
    day = records["taken_time"].dt.normalize()
    on_day = records[day == day.groupby(records["drug"]).transform(which)]
    return {
        str(drug): Order(
            tuple(rows["text"][rows["text"].fillna("") != ""].drop_duplicates(keep="last")),
            rows["taken_time"].iloc[-1],
            bool(rows["intravenous"].all()),
        )
        for drug, rows in on_day.groupby("drug")
    }


def _mostly_renewed(drugs: set[str], later: set[str]) -> bool:
    """Return whether the records repeat the drugs that go on, so that one's absence means something."""
    return 0 < len(drugs) <= 2 * len(drugs & later)


def _change_in_stay(before: Order | None, first: Order | None, last: Order | None, history: tuple[bool, bool]) -> str:
    """Compare a drug's `last` order with the one from `before` the stay, or else with its `first` day's. `history` says
    whether any drug is on record from before the stay, and any from its first day."""
    if not last:
        return ""
    if last.ends_it:
        return STOPPED
    if before:
        return last.after(before)
    if not first:
        return STARTED if any(history) else ""
    change = last.after(first) if last.time > first.time else ""
    return POSSIBLY_STARTED if history[0] and change != CHANGED else change


def _change_since(since: Order | None, earlier: Order | None, is_known: bool) -> str:
    if not since:
        return ""
    if earlier and not earlier.ends_it:
        return since.after(earlier)
    return STOPPED if since.ends_it else STARTED if is_known else ""


def medicines(record: PatientRecord, stay: int) -> Medicines:
    """Follow each drug through one stay, and on to the next admission or the end of the record."""
    parts, drugs = whole_stay(record.stays, stay), record.merged[record.merged["kind"] == "medication"]
    drugs = drugs.sort_values("taken_time", kind="stable").assign(
        drug=drugs["name"].str.removesuffix(INTRAVENOUS), intravenous=drugs["name"].str.endswith(INTRAVENOUS)
    )
    admitted, left, time = parts["admit_time"].iloc[0], parts["discharge_time"].iloc[-1], drugs["taken_time"]
    own, discharged = drugs["stay"].isin(parts.index), pd.notna(left)
    inside = own & ~drugs["outside"]
    before = _orders(drugs[own & drugs["outside"] & time.between(admitted - _LOOK_BACK, admitted)])
    before = {drug: order for drug, order in before.items() if not order.ends_it}
    first, last = _orders(drugs[inside & (time <= admitted + _DAY) & (time != left)], "first"), _orders(drugs[inside])
    since = _orders(drugs[drugs["outside"] & (time > left) & (drugs["stay"] <= parts.index[-1] + 1)])

    names, history = {*before, *last, *since}, (bool(before), bool(first))
    in_stay = {drug: _change_in_stay(before.get(drug), first.get(drug), last.get(drug), history) for drug in names}
    repeats = False
    if discharged and last:
        closing = max(left.normalize() - _DAY, admitted + _DAY)
        at_end = {drug for drug, order in last.items() if order.time > closing}
        repeats = _mostly_renewed({drug for drug, order in first.items() if not order.intravenous}, at_end)
        for drug in (drug for drug in {*before, *last} if in_stay[drug] != STOPPED):
            lapsed = drug not in last or (repeats and drug not in at_end)
            if drug not in before and (last[drug].intravenous or (lapsed and drug not in first)):
                in_stay[drug] = HOSPITAL_ONLY
            elif lapsed:
                in_stay[drug] = POSSIBLY_STOPPED
    taken_home = {drug for drug in last if in_stay[drug] not in (STOPPED, POSSIBLY_STOPPED, HOSPITAL_ONLY)}
    at_home = {drug: _change_since(since.get(drug), last.get(drug, before.get(drug)), bool(last)) for drug in names}
    if _mostly_renewed(taken_home, set(since)):
        at_home |= dict.fromkeys(taken_home - set(since), POSSIBLY_STOPPED)

    usual = set(drugs["drug"][classes_of(drugs).map(_FOR_HEART_FAILURE.intersection).map(bool).astype(bool)])
    gaps = {
        "No drug is on record from this stay, so what it changed is not known.": not last,
        "No drug is on record from before this stay or its first day, so what was started is not known.": (
            last and not any(history)
        ),
        "No drug is on record from before this stay, so its first day stands for what was taken at home.": (
            first and not before
        ),
        "These records do not show when an order ends, so a drug may have been stopped before discharge.": (
            discharged and last and not repeats
        ),
        "No dose is on record, so a change of dose cannot show.": names and not drugs["text"].str.contains(r"\d").any(),
        "No drug is on record since discharge.": discharged and not since and not parts["died"].iloc[-1],
    }
    listed = [
        Medicine(drug, before.get(drug, first.get(drug)), last.get(drug), in_stay[drug], since.get(drug), at_home[drug])
        for drug in sorted(names, key=lambda drug: (drug not in usual, drug))
    ]
    return Medicines(listed, discharged, [gap for gap, applies in gaps.items() if applies])
