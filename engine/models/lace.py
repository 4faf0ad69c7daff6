"""The LACE index (van Walraven et al. 2010), with the comorbidities of its usual scoring sheet.

Their codes are Quan et al.'s (2005). Those do not grade renal disease; here stage 4 or worse, or dialysis, is severe.
"""

import json

import numpy as np

from engine.graph.phkg import RECENT_DAYS, Examples
from engine.models.contract import State
from engine.models.points import Input, PointsScore, Record, banded, counted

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
_RULES = {
    "comorbidities": np.array(list(json.dumps(COMORBIDITIES).encode()), np.uint8),
    "counts_visits": np.ones(1, np.uint8),
}
"""A line fits one way of scoring alone, so each member keeps these."""


class Lace(PointsScore):
    """From 0 to 19 points. The emergency visits are the earlier unplanned admissions and the recorded visits that led
    to no admission."""

    when_missing = "What was not recorded scored no points."
    learned = _RULES

    def _fitted(self, points: np.ndarray, train: Examples) -> State:
        return super()._fitted(points, train) | _RULES

    def inputs(self, record: Record) -> dict[str, Input]:
        graph, current, concepts = record.graph, record.current, record.concepts
        comorbidity = sum(
            np.max([points * record.diagnosed(icd9, icd10) for points, icd9, icd10 in grades], axis=0)
            for grades in json.loads(self.learned["comorbidities"].tobytes()).values()
        )
        stay = banded(record.result("stay_days").value, [1, 2, 3, 4, 7, 14], [0, 1, 2, 3, 4, 5, 7])
        unplanned = graph.emergency[current]
        has_type = unplanned | record.has(concepts["code"].str.startswith("admission_type:"))
        admissions = graph.emergency[record.examples.sequences[:, :-1]] & (record.days_back() <= RECENT_DAYS)
        emergencies = admissions.sum(axis=1) + graph.emergency_visits[current] * self.learned["counts_visits"][0]
        return {
            "length of stay": stay._replace(points=np.nan_to_num(stay.points)),
            "the type of admission": Input(3 * unplanned, 3, has_type),
            "comorbidities": counted(np.where(comorbidity >= 4, 5, comorbidity), 5),
            "earlier emergencies": counted(np.minimum(emergencies, 4), 4),
        }
