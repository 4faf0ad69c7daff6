"""The worklist's columns, the same on the screen and on paper."""

import pandas as pd

from dashboard.components.listing import Column
from dashboard.components.markup import piece
from dashboard.components.worklist import ACTIONS
from engine.clinic.people import whereabouts
from engine.clinic.present import EVERYONE, HOME, IN_HOSPITAL
from engine.evaluation.band import Band
from engine.wording import day, moment, span, trend
from engine.wording.plain import person


def name_column(table: pd.DataFrame) -> Column:
    """A patient whom the roster does not name goes by their id."""
    named = table["name"] != ""
    numbers = table["record_number"].mask(named & (table["record_number"] == ""), "Id " + table["subject_id"])
    cells = [
        piece("called", *each) for each in zip(table["name"].where(named, table["subject_id"]), numbers, strict=True)
    ]
    return Column("Patient", cells, "name" if named.any() else "subject_id")


def columns(table: pd.DataFrame, where: str, band: Band) -> list[Column]:
    risks = list(zip(*(table[name].tolist() for name in ("risk", "low", "high")), strict=True))
    scored, times = table["risk"].notna().tolist(), table["prediction_time"]
    gauges = [piece("listed_risk", *each) if has else "No risk yet" for each, has in zip(risks, scored, strict=True)]
    ranges = [span(*each[1:]) if has and band.name else "" for each, has in zip(risks, scored, strict=True)]
    trends = list(map(trend, table["previous"], table["risk"]))
    risk = [
        Column("Risk in 100", gauges, "risk", look="risk"),
        Column(band.name, ranges, hint=band.meaning, look="named"),
        Column("Threshold", [ACTIONS[action] for action in table["action"]], "action"),
    ]
    words = [
        Column("Main reason", table["reason"].tolist(), "reason", "The entry that raises this risk most.", "long"),
        Column("Caution", table["cautions"].tolist(), "cautions", look="long caution"),
    ]
    people = list(map(person, table["age"], table["sex"]))
    if where == EVERYONE:
        hint = "The change, in 100, since the patient's previous prediction."
        return [
            *risk,
            Column("Trend", [change or "first" for change in trends], "change", hint, "named"),
            *words,
            Column("Who", people, "age"),
            Column("As of", list(map(day, times)), "prediction_time"),
            Column("Status", table["status"].tolist(), "status"),
        ]
    who = [
        piece("stacked", one, "Heart failure" * known)
        for one, known in zip(people, table["heart_failure"].tolist(), strict=True)
    ]
    beds = [piece("stacked", ward, whereabouts("", bed)) for ward, bed in zip(table["ward"], table["bed"], strict=True)]
    apart = where == IN_HOSPITAL and times.nunique() > 1
    return [
        Column("Who", who, "age"),
        Column("Last ward" if where == HOME else "Ward and bed", beds, "bed", look="place"),
        Column("Days home" if where == HOME else "Day of stay", list(map(str, table["day"])), "day", look="named"),
        *risk,
        Column("Since yesterday", trends, "change", "The change, in 100, since yesterday morning.", "named"),
        *words,
        Column(
            "As of", [moment(at) if apart and pd.notna(at) else "" for at in times], "prediction_time", look="named"
        ),
    ]
