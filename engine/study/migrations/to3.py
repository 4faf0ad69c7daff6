"""From format 2 to format 3."""

from pathlib import Path

import numpy as np
import pandas as pd

from engine.schema import ADULT
from engine.study import files
from engine.study.migrations.step import Json, Step


def _seqgnn(old: Json) -> Json:
    measurements = {"measurement_dropout": old["concept_dropout"] / 3, "measurement_scale": 1.0}
    return old | measurements | {"cycle_epochs": 0, "course_shrinkage": 0.0}


def _settings(old: Json) -> Json:
    """Give each new setting the value that does what format 2 did."""
    tables = {"seqgnn": _seqgnn(old["seqgnn"])} if "seqgnn" in old else {}
    return old | tables | {"terminology_edition": 1, "learn_from": "population", "without": []}


def _definition(old: Json) -> Json:
    return old | {"from_baseline": False, "horizons": []}


def _task(old: Json) -> Json:
    flow = [step | {"events_removed": None} for step in old["flow"]]
    models = {
        name: model | {"weights": [], "band": model["band"] | {"floor": 0.0}} for name, model in old["models"].items()
    }
    if "seqgnn" in models:
        models["seqgnn"]["settings"] = _seqgnn(models["seqgnn"]["settings"])
    scores = {"lace": ""} if "lace" in models else {}
    old = old | {"task": _definition(old["task"])}
    return old | {"flow": flow, "auxiliary": None, "models": models, "bedside_scores": scores}


def _manifest(old: Json, folder: Path) -> Json:
    old = old | {"tasks": {name: _task(entry) for name, entry in old["tasks"].items()}}
    zone = "UTC" if old["provenance"]["source"].startswith("FHIR") else None  # as format 2 put every zoned time
    provenance = old["provenance"] | {"unclear": {}, "admissions_end": None, "time_zone": zone}
    settings = _settings(old["settings"]) | {"time_zone": zone}
    return old | {"exact_drivers": False, "rare_entries": True, "settings": settings, "provenance": provenance}


def _experiment(old: Json) -> Json:
    """An experiment does not say which source it read, so its time zone stays unrecorded."""
    setup, model = old["setup"], old["setup"]["model"]
    if model["table"] == "seqgnn":
        setup = setup | {"model": model | {"settings": _seqgnn(model["settings"])}}
    return old | {"setup": setup | {"settings": _settings(setup["settings"]), "task": _definition(setup["task"])}}


def _characteristics(old: pd.DataFrame) -> pd.DataFrame:
    """Format 2 stored each cell as text, such as "71 (60 to 80)" or "1,200 (45.6%)"."""
    cell = r"^(?P<value>[\d.]+)(?: \((?:(?P<low>[\d.]+) to (?P<high>[\d.]+)|(?P<share>[\d.]+)%)\))?$"
    numbers = old["cell"].str.replace(",", "").str.extract(cell).astype(float)
    numbers["share"] = (numbers["share"] / 100).round(3)
    is_median = numbers["share"].isna() & ~old["name"].isin(["Patients", "Predictions"])
    numbers["decimals"] = old["name"].str.startswith("Length of stay").astype(float).where(is_median)
    unknown = dict.fromkeys(["mean", "sd", "missing"], np.nan)
    lines = pd.DataFrame({"group": old["split"], "topic": "", "name": old["name"]})
    return lines.join(numbers).assign(**unknown, suppressed=old["cell"] == "Suppressed")


def _stays(old: pd.DataFrame) -> pd.DataFrame:
    """Format 2 doubted nothing, and took a stay without an age for an adult's. Its stored labels rest on that."""
    return old.assign(
        adult=(~(old["age"] < ADULT)).astype("boolean"),
        death_undated=False,
        followed_until=pd.Series(pd.NaT, old.index, "datetime64[us]"),
        codes_unclear=False,
        unclear_from=pd.Series(pd.NaT, old.index, "datetime64[us]"),
        unclear=pd.Series(None, old.index, "str"),
    )


def _table(name: str, old: pd.DataFrame) -> pd.DataFrame:
    if name == files.STAYS:
        return _stays(old)
    if name.endswith("/aggregates/characteristics.parquet"):
        return _characteristics(old)
    return old


def _state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 2's LACE counted only emergency admissions, and no visits."""
    added: dict[str, np.ndarray] = {"counts_visits": np.zeros(1, np.uint8), "mean_points": np.zeros(4, np.float32)}
    return old | added if model == "lace" else old


def _stored_as(name: str) -> str:
    """Format 2 did not compress logits or embeddings."""
    compressed = name.rpartition("/")[2] in (files.LOGITS, files.EMBEDDINGS)
    return name.removesuffix("parquet") + "safetensors" if compressed else name


TO_3 = Step(_manifest, _experiment, _stored_as, _table, _state, events={})
