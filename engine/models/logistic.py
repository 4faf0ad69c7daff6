"""Ridge logistic regression, with its penalty chosen on the tuning patients."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from engine.evaluation.metrics import log_loss
from engine.graph.phkg import Examples
from engine.models.contract import Baseline, State
from engine.models.tables import table

_STRENGTHS = 10.0 ** np.arange(-3.5, 1.1, 0.5)
_WITHOUT_TUNING = 0.01


def _path(
    x: sparse.csr_array, y: np.ndarray, tuning_x: sparse.csr_array, tuning_y: np.ndarray
) -> tuple[np.ndarray, float]:
    """Loosen the penalty for as long as the tuning loss falls."""
    model, best_loss = LogisticRegression(warm_start=True, max_iter=300, tol=1e-5), np.inf
    for strength in _STRENGTHS if len(np.unique(tuning_y)) == 2 else [_WITHOUT_TUNING]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the tuning loss judges the fit
            model.set_params(C=strength).fit(x, y)
        loss = log_loss(tuning_y, tuning_x @ model.coef_[0] + model.intercept_[0])
        if loss > best_loss:
            break
        best, best_loss = (model.coef_[0].copy(), float(model.intercept_[0])), loss
    return best


class Logistic(Baseline):
    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        x, tuning_x = self.prepare(train), self.prepare(tuning)
        used = np.flatnonzero(np.bincount(x.indices))
        weights, intercepts = np.zeros((x.shape[1], self.shape.outputs), np.float32), train.base_logits()
        x, tuning_x = x[:, used], tuning_x[:, used]
        for output, (y, tuning_y) in enumerate(zip(train.labels.T.toarray(), tuning.labels.T.toarray(), strict=True)):
            if 0 < y.sum() < len(y) and len(used):
                weights[used, output], intercepts[output] = _path(x, y, tuning_x, tuning_y)
        return {"weights": weights, "intercepts": intercepts}

    def prepare(self, examples: Examples) -> sparse.csr_array:
        return table(examples, exact_values=False)

    def logits(self, prepared: sparse.csr_array) -> np.ndarray:
        logits: np.ndarray = prepared @ self.learned["weights"] + self.learned["intercepts"]
        return logits
