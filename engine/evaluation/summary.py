"""The headline figures of a binary prediction, with intervals by patient."""

import numpy as np
from numpy.typing import ArrayLike

from engine.evaluation.estimate import LEVEL, Estimate, Flags, Floats, Indices
from engine.evaluation.logistic import fit_line, fit_logistic
from engine.evaluation.metrics import Ordering, logits_of, row_losses
from engine.evaluation.sample import Sample, Statistic, interval, mean_of, weighted_mean

PAIRED_METRICS = ("auroc", "auprc", "f1", "brier", "log_loss")
METRICS = ("auroc", "auprc", "prevalence", "f1", "brier", "log_loss", "ece", "slope", "intercept", "observed_expected")
PAPER_THRESHOLD = 0.5
BINS = 10


def summarise(
    labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, threshold: float | None = None
) -> dict[str, Estimate]:
    """An estimate of every one of `METRICS`. F1 flags risks at or above `threshold`, by default the papers' 0.5.

    `risks` may be [rows, repeats]. Each figure is then the mean over the repeats, on every resample of the patients.
    """
    sample = Sample(labels, patients)
    values, outcomes = sample.risks(risks), sample.labels
    if sample.reason:
        return dict.fromkeys(METRICS, Estimate(reason=sample.reason))
    repeats = values.reshape(len(values), -1).T
    intercept_only, weights = np.ones((len(values), 1)), sample.patients.weights
    fits = {
        "slope": [fit_line(logits, outcomes, weights) for logits in logits_of(repeats)],
        "intercept": [fit_logistic(intercept_only, outcomes, logits, weights) for logits in logits_of(repeats)],
    }
    fitted = {name: mean_of([fit.resampled() for fit in runs if fit]) for name, runs in fits.items() if all(runs)}
    gaps = [np.eye(BINS)[risk_bins(repeat)] * (outcomes - repeat)[:, None] / len(repeats) for repeat in repeats]
    scores, means, *coefficients = sample.patients.resample(
        score_statistic(outcomes, values, threshold),
        weighted_mean(np.column_stack([outcomes, repeats.mean(axis=0), *gaps])),
        *fitted.values(),
    )
    with np.errstate(divide="ignore"):
        resampled = {"prevalence": means[:, 0], "observed_expected": means[:, 0] / means[:, 1]}
    resampled |= dict(zip(PAIRED_METRICS, scores.T, strict=True))
    resampled |= {name: columns[:, -1] for name, columns in zip(fitted, coefficients, strict=True)}
    estimates = {name: interval(draws, sample.caution) for name, draws in resampled.items()}
    estimates["ece"] = _calibration_error(means[:, 2:], sample.caution)
    unfitted = Estimate(reason="Not estimable: the risks are all alike, or separate the outcomes completely.")
    return {name: estimates.get(name, unfitted) for name in METRICS}


def risk_bins(risks: Floats, bins: int = BINS) -> Indices:
    """Each row's bin, of about equal counts. Equal risks share a bin, so some bins may be empty."""
    return np.searchsorted(np.quantile(risks, np.arange(1, bins) / bins), risks)


def score_statistic(labels: Flags, risks: Floats, threshold: float | None = None) -> Statistic:
    """`PAIRED_METRICS` under row weights: [resamples, 5]. Risks [rows, repeats] give the mean over the repeats."""
    if risks.ndim > 1:
        return mean_of([score_statistic(labels, repeat, threshold) for repeat in risks.T])
    ordering = Ordering(labels, risks)
    flagged = risks >= (PAPER_THRESHOLD if threshold is None else threshold)
    columns = [labels & flagged, labels, flagged, (risks - labels) ** 2, row_losses(labels, logits_of(risks))]
    means = weighted_mean(np.column_stack(columns))

    def statistic(weights: Floats) -> Floats:
        caught, events, flags, brier, loss = means(weights).T
        return np.column_stack([ordering.areas(weights), 2 * caught / (events + flags), brier, loss])

    return statistic


def point_scores(sample: Sample, risks: Floats, threshold: float | None = None) -> Floats:
    """`PAIRED_METRICS` of the rows as they are, without intervals."""
    return np.asarray(score_statistic(sample.labels, risks, threshold)(sample.patients.weights[None])[0])


def score_intervals(scores: Floats, caution: str | None) -> dict[str, Estimate]:
    """Name the columns of a resampled `score_statistic`, or of a mean or difference of several."""
    return {name: interval(draws, caution) for name, draws in zip(PAIRED_METRICS, scores.T, strict=True)}


def _calibration_error(gaps: Floats, caution: str | None) -> Estimate:
    # Noise only ever adds to ECE, so a percentile interval would miss 0 even for perfect risks. The error in ECE is
    # at most the summed error in the bins' gaps, and that can be resampled.
    value = np.abs(gaps[0]).sum()
    margin = np.quantile(np.abs(gaps[1:] - gaps[0]).sum(axis=1), LEVEL)
    return Estimate(value=value, low=max(value - margin, 0), high=min(value + margin, 1), caution=caution)
