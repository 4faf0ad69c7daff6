"""An ensemble's logits, and the risks that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.cohort.folds import FOLDS
from engine.evaluation.band import Band
from engine.evaluation.calibration import ByFold, Calibrator


@dataclass(frozen=True)
class Scores:
    """One output's logits, with the `risk` (their calibrated mean) and its band from `low` to `high`."""

    logits: np.ndarray
    """[rows, members], uncalibrated."""
    calibrator: Calibrator | ByFold
    band: Band = field(default_factory=Band)
    between: np.ndarray | None = None
    """[rows], for a blend: the standard error of the mean of its parts' logits."""
    inflation: np.ndarray | None = None
    """[rows], where they come from several fits: the band's factor in each row's own fit."""
    earlier: "Scores | None" = None
    """The horizon before, which has its own calibration and band. No risk or end here falls below its own."""

    def take(self, rows: np.ndarray | slice) -> Self:
        calibrator, between = self.calibrator, None if self.between is None else self.between[rows]
        if isinstance(calibrator, ByFold):
            calibrator = replace(calibrator, fold=calibrator.fold[rows])
        inflation = None if self.inflation is None else self.inflation[rows]
        earlier = self.earlier and self.earlier.take(rows)
        per_row = replace(self, logits=self.logits[rows], between=between, inflation=inflation)
        return replace(per_row, calibrator=calibrator, earlier=earlier)

    @cached_property
    def mean_logit(self) -> np.ndarray:
        mean: np.ndarray = self.logits.mean(axis=1, dtype=np.float64)
        return mean

    @cached_property
    def risk(self) -> np.ndarray:
        return np.maximum(self.calibrator.risks(self.mean_logit), self.earlier.risk if self.earlier else 0)

    @cached_property
    def _ends(self) -> np.ndarray:
        ends = self.calibrator.risks(np.column_stack(self.band.logits(self.logits, self.between, self.inflation))).T
        return np.maximum(ends, self.earlier._ends if self.earlier else 0)

    @property
    def low(self) -> np.ndarray:
        return np.asarray(self._ends[0])

    @property
    def high(self) -> np.ndarray:
        return np.asarray(self._ends[1])

    @property
    def member_risks(self) -> np.ndarray:
        return np.maximum(self.calibrator.risks(self.logits), self.earlier.member_risks if self.earlier else 0)

    @property
    def calibrated(self) -> bool:
        return self.calibrator.method != "none"


@dataclass(frozen=True)
class Logits:
    """What an ensemble gives for all its outputs."""

    members: np.ndarray
    """[rows, members, outputs]."""
    between: np.ndarray | None = None
    """[rows, outputs], as in `Scores`."""
    inflation: np.ndarray | None = None
    """[rows], as in `Scores`."""

    @classmethod
    def blended(cls, parts: Sequence[np.ndarray], weights: Sequence[float] = ()) -> Self:
        """A blend's member is the weighted mean of its parts' members of that number, which all left out the same
        patients. Without `weights`, the parts count equally."""
        if len(parts) == 1:
            return cls(parts[0])
        shares = np.array(weights or [1] * len(parts), parts[0].dtype)
        members = np.average(np.broadcast_arrays(*parts), axis=0, weights=shares)
        gaps = [part.mean(axis=1) - members.mean(axis=1) for part in parts]
        effective_parts = shares.sum() ** 2 / np.square(shares).sum()
        return cls(members, np.sqrt(np.average(np.square(gaps), axis=0, weights=shares) / (effective_parts - 1)))

    def only(self, output: int) -> Self:
        between = None if self.between is None else self.between[:, [output]]
        return replace(self, members=self.members[:, :, [output]], between=between)

    def scores(self, output: int, calibrator: Calibrator | ByFold, band: Band, earlier: Scores | None = None) -> Scores:
        between = None if self.between is None else self.between[:, output]
        return Scores(self.members[:, :, output], calibrator, band, between, self.inflation, earlier)

    def curve(self, calibrators: Sequence[Calibrator], bands: Sequence[Band] = ()) -> list[Scores]:
        """Return the scores of a task's first horizons, one for each calibrator. A yes-or-no task has one."""
        curve = list[Scores]()
        for output, calibrator in enumerate(calibrators):
            curve.append(self.scores(output, calibrator, bands[output] if bands else Band(), *curve[-1:]))
        return curve


def left_out_logits(logits: np.ndarray, folds: np.ndarray | None) -> np.ndarray:
    """The ensemble's logit as it would be for a new patient, for the rows that `calibration_rows` gives.

    `logits` is [rows, members, ...]. Only one cross-fitted member never saw a row, and it is noisier than the
    ensemble, so a calibration fitted to it would be too flat. Its logit is therefore shrunk to the ensemble's expected
    one (regression calibration). The noise is measured against the member that used the row only to stop early.
    """
    members = logits.shape[1]
    if folds is None or not len(logits) or not np.ptp(logits[:, 0]):
        return np.asarray(logits.mean(axis=1, dtype=np.float64))
    left_out: np.ndarray = logits[np.arange(len(logits)), folds].astype(np.float64)
    stopping_member = (folds - 1) % FOLDS
    paired = np.flatnonzero(stopping_member < members)
    if not len(paired) or not left_out.var():
        return left_out
    noise = np.mean((left_out[paired] - logits[paired, stopping_member[paired]]) ** 2) / 2
    reliability = max(0.0, 1 - noise * (1 - 1 / members) / left_out.var())
    return np.asarray(left_out.mean() + reliability * (left_out - left_out.mean()))
