"""Predictions as FHIR R4 RiskAssessment resources, one a line. They hold ids and risks, and nothing from a roster."""

import json
import re
from collections.abc import Hashable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from engine.clock import computer_zone, with_zone
from engine.config.tasks import Task, horizon_words
from engine.hashing import digest
from engine.study.files import replacing
from engine.study.reader import Study
from engine.wording import span

_MAKER = "HeartGraph"
_ONE_PREDICTION = ["task", "subject_id", "hadm_id", "prediction_time"]
_RESOURCE_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")

Row = dict[Hashable, Any]


def _reference(kind: str, given_id: object) -> dict[str, Any]:
    """Refer to a patient or an encounter. An id that FHIR does not allow in an address is only an identifier."""
    address = {"reference": f"{kind}/{given_id}"} if _RESOURCE_ID.fullmatch(str(given_id)) else {}
    return address | {"type": kind, "identifier": {"value": str(given_id)}}


def _date_time(time: pd.Timestamp, zone: str) -> str:
    """Write a time on the hospital's clock with the offset that FHIR requires."""
    return with_zone(time.to_pydatetime(), zone).isoformat(timespec="seconds")


def _window(task: Task, start: pd.Timestamp, zone: str) -> dict[str, Any]:
    """The Period that a risk covers. It has no end where that depends on a discharge or an admission yet to come."""
    if pd.isna(start):
        return {
            "extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]
        }
    if task.days and not task.before_discharge:
        return {"start": _date_time(start, zone), "end": _date_time(start + pd.Timedelta(days=task.days), zone)}
    return {"start": _date_time(start, zone)}


def _band_note(band: str, row: Row) -> str:
    horizon = "" if pd.isna(row.get("days")) else horizon_words(row["days"])
    return f"{band}{horizon}: {span(row['low'], row['high'])} in 100."


def _notes(study: Study, outputs: list[Row]) -> list[str]:
    row = outputs[0]
    band = study.task(row["task"]).task.binary and study.model(row["task"], row["model"]).band.name
    notes = {
        **{_band_note(band, output): True for output in outputs if band},
        f"Warning: {row['warning']}.": row["warning"],
        "This patient is not known to be in the model's population.": not row["in_population"],
        "The risk is not calibrated.": not all(output["calibrated"] for output in outputs),
        "The model was trained on synthetic data. Do not act on this risk.": study.synthetic,
        "The study is retrospective, so this risk could not have guided care.": study.retrospective,
    }
    return [note for note, applies in notes.items() if applies]


def _prediction(task: Task, row: Row, zone: str) -> dict[str, Any]:
    """The risk of one output. R4 defines `probabilityDecimal` as a percentage but its own examples are fractions, so
    the risk is repeated with its unit. Without `when`, a risk would be for the patient's lifetime."""
    task, percent = task.at_horizon(row["days"]) if task.horizons else task, round(100 * row["risk"], 4)
    return {
        "outcome": {"text": task.title if task.binary else row["code"]},
        "probabilityDecimal": percent,
        "qualitativeRisk": {"text": f"{percent:g}%"},
        "whenPeriod": _window(task, row["prediction_time"], zone),
        "rationale": f"An estimated {percent:g}% of such patients {task.event}.",
    }


def _assessment(study: Study, outputs: list[Row], zone: str) -> dict[str, Any]:
    """The resource for one stay, task and time, with a `prediction` for each output or horizon."""
    row, task = outputs[0], study.task(outputs[0]["task"]).task
    window = _window(task, row["prediction_time"], zone)
    notes = [{"text": note} for note in _notes(study, outputs)]
    return {
        "resourceType": "RiskAssessment",
        "id": digest(
            [str(row[name]) for name in ("study", "model", *_ONE_PREDICTION, "hours_in_hospital") if name in row]
        ),
        "status": "preliminary" if row["warning"] else "final",
        "method": {"text": f"{_MAKER} {row['model']}, study {row['study']}"},
        "code": {"text": task.name},
        "subject": _reference("Patient", row["subject_id"]),
        **({} if task.from_baseline else {"encounter": _reference("Encounter", row["hadm_id"])}),
        **({"occurrenceDateTime": window["start"]} if "start" in window else {}),
        "prediction": [_prediction(task, output, zone) for output in outputs],
    } | ({"note": notes} if notes else {})


def _assessments(table: pd.DataFrame, study: Study, zone: str) -> Iterator[dict[str, Any]]:
    """Yield the resources of each task's lead model. A record system should not hold rival risks of one outcome."""
    leading = table[table["model"] == table.groupby("task")["model"].transform("first")]
    keys = [*_ONE_PREDICTION, *leading.columns.intersection(["hours_in_hospital"])]
    rows = leading.sort_values(keys, kind="stable").to_dict("records")
    return (_assessment(study, list(outputs), zone) for _, outputs in groupby(rows, itemgetter(*keys)))


def write_risk_assessments(table: pd.DataFrame, study: Study, out: Path, zone: str | None) -> None:
    resources = _assessments(table, study, zone or computer_zone())
    with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(resource, separators=(",", ":")) + "\n" for resource in resources)


def holds_own_assessments(file: Path) -> bool:
    """Whether every line is one that `write_risk_assessments` wrote."""
    try:
        with file.open("rb") as lines:
            return all(json.loads(line)["method"]["text"].startswith(f"{_MAKER} ") for line in lines if line.strip())
    except (ValueError, LookupError, TypeError, AttributeError):
        return False
