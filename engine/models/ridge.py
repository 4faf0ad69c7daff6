"""Ridge logistic regression. Each member chooses its penalty on its own tuning patients."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from engine.evaluation.metrics import log_loss
from engine.graph.phkg import rate_logits
from engine.models.contract import MemberSplit, State
from engine.models.tables import Tabular, has_both_outcomes

_STRENGTHS = 10.0 ** np.arange(-3.5, 1.1, 0.5)
_WITHOUT_TUNING = 0.01


def _fit(x: sparse.csr_array, y: np.ndarray, row_weights: np.ndarray, split: MemberSplit) -> tuple[np.ndarray, float]:
    """Loosen the penalty for as long as the tuning loss falls, and return the best weights and intercept."""
    model, best_loss = LogisticRegression(warm_start=True, max_iter=300, tol=3e-4), np.inf
    train, tuning = x[split.train], x[split.tuning]
    for strength in _STRENGTHS if has_both_outcomes(y[split.tuning]) else [_WITHOUT_TUNING]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the tuning loss judges the fit
            model.set_params(C=strength).fit(train, y[split.train], row_weights[split.train])
        loss = log_loss(y[split.tuning], tuning @ model.coef_[0] + model.intercept_[0], row_weights[split.tuning])
        if loss > best_loss:
            break
        best, best_loss = (model.coef_[0].copy(), float(model.intercept_[0])), loss
    return best


class Logistic(Tabular):
    exact_values = False

    def learn_each(
        self, x: sparse.csr_array, labels: np.ndarray, splits: Sequence[MemberSplit], weights: Sequence[np.ndarray]
    ) -> Iterator[State]:
        for split, row_weights in zip(splits, weights, strict=True):
            slopes, intercepts = np.zeros((x.shape[1], len(labels)), np.float32), rate_logits(labels.T[split.train])
            for output, y in enumerate(labels):
                if has_both_outcomes(y[split.train]) and x.shape[1]:
                    slopes[:, output], intercepts[output] = _fit(x, y, row_weights[output], split)
            yield {"weights": slopes, "intercepts": intercepts}

    def predict(self, x: sparse.csr_array) -> np.ndarray:
        return np.asarray(x @ self.learned["weights"] + self.learned["intercepts"])
