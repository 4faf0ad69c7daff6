"""The canonical tables, and the kinds of concept that they gained."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.schema import KINDS, SHIFTED_FROM
from engine.study.migrations.step import Json

EVENTS = {"stay": pc.field("visit"), "taken_time": pc.field("known_time"), "bound": pc.scalar(pa.scalar(0, pa.int8()))}
_OLD_KINDS = ["context", "diagnosis", "lab", "medication", "procedure"]


def manifest(old: Json) -> Json:
    provenance = dict(old["provenance"])
    end = provenance.pop("latest_time")
    dates = "shifted" if datetime.fromisoformat(end) >= SHIFTED_FROM else "real"
    added = {"follow_up_end": end, "dates": dates, "ignored_files": [], "ignored_columns": {}}
    return old | {"provenance": provenance | added | {"lacks": [], "unmapped": []}}


def stays(old: pd.DataFrame) -> pd.DataFrame:
    """No stay is a hand-over, since the stored labels count every return."""
    death = old["death_time"].fillna(old["discharge_time"]).where(old["died"])
    return old.drop(columns="emergency").assign(
        patient_death=death.groupby(old["subject_id"]).transform("max"),
        deaths_known_until=pd.Series(pd.NaT, old.index, "datetime64[us]"),
        discharge_missing=False,
        continues=False,
        unplanned=old["emergency"].astype("boolean").where(old["admission_type"].notna()),
        site=pd.Series(None, old.index, "str"),
    )


def _for_every_kind(weights: np.ndarray) -> np.ndarray:
    blocks = dict(zip(_OLD_KINDS, np.hsplit(weights, len(_OLD_KINDS)), strict=True))
    return np.hstack([blocks.get(kind, np.zeros_like(blocks["lab"])) for kind in KINDS])


def state(old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """RGCN has a block of weights for each kind."""
    return old | {name: _for_every_kind(weights) for name, weights in old.items() if name.endswith(".relations.weight")}
