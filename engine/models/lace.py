"""The LACE index (van Walraven et al. 2010), in the version that counts renal disease and does not count HIV."""

import numpy as np

from engine.cohort.outputs import in_condition
from engine.config.definitions import Codes
from engine.evaluation.calibration import softened
from engine.evaluation.logistic import fit_line
from engine.graph.phkg import Examples
from engine.models.contract import Baseline, State
from engine.models.tables import earlier_stays


def _span(letter: str, first: int, last: int) -> str:
    return " ".join(f"{letter}{number:02}" for number in range(first, last + 1))


# Condition: (points, ICD-9 starts, ICD-10 starts) for each grade. Only a condition's worst grade counts.
_COMORBIDITIES = {
    "infarction": [(1, "410 412", "I21 I22 I252")],
    "cerebrovascular": [(1, _span("", 430, 438), "G45 G46 " + _span("I", 60, 69))],
    "peripheral vascular": [(1, "440 441 4439 V434", "I70 I71 I739")],
    "diabetes": [(1, "250", "E10 E11 E13"), (2, _span("", 2504, 2507), "E102 E103 E104 E105 E112 E113 E114 E115")],
    "heart failure": [(2, "428", "I50")],
    "lung": [(2, _span("", 490, 505), f"{_span('J', 40, 47)} {_span('J', 60, 67)}")],
    "liver or renal": [
        (2, "571 582 585 586", "K70 K73 K74 N03 N18 N19"),
        (4, "4560 4561 4562 5722 5723 5724 5728 5854 5855 5856 V451", "I85 K721 K729 K766 K767 N184 N185 N186 Z992"),
    ],
    "tumour": [
        (
            2,
            f"{_span('', 140, 172)} {_span('', 174, 195)} {_span('', 200, 208)}",
            f"{_span('C', 0, 43)} {_span('C', 45, 76)} {_span('C', 81, 96)}",
        ),
        (6, "196 197 198 199", "C77 C78 C79 C80"),
    ],
    "dementia": [(3, "290 2941 3310", "F01 F02 F03 G30")],
    "connective tissue": [(3, "710 714 725", "M05 M06 M32 M33 M34 M353")],
}
_STAY_DAYS, _STAY_POINTS = [1, 2, 3, 4, 7, 14], np.array([0, 1, 2, 3, 4, 5, 7])
_SIX_MONTHS = 183


def lace_points(examples: Examples) -> np.ndarray:
    """0 to 19. Emergency visits are approximated by earlier emergency admissions."""
    examples = examples.compact()
    graph, concepts, current = examples.graph, examples.graph.concepts.table, examples.current
    links = graph.matrix()
    ever = earlier_stays(examples) @ links + links[current]
    comorbidity = sum(
        np.max(
            [
                points * (ever @ in_condition(concepts, Codes(icd9=icd9.split(), icd10=icd10.split())) > 0)
                for points, icd9, icd10 in grades
            ],
            axis=0,
        )
        for grades in _COMORBIDITIES.values()
    )
    links.data = np.nan_to_num(graph.value)
    days = links[current] @ ((concepts["kind"] == "context") & (concepts["code"] == "stay_days")).to_numpy()

    later = examples.sequences[:, 1:]
    days_before = np.cumsum((graph.gap_days[later] * (later >= 0))[:, ::-1], axis=1)[:, ::-1]
    recent = (later >= 0) & graph.emergency[examples.sequences[:, :-1]] & (days_before <= _SIX_MONTHS)
    points: np.ndarray = (
        _STAY_POINTS[np.searchsorted(_STAY_DAYS, days, side="right")]
        + 3 * graph.emergency[current]
        + np.where(comorbidity >= 4, 5, comorbidity)
        + np.minimum(recent.sum(axis=1), 4)
    )
    return points


class Lace(Baseline):
    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        line = fit_line(lace_points(train).astype(float), softened(train.labels.toarray()[:, 0] > 0))
        return {"line": np.array(line.coefficients if line else [train.base_logits()[0], 0], np.float32)}

    def logits(self, prepared: Examples) -> np.ndarray:
        intercept, slope = self.learned["line"]
        logits: np.ndarray = (intercept + slope * lace_points(prepared))[:, None]
        return logits
