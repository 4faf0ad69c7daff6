"""From format 1 to format 2. Each new setting or field gets the value that does what format 1 did."""

import json
import zlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from safetensors import SafetensorError
from safetensors.numpy import load_file

from engine.config import SeqGNNSettings
from engine.evaluation.band import Band
from engine.schema import KINDS, SHIFTED_FROM
from engine.study import files
from engine.study.members import count_parameters
from engine.study.migrations.step import Json, Step
from engine.study.settings import changed, restored

_NEW_SETTINGS: Json = {
    "measurements": "latest-labs", "look_back_days": 0, "terminology": "source",
    "split": "random", "split_seed": None, "label_days": None, "folds": None, "repeats": 1, "sample": 0,
    "labels": [], "define": {}, "heart_failure_snomed": [], "heart_failure_other": [],
}  # fmt: skip
_ABSENT_FROM_EXPERIMENTS: Json = {
    "tasks": [], "models": [], "labels": None, "members": 1, "bootstrap": False, "calibration": "none", "preset": None,
    "drr": {}, "device": "auto", "precision": "auto", "jobs": None, "threads": 1, "scheduler": None,
    "folds": None, "repeats": 1,
}  # fmt: skip
_NO_SHRINKAGE = {"shrinkage": 0.0}
"""Format 1's DRR ignored this setting."""
_RETAIN_SETTINGS = {
    "learning_rate": 0.003, "weight_decay": 0.0, "shrinkage": 100.0, "batch_size": None, "patience": 5,
    "averaging": 0.98,
}  # fmt: skip

_TASK_DEFAULTS: Json = {
    "caveats": [], "at": "discharge", "hours": 0, "events": [], "codes": None, "next_stay": False, "population": None,
    "paper": None,
}  # fmt: skip
_TASK_RULES: dict[str, Json] = {
    "death": {"at": "admission", "hours": 24, "events": ["death-in-hospital"]},
    "return": {"events": ["readmission"]},
    "coded-within": {},
    "coded-next": {"next_stay": True},
    "file": {"at": "given"},
}
_SEQGNN_PAPER_NEEDS = {"death": None, "return": "later-stay", "coded-within": "two-stays"}

_ALL_INPUTS = "Diagnoses, procedures, drugs, labs, age, sex, and how the stay began and ended"
_DIAGNOSES = "Diagnosis codes only"
_ABOUT_MODELS = {
    "seqgnn": ("SeqGNN", "the graph network SeqGNN", _ALL_INPUTS, None),
    "drr": ("DRR", "the graph network DRR", _DIAGNOSES, None),
    "chet": ("Chet", "the graph network Chet", _DIAGNOSES, None),
    "retain": ("RETAIN", "the network RETAIN", _ALL_INPUTS, None),
    "lightgbm": ("LightGBM", "LightGBM", _ALL_INPUTS, 4),
    "logistic": ("Logistic regression", "logistic regression", _ALL_INPUTS, 3),
    "lace": ("LACE", "the LACE index", "Length of stay, urgency, comorbidities and recent emergency admissions", 2),
    "repeat": ("Repeating earlier codes", "repeating earlier diagnoses", _DIAGNOSES, 1),
    "prevalence": ("Prevalence", "giving everyone the average", "Nothing about the patient", 0),
}
_LACE_COMORBIDITIES = {
    "infarction": [(1, "410 412", "I21 I22 I252")],
    "cerebrovascular": [(1, "430-438", "G45 G46 I60-I69")],
    "peripheral vascular": [(1, "440 441 4439 V434", "I70 I71 I739")],
    "diabetes": [(1, "250", "E10 E11 E13"), (2, "2504-2507", "E102-E105 E112-E115")],
    "heart failure": [(2, "428", "I50")],
    "lung": [(2, "490-505", "J40-J47 J60-J67")],
    "liver or renal": [
        (2, "571 582 585 586", "K70 K73 K74 N03 N18 N19"),
        (4, "4560-4562 5722-5724 5728 5854-5856 V451", "I85 K721 K729 K766 K767 N184-N186 Z992"),
    ],
    "tumour": [(2, "140-172 174-195 200-208", "C00-C43 C45-C76 C81-C96"), (6, "196-199", "C77-C80")],
    "dementia": [(3, "290 2941 3310", "F01-F03 G30")],
    "connective tissue": [(3, "710 714 725", "M05 M06 M32-M34 M353")],
}
_OLD_KINDS = ["context", "diagnosis", "lab", "medication", "procedure"]


def _seqgnn_settings(old: Json) -> Json:
    """Return SeqGNN's settings without courses. A one-layer encoder other than GIN ignored `hidden`."""
    new = {"batch_size": None} | old | {"course": False, "course_dim": 32}
    return new | {"hidden": new["output"]} if new["encoder"] != "gin" and new["encoder_layers"] == 1 else new


def _settings(old: Json) -> Json:
    return old | _NEW_SETTINGS | {"seqgnn": _seqgnn_settings(old["seqgnn"]), "drr": old["drr"] | _NO_SHRINKAGE}


def _icd_codes(icd9: list[str], icd10: list[str]) -> Json:
    return {"icd9": icd9, "icd10": icd10, "snomed": [], "other": []}


