"""Score a cohort with an ensemble: calibrate on some patients, and judge on others."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.cohort.folds import calibration_rows, cross_fitted
from engine.cohort.hazards import row_weights, with_censored
from engine.cohort.horizons import by_horizon
from engine.cohort.rows import Cohort
from engine.evaluation.band import Band, luck_share, shared_error
from engine.evaluation.blending import blend_weights
from engine.evaluation.calibration import Calibrator, fit_calibrator
from engine.evaluation.estimate import Estimate
from engine.evaluation.multilabel import code_scores
from engine.evaluation.sample import Patients
from engine.evaluation.scores import Logits, Scores, left_out_logits
from engine.evaluation.summary import summarise
from engine.graph.phkg import Examples
from engine.inference.ensemble import Ensemble
from engine.inference.next_codes import calibrate_codes, rank_codes
from engine.models import model_class
from engine.study.manifest import ModelEntry
from engine.study.reader import Rankings, held_out_rows

_BAND_LOGITS = 5_000_000


@dataclass(frozen=True)
class Assessment:
    """One model's predictions for a cohort, with their calibration and their figures on the held-out rows."""

    predictions: Logits | Rankings
    calibrators: list[Calibrator]
    band: Band
    threshold: float | None
    summary: dict[str, Estimate]
    weights: tuple[float, ...] = ()
    """As `ModelEntry.weights`."""
    earlier: "Assessment | None" = None
    """That of the horizon before, if this is a horizon's."""

    @property
    def by_horizon(self) -> list["Assessment"]:
        return [*(self.earlier.by_horizon if self.earlier else []), self]

    @property
    def member_logits(self) -> np.ndarray:
        """[rows, members, outputs or horizons], as the ensemble gave them."""
        logits = [part.predictions.members for part in self.by_horizon if isinstance(part.predictions, Logits)]
        return np.concatenate(logits, axis=2)

    def scores(self, output: int = 0) -> Scores:
        assert isinstance(self.predictions, Logits)
        earlier = self.earlier.scores() if self.earlier else None
        return self.predictions.scores(output, self.calibrators[output], self.band, earlier)


