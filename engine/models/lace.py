"""The LACE index (van Walraven et al. 2010), with the comorbidities of its usual scoring sheet.

Their codes are Quan et al.'s (2005). Those do not grade renal disease; here stage 4 or worse, or dialysis, is severe.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from engine.cohort.outputs import in_condition
from engine.config.definitions import Codes
from engine.evaluation.calibration import softened
from engine.evaluation.logistic import fit_line
from engine.graph.phkg import RECENT_DAYS, Examples
from engine.models.contract import Baseline, Epoch, MemberSplit, State
from engine.models.tables import earlier_stays
from engine.schema import as_in_stay

# Condition: (points, ICD-9 starts, ICD-10 starts) for each grade. Only a condition's worst grade counts.
COMORBIDITIES = {
    "infarction": [(1, "410 412", "I21 I22 I252")],
    "cerebrovascular": [(1, "36234 430-438", "G45 G46 H340 I60-I69")],
    "peripheral vascular": [
        (
            1,
            "0930 4373 440 441 4431-4439 4471 5571 5579 V434",
            "I70 I71 I731 I738 I739 I771 I790 I792 K551 K558 K559 Z958 Z959",
        )
    ],
    "diabetes": [
        (1, "250", "E10-E14"),
        (2, "2504-2507", "E102-E105 E107 E112-E115 E117 E122-E125 E127 E132-E135 E137 E142-E145 E147"),
    ],
    "heart failure": [
        (
            2,
            "39891 40201 40211 40291 40401 40403 40411 40413 40491 40493 4254-4259 428",
            "I0981 I099 I110 I130 I132 I255 I420 I425-I429 I43 I50 P290",
        )
    ],
    "lung": [(2, "4168 4169 490-505 5064 5081 5088", "I278 I279 J40-J47 J60-J67 J684 J701 J703")],
    "liver or renal": [
        (
            2,
            "0706 0709 07022 07023 07032 07033 07044 07054 570 571 5733 5734 5738 5739 V427 "
            "582 5830-5837 585 586 5880 V420",
            "B18 K700-K703 K709 K713-K715 K717 K73 K74 K760 K762-K764 K768 K769 Z944 "
            "I120 I131 N032-N037 N052-N057 N18 N19 N250 Z940",
        ),
        (
            4,
            "4560-4562 5722-5728 40301 40311 40391 40402 40403 40412 40413 40492 40493 5854-5856 V451 V56",
            "I850 I859 I864 I982 K704 K711 K721 K729 K765-K767 N184-N186 Z490-Z492 Z992",
        ),
    ],
    "tumour": [
        (2, "140-172 174-195 200-208 2386", "C00-C26 C30-C34 C37-C41 C43 C45-C58 C60-C76 C81-C85 C88 C90-C97"),
        (6, "196-199", "C77-C80"),
    ],
    "dementia": [(3, "290 2941 3310 3312", "F00-F03 F051 G30 G311")],
    "connective tissue": [(3, "4465 7100-7104 7140-7142 7148 725", "M05 M06 M315 M32-M34 M351 M353 M360")],
    "AIDS": [(4, "042-044", "B20-B22 B24")],
}
_STAY_DAYS, _STAY_POINTS = [1, 2, 3, 4, 7, 14], np.array([0, 1, 2, 3, 4, 5, 7])


def _starts(listed: str) -> tuple[str, ...]:
    """List the starts of codes, with each range such as "I60-I69" written out."""
    starts = []
    for span in listed.split():
        first, last = span.split("-")[0], span.split("-")[-1]
        letter = first.rstrip("0123456789")
        numbers = range(int(first.removeprefix(letter)), int(last.removeprefix(letter)) + 1)
        starts += [f"{letter}{number:0{len(first) - len(letter)}}" for number in numbers]
    return tuple(starts)


def lace_points(examples: Examples, comorbidities: dict[str, Any] = COMORBIDITIES, visits: bool = True) -> np.ndarray:
    """Score each row from 0 to 19. Its emergency visits are the earlier unplanned admissions and, with `visits`, the
    recorded visits that led to no admission."""
    examples = examples.compact()
    graph, concepts, current = examples.graph, as_in_stay(examples.graph.concepts.table), examples.current
    links = graph.matrix()
    ever = earlier_stays(examples) @ links + links[current]
    comorbidity = sum(
        np.max(
            [
                points * (ever @ in_condition(concepts, Codes(icd9=_starts(icd9), icd10=_starts(icd10))) > 0)
                for points, icd9, icd10 in grades
            ],
            axis=0,
        )
        for grades in comorbidities.values()
    )
    links.data = np.nan_to_num(graph.value)
    days = links[current] @ ((concepts["kind"] == "context") & (concepts["code"] == "stay_days")).to_numpy()

    later = examples.sequences[:, 1:]
    days_before = np.cumsum((graph.gap_days[later] * (later >= 0))[:, ::-1], axis=1)[:, ::-1]
    recent = (later >= 0) & graph.emergency[examples.sequences[:, :-1]] & (days_before <= RECENT_DAYS)
    emergencies = recent.sum(axis=1) + (graph.emergency_visits[current] if visits else 0)
    points: np.ndarray = (
        _STAY_POINTS[np.searchsorted(_STAY_DAYS, days, side="right")]
        + np.where(graph.emergency[current], 3, 0)
        + np.where(comorbidity >= 4, 5, comorbidity)
        + np.minimum(emergencies, 4)
    )
    return points


def _line(points: np.ndarray, train: Examples) -> State:
    line = fit_line(points.astype(float), softened(train.labels.toarray()[:, 0] > 0))
    return {
        "line": np.array(line.coefficients if line else [train.base_logits()[0], 0], np.float32),
        # The line fits this way of scoring alone, so it keeps it.
        "comorbidities": np.array(list(json.dumps(COMORBIDITIES).encode()), np.uint8),
        "counts_visits": np.ones(1, np.uint8),
    }


class Lace(Baseline):
    """A logistic line from LACE points to risk. The points are counted once for all the members."""

    prepares_alike = True

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        return _line(lace_points(train), train)

    def fit_each(self, examples: Examples, splits: Sequence[MemberSplit]) -> Iterator[list[Epoch]]:
        points = lace_points(examples)
        for split in splits:
            self.restore(_line(points[split.train], examples.take(split.train)))
            yield []

    def prepare(self, examples: Examples) -> Callable[[bytes, bool], np.ndarray]:
        return cache(lambda listed, visits: lace_points(examples, json.loads(listed), visits))

    def logits(self, prepared: Callable[[bytes, bool], np.ndarray]) -> np.ndarray:
        intercept, slope = self.learned["line"]
        points = prepared(self.learned["comorbidities"].tobytes(), bool(self.learned["counts_visits"][0]))
        logits: np.ndarray = (intercept + slope * points)[:, None]
        return logits
