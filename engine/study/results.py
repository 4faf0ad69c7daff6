"""What models produce, as it is stored and shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from engine.evaluation.calibration import Calibrator
from engine.graph.phkg import Examples

FEW_CONCEPTS = 3
MOSTLY_KNOWN = 0.5


@dataclass(frozen=True)
class Scores:
    """An ensemble's logits, and the risks they stand for. The members pass through the ensemble's own calibration."""

    logits: np.ndarray
    """[rows, members], uncalibrated."""
    calibrator: Calibrator

    @cached_property
    def mean_logit(self) -> np.ndarray:
        mean: np.ndarray = self.logits.mean(axis=1, dtype=np.float64)
        return mean

    @cached_property
    def risk(self) -> np.ndarray:
        return self.calibrator.risks(self.mean_logit)

    @cached_property
    def low(self) -> np.ndarray:
        """With `high`, the range across members."""
        return self.calibrator.risks(self.logits.min(axis=1))

    @cached_property
    def high(self) -> np.ndarray:
        return self.calibrator.risks(self.logits.max(axis=1))

    @property
    def member_risks(self) -> np.ndarray:
        return self.calibrator.risks(self.logits)

    @property
    def calibrated(self) -> bool:
        return self.calibrator.method != "none"


@dataclass(frozen=True)
class Rankings:
    """Next-visit diagnoses, which are too many to keep whole."""

    ranked: pd.DataFrame
    """The likeliest codes of each row: `row`, `output`, `risk`, `low`, `high`, `recurring`, `happened`."""
    recalls: pd.DataFrame
    """`row` and the recall columns, for held-out rows."""


def evidence(examples: Examples) -> pd.DataFrame:
    """For each row, the clinical `concepts` of the current stay, their `known_share`, and a `warning` if the score
    rests on too little."""
    concepts, matrix = examples.graph.concepts, examples.graph.matrix()
    clinical = (concepts.table["kind"] != "context").to_numpy()
    count, known = (
        (matrix @ chosen)[examples.current] for chosen in (clinical, clinical & (concepts.tokens[:, 1] > 0))
    )
    share = known / np.maximum(count, 1)
    warning = np.select([count < FEW_CONCEPTS, share < MOSTLY_KNOWN], ["almost no data", "mostly unknown codes"], "")
    return pd.DataFrame({"concepts": count.astype(np.int32), "known_share": share, "warning": warning})