def _band(ensemble: Ensemble, cohort: Cohort, logits_of: Callable[[np.ndarray], np.ndarray]) -> Band:
    """The band of a newly fitted ensemble. `logits_of` gives some rows' logits, as [rows, members, outputs]."""
    members = max(len(part.states) for part in ensemble.parts)
    if not cross_fitted(cohort.rows):
        return Band.across(members)
    bootstrap = all(part.settings.bootstrap and model_class(part.name).ensemble for part in ensemble.parts)
    sample = np.random.default_rng(0).permutation(cohort.rows_in("train"))
    rows = np.sort(sample[: max(1, _BAND_LOGITS // (members * len(cohort.outputs)))])
    luck = luck_share(logits_of(rows), cohort.rows["fold"].to_numpy()[rows])
    return Band.jackknife(members, len(ensemble.parts) > 1, bootstrap, luck)


def _weights(parts: list[np.ndarray], horizons: list[Cohort], patients: np.ndarray) -> tuple[float, ...]:
    """Weigh a blend's parts, given their logits [rows, members, outputs], on the rows that members left out."""
    if len(parts) == 1:
        return ()
    rows, folds = calibration_rows(with_censored(horizons[-1].rows), max(part.shape[1] for part in parts))
    left_out = [[left_out_logits(output, folds) for output in np.moveaxis(part[rows], 2, 0)] for part in parts]
    labels = np.hstack([horizon.labels[rows].toarray() for horizon in horizons])
    counts = np.column_stack([row_weights(horizon.rows)[rows] for horizon in horizons])
    return blend_weights(np.transpose(left_out), labels, len(np.unique(patients[rows])), counts)


def _rank(
    ensemble: Ensemble, cohort: Cohort, examples: Examples, trained: ModelEntry | None, device: str
) -> Assessment:
    restored, held_out = ensemble.on(device), held_out_rows(cohort.rows, scored=trained is not None)
    band = trained.band if trained else _band(ensemble, cohort, lambda rows: restored.logits(examples.take(rows)))
    if trained:
        calibrator, threshold = trained.calibrators[0], trained.threshold or 0.5
    else:
        calibrator, threshold = calibrate_codes(restored, cohort, examples, ensemble.parts[0].settings.calibration)
    listed = trained is not None or len(ensemble.parts) > 1 or ensemble.parts[0].name == cohort.task.models[0]
    rankings, summary = rank_codes(restored, cohort, examples, held_out, calibrator, band, threshold, listed)
    return Assessment(rankings, [calibrator], band, threshold, summary)


def _calibrators(ensemble: Ensemble, cohort: Cohort, logits: Logits) -> list[Calibrator]:
    rows, folds = calibration_rows(cohort.rows, logits.members.shape[1])
    labels, weights = cohort.labels[rows].toarray(), row_weights(cohort.rows)[rows]
    method = ensemble.parts[0].settings.calibration
    left_out = (left_out_logits(output, folds) for output in np.moveaxis(logits.members[rows], 2, 0))
    return [fit_calibrator(column, labels[:, k], method, weights) for k, column in enumerate(left_out)]


def _assess(
    ensemble: Ensemble,
    cohort: Cohort,
    patients: np.ndarray,
    logits: Logits,
    trained: ModelEntry | None,
    earlier: Assessment | None,
) -> Assessment:
    """Calibrate and judge the logits of a task, or of one horizon."""
    band = trained.band if trained else _band(ensemble, cohort, lambda rows: logits.members[rows])
    if not trained and band.method == "jackknife" and logits.between is not None:
        train = cohort.rows_in("train")
        band = band.model_copy(update={"floor": shared_error(logits.members[train], logits.between[train])})
    calibrators = trained.calibrators if trained else _calibrators(ensemble, cohort, logits)
    assessed = Assessment(logits, calibrators, band, None, {}, ensemble.weights, earlier)
    held_out = held_out_rows(cohort.rows, scored=trained is not None)
    risks = np.column_stack([assessed.scores(k).take(held_out).risk for k in range(len(calibrators))])
    truth = cohort.labels[held_out].toarray()
    if cohort.task.binary:
        weighted = Patients(patients, row_weights(cohort.rows))[held_out]
        return replace(assessed, summary=summarise(truth[:, 0], risks[:, 0], weighted))
    return replace(assessed, summary=code_scores(truth, risks, patients[held_out], cohort.outputs).macro)


def score(
    ensemble: Ensemble,
    cohort: Cohort,
    examples: Examples,
    trained: list[ModelEntry] | None,
    device: str,
    known: list[np.ndarray] | None = None,
) -> Assessment:
    """Return every row's predictions, with calibrators, a band and held-out figures. `known` is each part's logits,
    if computed already. A blend's weights, the calibrators and the band are fitted here, unless new patients take them
    from the `trained` entries: the task's, or one for each horizon."""
    if cohort.task.ranked:
        return _rank(ensemble, cohort, examples, trained[0] if trained else None, device)
    parts = known or [Ensemble(ensemble.shape, [part]).on(device).logits(examples) for part in ensemble.parts]
    horizons, patients = by_horizon(cohort), examples.patients
    ensemble = replace(ensemble, weights=trained[0].weights if trained else _weights(parts, horizons, patients))
    logits, assessed = Logits.blended(parts, ensemble.weights), None
    if cohort.task.has_subtypes:  # fifteen outputs would otherwise be most of a study
        logits = Logits(logits.members.astype(np.float16), logits.between)
    for number, horizon in enumerate(horizons):
        outputs = logits.only(number) if cohort.task.horizons else logits
        assessed = _assess(ensemble, horizon, patients, outputs, trained[number] if trained else None, assessed)
    assert assessed
    return assessed
