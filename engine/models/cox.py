"""Ridge Cox regression on logistic regression's table, with one model for each cause. Each member chooses its penalty
on its own tuning patients."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from engine.cohort.hazards import COMPETING, OUTCOME, TimeToEvent
from engine.evaluation.metrics import logits_of
from engine.graph.phkg import Examples
from engine.models.contract import Baseline, Epoch, MemberSplit, State
from engine.models.tables import FeatureTable, table

_PENALTIES = 10.0 ** np.arange(3.5, -1.1, -0.5)
_WITHOUT_TUNING = 100.0
_LARGEST_LOG_RATIO = 30


class PartialLikelihood:
    """Cox's partial likelihood of one cause, with Breslow's rule for ties. Follow-up ends at the longest horizon."""

    def __init__(self, x: sparse.csr_array, follow_up: TimeToEvent, cause: int) -> None:
        days, self._horizons = np.nan_to_num(follow_up.days), follow_up.horizons
        self._x, self._is_event = x, (follow_up.event == cause) & (days <= self._horizons[-1])
        self._times, self._deaths = np.unique(days[self._is_event], return_counts=True)
        self._survived = np.searchsorted(self._times, days, "right")
        """How many of the events' times each row was at risk for."""
        self.events = int(self._deaths.sum())

    def _breslow(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of the hazard ratios at risk at each event's time, and the cumulative baseline hazard before
        the first such time and after each."""
        at_risk = np.bincount(self._survived, ratios, len(self._times) + 1)[:0:-1].cumsum()[::-1]
        return at_risk, np.r_[0, np.cumsum(self._deaths / at_risk)]

    def loss(self, weights: np.ndarray, penalty: float = 0) -> tuple[float, np.ndarray]:
        """Return the penalised negative log likelihood for each event, and its gradient."""
        log_ratios = _log_ratios(self._x, weights)
        at_risk, cumulative = self._breslow(ratios := np.exp(log_ratios))
        loss = self._deaths @ np.log(at_risk) - log_ratios[self._is_event].sum() + penalty / 2 * weights @ weights
        gradient = (ratios * cumulative[self._survived] - self._is_event) @ self._x + penalty * weights
        return float(loss / max(self.events, 1)), gradient / max(self.events, 1)

    def fit(self, start: np.ndarray, penalty: float, tolerance: float = 3e-4) -> np.ndarray:
        fit = minimize(self.loss, start, (penalty,), "L-BFGS-B", jac=True, options={"gtol": tolerance, "ftol": 0})
        return np.asarray(fit.x)

    def baseline(self, weights: np.ndarray) -> np.ndarray:
        """Return the baseline hazard summed within each interval. One without events gets that of half an event."""
        ratios = np.exp(_log_ratios(self._x, weights))
        cumulative = self._breslow(ratios)[1][np.searchsorted(self._times, self._horizons, "right")]
        return np.asarray(np.maximum(np.diff(cumulative, prepend=0), 0.5 / ratios.sum()))


def _log_ratios(x: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(x @ weights, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))


def _fit(train: PartialLikelihood, tuning: PartialLikelihood, columns: int) -> np.ndarray:
    """Loosen the penalty for as long as the tuning loss falls, and return the best weights."""
    best, best_loss = np.zeros(columns), np.inf
    for penalty in (_PENALTIES if tuning.events else [_WITHOUT_TUNING]) if train.events and columns else []:
        weights = train.fit(best, penalty)
        if (loss := tuning.loss(weights)[0]) > best_loss:
            break
        best, best_loss = weights, loss
    return best


def _state(x: sparse.csr_array, follow_up: TimeToEvent, tuning: sparse.csr_array, tuned_on: TimeToEvent) -> State:
    columns = np.flatnonzero(np.bincount(x.indices))
    x, tuning, weights, baselines = x[:, columns].astype(float), tuning[:, columns], [], []
    for cause in (OUTCOME, COMPETING)[: follow_up.causes]:
        likelihood = PartialLikelihood(x, follow_up, cause)
        weights.append(_fit(likelihood, PartialLikelihood(tuning, tuned_on, cause), len(columns)))
        baselines.append(likelihood.baseline(weights[-1]))
    return {"columns": columns, "weights": np.array(weights, np.float32).T, "log_baselines": np.log(baselines)}


class Cox(Baseline):
    prepares_alike = True

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        assert train.survival and tuning.survival
        return _state(self.prepare(train).whole, train.survival, self.prepare(tuning).whole, tuning.survival)

    def fit_each(self, examples: Examples, splits: Sequence[MemberSplit]) -> Iterator[list[Epoch]]:
        x, follow_up = self.prepare(examples).whole, examples.survival
        assert follow_up
        for train, tuning in ((split.train, split.tuning) for split in splits):
            self.restore(_state(x[train], follow_up.take(train), x[tuning], follow_up.take(tuning)))
            yield []

    def prepare(self, examples: Examples) -> FeatureTable:
        return FeatureTable(table(examples, exact_values=False))

    def logits(self, prepared: FeatureTable) -> np.ndarray:
        """Within an interval, the causes share its events as they do its hazard."""
        log_ratios = _log_ratios(prepared.columns(self.learned["columns"]), self.learned["weights"])
        hazards = np.exp(log_ratios[:, :, None] + self.learned["log_baselines"])
        total = hazards.sum(axis=1, keepdims=True)
        chances = hazards / total * -np.expm1(-total)
        chances[:, 1:] /= chances[:, 1:] + np.exp(-total) + np.finfo(float).tiny
        return logits_of(chances).reshape(-1, self.shape.outputs).astype(np.float32)
