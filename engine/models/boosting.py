"""LightGBM. Each member chooses the size and the number of its trees on its own tuning patients."""

import sys
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from engine.errors import SettingsError
from engine.graph.phkg import Concepts, rate_logits
from engine.limits import MIN_GROUP_PATIENTS
from engine.models.contract import MemberSplit, State
from engine.models.tables import Tabular, bin_columns, has_both_outcomes

# On macOS, torch and LightGBM each load their own OpenMP, and crash unless torch's is first and LightGBM's is idle.
if sys.platform == "darwin":
    import torch  # noqa: F401
try:
    import lightgbm
except OSError:
    raise SettingsError(
        "LightGBM cannot load its OpenMP library. Install that with `brew install libomp` on macOS, or "
        "`apt install libgomp1` on Debian and Ubuntu, or choose other models with --model."
    ) from None
if sys.platform == "darwin":
    lightgbm.basic._LIB.LGBM_SetMaxThreads(1)

_SMALLEST_LEAF = 20
_FIXED = {
    "objective": "binary", "learning_rate": 0.06, "feature_fraction": 0.2, "bagging_fraction": 0.8, "bagging_freq": 1,
    "lambda_l2": 10.0, "max_bin": 63,
    "deterministic": True, "force_col_wise": True, "verbosity": -1,
}  # fmt: skip
_MOST_COLUMNS, _ROWS_A_COLUMN = 2000, 10
_LEAVES = (12, 36, 108)
_TREES_BEFORE_LARGER = 300
"""Where fewer trees exhaust the signal, larger ones did no better on the tuning folds of five real tasks."""
_MOST_TREES, _WITHOUT_TUNING, _PATIENCE = 3000, 60, 25


def _grow(parameters: dict[str, Any], train: lightgbm.Dataset, tuning: lightgbm.Dataset) -> lightgbm.Booster:
    """Try larger trees for as long as many are needed and the tuning loss falls, and return the best booster."""
    best_loss = np.inf
    for leaves in _LEAVES:
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)
        booster = lightgbm.train(parameters | {"num_leaves": leaves}, train, _MOST_TREES, [tuning], callbacks=[stop])
        if (loss := booster.best_score["valid_0"]["binary_logloss"]) >= best_loss:
            break
        best, best_loss = booster, loss
        if booster.best_iteration < _TREES_BEFORE_LARGER:
            break
    return best


class LightGBM(Tabular):
    exact_values = True

    def used_columns(self, x: sparse.csr_array, concepts: Concepts) -> np.ndarray:
        """The columns to grow trees on. Each costs time at every split, so leave out bins and duplicates, and in a
        small cohort with a large vocabulary the rarest. No label is read."""
        filled = np.bincount(x.indices, minlength=x.shape[1])
        filled[bin_columns(concepts)] = 0
        columns = np.flatnonzero(filled >= _SMALLEST_LEAF)
        fingerprints = np.random.default_rng(0).random(x.shape[0]) @ x
        columns = np.sort(columns[np.unique(fingerprints[columns], return_index=True)[1]])
        commonest = np.argsort(-filled[columns], kind="stable")[: max(_MOST_COLUMNS, x.shape[0] // _ROWS_A_COLUMN)]
        return columns[np.sort(commonest)]

    def learn_each(
        self, x: sparse.csr_array, labels: np.ndarray, splits: Sequence[MemberSplit], weights: Sequence[np.ndarray]
    ) -> Iterator[State]:
        """Bin the table once, and let spare cores grow whole members, which cannot change a sum's order."""
        smallest_leaf = max(
            _SMALLEST_LEAF, MIN_GROUP_PATIENTS * self.shape.intervals
        )  # a row is there once an interval
        fixed = _FIXED | {"num_threads": self.settings.threads, "min_data_in_leaf": smallest_leaf}
        binned = lightgbm.Dataset(sparse.csr_matrix(x), params=fixed)  # it takes no csr_array
        if x.shape[1]:
            binned.construct()

        def rows(y: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> lightgbm.Dataset:
            return binned.subset(chosen.tolist()).construct().set_label(y[chosen]).set_weight(weight[chosen])

        def member(split: MemberSplit, row_weights: np.ndarray) -> State:
            state, seeded = {"base": rate_logits(labels.T[split.train])}, fixed | {"seed": split.seed % 2**31}
            for output, y in enumerate(labels):
                if not (has_both_outcomes(y[split.train]) and x.shape[1]):
                    continue
                train = rows(y, row_weights[output], split.train)
                if has_both_outcomes(y[split.tuning]):
                    booster = _grow(seeded, train, rows(y, row_weights[output], split.tuning))
                else:
                    booster = lightgbm.train(seeded | {"num_leaves": _LEAVES[0]}, train, _WITHOUT_TUNING)
                state[f"trees.{output}"] = np.frombuffer(zlib.compress(booster.model_to_string().encode()), np.uint8)
            return state

        with ThreadPoolExecutor(self.spare_cores) as pool:
            yield from pool.map(member, splits, weights)

    def restore(self, state: State) -> None:
        super().restore(state)
        self.boosters = {
            output: lightgbm.Booster(model_str=zlib.decompress(state[name].tobytes()).decode())
            for output in range(self.shape.outputs)
            if (name := f"trees.{output}") in state
        }

    def predict(self, x: sparse.csr_array) -> np.ndarray:
        logits = np.tile(self.learned["base"], (x.shape[0], 1))
        for output, booster in self.boosters.items():
            logits[:, output] = booster.predict(sparse.csr_matrix(x), raw_score=True, num_threads=self.settings.threads)
        return logits
