"""Format 1's models know labs and drugs as their source spells them, and each ICD version apart."""

import json

import numpy as np

from engine.study.migrations.step import Json

_LACE = {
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
"""The comorbidities that its LACE was fitted with."""


def settings(old: Json) -> Json:
    return old | {"terminology": "source"}


def state(model: str, old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return old | {"comorbidities": np.frombuffer(json.dumps(_LACE).encode(), np.uint8)} if model == "lace" else old
