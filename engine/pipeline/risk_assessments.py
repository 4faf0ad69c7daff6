"""Predictions as FHIR R4 RiskAssessment resources, one a line. They hold ids and risks, and nothing from a roster."""

import json
import re
from collections.abc import Hashable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from engine.hashing import digest
from engine.study.files import replacing
from engine.study.reader import Study
from engine.wording import span

_MAKER = "HeartGraph"
_ONE_PREDICTION = ["task", "subject_id", "hadm_id", "prediction_time"]
_RESOURCE_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")

Row = dict[Hashable, Any]


def _reference(kind: str, given: object) -> dict[str, Any]:
    """An id that FHIR does not allow in an address is given only as an identifier."""
    address = {"reference": f"{kind}/{given}"} if _RESOURCE_ID.fullmatch(str(given)) else {}
    return address | {"type": kind, "identifier": {"value": str(given)}}


def _date_time(time: pd.Timestamp) -> str:
    """FHIR wants a zone with every time. The records have none, so it is this computer's."""
    return time.to_pydatetime().astimezone().isoformat(timespec="seconds")


def _notes(study: Study, row: Row) -> list[str]:
    band = study.model(row["task"], row["model"]).band.name
    notes = {
        f"{band}: {span(row['low'], row['high'])} in 100.": band and study.task(row["task"]).task.binary,
        f"Warning: {row['warning']}.": row["warning"],
        "This stay is not known to be in the model's population.": not row["in_population"],
        "The risk is not calibrated.": not row["calibrated"],
        "The model was trained on synthetic data. Do not act on this risk.": study.synthetic,
        "The study is retrospective, so this risk could not have guided care.": study.retrospective,
    }
    return [note for note, applies in notes.items() if applies]


def _assessment(study: Study, rows: list[Row]) -> dict[str, Any]:
    """`rows` are one prediction's outputs. R4 gives a probability as a percentage."""
    row, time = rows[0], rows[0]["prediction_time"]
    task, when = study.task(row["task"]).task, {}
    if task.days and not task.before_discharge:
        when = {"whenPeriod": {"start": _date_time(time), "end": _date_time(time + pd.Timedelta(days=task.days))}}
    notes = [{"text": note} for note in _notes(study, row)]
    return {
        "resourceType": "RiskAssessment",
        "id": digest([str(row[name]) for name in ("study", "model", *_ONE_PREDICTION)]),
        "status": "preliminary" if row["warning"] else "final",
        "method": {"text": f"{_MAKER} {row['model']}, study {row['study']}"},
        "code": {"text": task.name},
        "subject": _reference("Patient", row["subject_id"]),
        "encounter": _reference("Encounter", row["hadm_id"]),
        "occurrenceDateTime": _date_time(time),
        "prediction": [
            {
                "outcome": {"text": task.title if task.binary else each["code"]},
                "probabilityDecimal": round(100 * each["risk"], 4),
                "rationale": f"Of 100 such patients, the number who {task.event}.",
                **when,
            }
            for each in rows
        ],
    } | ({"note": notes} if notes else {})


def _assessments(table: pd.DataFrame, study: Study) -> Iterator[dict[str, Any]]:
    """Of each task's first model only: a record system should not hold rival risks of one outcome."""
    leading = table[table["model"] == table.groupby("task")["model"].transform("first")]
    rows = leading.sort_values(_ONE_PREDICTION, kind="stable").to_dict("records")
    return (_assessment(study, list(own)) for _, own in groupby(rows, itemgetter(*_ONE_PREDICTION)))


def write_risk_assessments(table: pd.DataFrame, study: Study, out: Path) -> None:
    with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(each, separators=(",", ":")) + "\n" for each in _assessments(table, study))


def holds_own_assessments(file: Path) -> bool:
    """Whether every line is one that `write_risk_assessments` wrote."""
    try:
        with file.open("rb") as lines:
            return all(json.loads(line)["method"]["text"].startswith(f"{_MAKER} ") for line in lines if line.strip())
    except (ValueError, LookupError, TypeError, AttributeError):
        return False