def _task(old: Json, settings: Json) -> Json:
    """Return a task that carries its own times, outcomes, population and protocol, with the codes that it had."""
    old = {"days": None, "preset": None} | old  # a finished experiment left out its nulls
    rule, kept = old["rule"], {key: old[key] for key in ("name", "title", "event", "days", "outputs", "models")}
    task = _TASK_DEFAULTS | _TASK_RULES[rule] | kept
    task["about_heart_failure"] = rule != "file" and "heart-failure" in old["name"]
    if old["outputs"] == "subtypes":  # which took no notice of the lists
        task["codes"] = _icd_codes(["428"], ["I50"])
    elif rule.startswith("coded") and old["outputs"] == "binary":
        task["codes"] = _icd_codes(old["icd9"], old["icd10"])
    if settings["protocol"] == "paper":
        task["paper"] = {
            "name": "seqgnn" if rule in _SEQGNN_PAPER_NEEDS else "drr",
            "preset": old["preset"],
            "needs": _SEQGNN_PAPER_NEEDS.get(rule),
            "whole_stay": rule == "death",
        }
        task["at"] = "end" if rule == "death" else task["at"]
    elif rule in ("death", "return") and settings["population"] == "heart-failure":
        codes = _icd_codes(settings["heart_failure_icd9"], settings["heart_failure_icd10"])
        task["population"] = {"condition": "heart failure", "codes": codes}
    return task


def _model_entry(name: str, old: Json, seqgnn: Json, drr: Json, first_member: Path) -> Json:
    """Return a model's entry with its size and settings. Format 1 kept DRR's settings among its weights."""
    settings = {"seqgnn": seqgnn, "retain": _RETAIN_SETTINGS, "drr": drr, "chet": drr}.get(name, {})
    parameters = None
    with suppress(OSError, SafetensorError, ValueError, zlib.error):  # a damaged member is reported when it is used
        state = load_file(first_member)
        parameters = count_parameters(state)
        if "settings" in state:
            settings = drr | json.loads(state["settings"].tobytes()) | _NO_SHRINKAGE
    return old | {
        "about": dict(zip(["title", "phrase", "inputs", "complexity"], _ABOUT_MODELS[name], strict=True), parts=[]),
        "parameters": parameters,
        "settings": settings,
        "verdict": None,
        "band": Band.across(len(old["seeds"])).model_dump(),
    }


def _manifest(old: Json, folder: Path) -> Json:
    new: Json = old | {"settings": _settings(old["settings"]), "shared_from": None, "as_of": None, "test_folds": 0}
    scored = new.pop("scored")
    new["holds"] = "new patients" if scored else "own patients"

    provenance = new["provenance"]
    end = provenance.pop("latest_time")
    provenance |= {"follow_up_end": end, "dates": "shifted" if datetime.fromisoformat(end) >= SHIFTED_FROM else "real"}
    provenance |= {"ignored_files": [], "ignored_columns": {}, "lacks": [], "unmapped": []}

    for task, entry in new["tasks"].items():
        seqgnn = _seqgnn_settings(entry.pop("seqgnn"))
        entry |= {"task": _task(entry["task"], old["settings"]), "cross_fitted": False, "recalibration": None}
        for name, model in entry["models"].items():
            first_member = files.inside(folder / files.ORIGIN if scored else folder, files.of_member(task, name, 0))
            entry["models"][name] = _model_entry(name, model, seqgnn, new["settings"]["drr"], first_member)
    return new


def _experiment(old: Json) -> Json:
    """Return a search or an ablation of SeqGNN, the only model that format 1 could search or ablate."""
    new = dict(old)
    setup = dict(new.pop("basis"))
    complete = _ABSENT_FROM_EXPERIMENTS | setup["settings"] | {"seqgnn": setup.pop("seqgnn")}
    absent, settings = complete.keys() - setup["settings"].keys(), _settings(complete)
    setup["task"] = _task(setup["task"], complete)
    setup["settings"] = {name: value for name, value in settings.items() if name not in absent}
    setup["model"] = {
        "name": "seqgnn",
        "title": "SeqGNN",
        "table": "seqgnn",
        "settings": settings["seqgnn"],
        "changed": changed(restored(SeqGNNSettings, settings["seqgnn"])),
    }
    return new | {"setup": setup, "runs": [run | {"epochs": len(run.get("curve", []))} for run in old["runs"]]}


def _table(name: str, old: pd.DataFrame) -> pd.DataFrame:
    table = old.rename(columns={"visit": "stay"})
    if name != files.STAYS:
        return table
    death = table["death_time"].fillna(table["discharge_time"]).where(table["died"])
    return table.drop(columns="emergency").assign(
        patient_death=death.groupby(table["subject_id"]).transform("max"),
        deaths_known_until=pd.Series(pd.NaT, table.index, "datetime64[us]"),
        discharge_missing=False,
        continues=False,  # the stored labels count every return
        unplanned=table["emergency"].astype("boolean").where(table["admission_type"].notna()),
        site=pd.Series(None, table.index, "str"),
    )


def _state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    state = {name.replace("visit", "stay"): array for name, array in old.items() if name != "settings"}
    for name in [name for name in state if name.endswith(".relations.weight")]:  # RGCN has a block for each kind
        blocks = dict(zip(_OLD_KINDS, np.hsplit(state[name], len(_OLD_KINDS)), strict=True))
        state[name] = np.hstack([blocks.get(kind, np.zeros_like(blocks["lab"])) for kind in KINDS])
    if model == "lace":
        state["comorbidities"] = np.frombuffer(json.dumps(_LACE_COMORBIDITIES).encode(), np.uint8)
    if model == "logistic":
        state["columns"] = np.arange(len(state["weights"]))
    return state


_EVENTS = {"stay": pc.field("visit"), "taken_time": pc.field("known_time"), "bound": pc.scalar(pa.scalar(0, pa.int8()))}


def _stored_as(name: str) -> str:
    return "records/visits.parquet" if name == files.STAYS else name


TO_2 = Step(_manifest, _experiment, _stored_as, _table, _state, _EVENTS)
