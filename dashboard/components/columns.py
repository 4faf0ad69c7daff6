"""The worklist's columns, the same on the screen and on paper."""

import pandas as pd

from dashboard.components.listing import ListColumn
from dashboard.components.markup import piece
from dashboard.components.worklist_controls import ACTIONS
from engine.clinic.people import whereabouts
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL
from engine.evaluation.band import Band
from engine.wording import day, moment, span, trend
from engine.wording.plain import person


def name_column(table: pd.DataFrame) -> ListColumn:
    """A patient whom the roster does not name goes by their id."""
    named = table["name"] != ""
    numbers = table["record_number"].mask(named & (table["record_number"] == ""), "Id " + table["subject_id"])
    cells = [
        piece("called", *each) for each in zip(table["name"].where(named, table["subject_id"]), numbers, strict=True)
    ]
    return ListColumn("Patient", cells, "name" if named.any() else "subject_id")


def columns(table: pd.DataFrame, where: str, band: Band) -> list[ListColumn]:
    risks = list(zip(*(table[name].tolist() for name in ("risk", "low", "high")), strict=True))
    scored, times = table["risk"].notna().tolist(), table["prediction_time"]
    gauges = [piece("listed_risk", *each) if has else "No risk yet" for each, has in zip(risks, scored, strict=True)]
    ranges = [span(*each[1:]) if has and band.name else "" for each, has in zip(risks, scored, strict=True)]
    trends = list(map(trend, table["previous"], table["risk"]))
    risk = [
        ListColumn("Risk in 100", gauges, "risk", look="risk"),
        ListColumn(band.name, ranges, hint=band.meaning, look="named"),
        ListColumn("Threshold", [ACTIONS[action] for action in table["action"]], "action"),
    ]
    words = [
        ListColumn("Main reason", table["reason"].tolist(), "reason", "The entry that raises this risk most.", "long"),
        ListColumn("Caution", table["cautions"].tolist(), "cautions", look="long caution"),
    ]
    people = list(map(person, table["age"], table["sex"]))
    if where == EVERYONE:
        hint = "The change, in 100, since the patient's previous prediction."
        return [
            *risk,
            ListColumn("Trend", [change or "first" for change in trends], "change", hint, "named"),
            *words,
            ListColumn("Who", people, "age"),
            ListColumn("As of", list(map(day, times)), "prediction_time"),
            ListColumn("Status", table["status"].tolist(), "status"),
        ]
    who = [
        piece("stacked", one, "Heart failure" * known)
        for one, known in zip(people, table["heart_failure"].tolist(), strict=True)
    ]
    beds = [piece("stacked", ward, whereabouts("", bed)) for ward, bed in zip(table["ward"], table["bed"], strict=True)]
    apart = where == IN_HOSPITAL and times.nunique() > 1
    return [
        ListColumn("Who", who, "age"),
        ListColumn("Last ward" if where == HOME else "Ward and bed", beds, "bed", look="place"),
        ListColumn("Days home" if where == HOME else "Day of stay", list(map(str, table["day"])), "day", look="named"),
        *risk,
        ListColumn("Since yesterday", trends, "change", "The change, in 100, since yesterday morning.", "named"),
        *words,
        ListColumn(
            "As of", [moment(at) if apart and pd.notna(at) else "" for at in times], "prediction_time", look="named"
        ),
    ]
