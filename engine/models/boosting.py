"""LightGBM, with its tree size and its number of trees chosen on the tuning patients."""

import zlib

import lightgbm
import numpy as np
from scipy import sparse

from engine.graph.phkg import Examples
from engine.models.contract import Baseline, State
from engine.models.tables import table

_SMALLEST_LEAF = 20
_FIXED = {
    "objective": "binary", "learning_rate": 0.03, "feature_fraction": 0.3, "bagging_fraction": 0.8, "bagging_freq": 1,
    "lambda_l2": 10.0, "min_data_in_leaf": _SMALLEST_LEAF, "max_bin": 63,
    "deterministic": True, "force_col_wise": True, "verbosity": -1,
}  # fmt: skip
_LEAVES = (4, 12, 36, 108)
_MOST_TREES, _WITHOUT_TUNING, _PATIENCE = 3000, 100, 50


class LightGBM(Baseline):
    def _grow(self, train: lightgbm.Dataset, tuning: lightgbm.Dataset | None, seed: int) -> lightgbm.Booster:
        """Try larger trees for as long as the tuning loss falls."""
        fixed = _FIXED | {"seed": seed % 2**31, "num_threads": self.settings.threads}
        if tuning is None:
            return lightgbm.train(fixed | {"num_leaves": _LEAVES[0]}, train, _WITHOUT_TUNING)
        best_loss = np.inf
        for leaves in _LEAVES:
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)
            grown = lightgbm.train(fixed | {"num_leaves": leaves}, train, _MOST_TREES, [tuning], callbacks=[stop])
            if (loss := grown.best_score["valid_0"]["binary_logloss"]) >= best_loss:
                break
            best, best_loss = grown, loss
        return best

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        x, tuning_x = self.prepare(train), self.prepare(tuning)
        columns = np.flatnonzero(np.bincount(x.indices) >= _SMALLEST_LEAF)
        state = {"columns": columns, "base": train.base_logits()}
        x, tuning_x = (sparse.csr_matrix(part[:, columns]) for part in (x, tuning_x))  # LightGBM takes no csr_array
        for output, (y, tuning_y) in enumerate(zip(train.labels.T.toarray(), tuning.labels.T.toarray(), strict=True)):
            if 0 < y.sum() < len(y) and len(columns):
                data = lightgbm.Dataset(x, y)
                check = data.create_valid(tuning_x, tuning_y) if len(np.unique(tuning_y)) == 2 else None
                trees = self._grow(data, check, seed).model_to_string()
                state[f"trees.{output}"] = np.frombuffer(zlib.compress(trees.encode()), np.uint8)
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.boosters = {
            output: lightgbm.Booster(model_str=zlib.decompress(state[name].tobytes()).decode())
            for output in range(self.shape.outputs)
            if (name := f"trees.{output}") in state
        }

    def prepare(self, examples: Examples) -> sparse.csr_array:
        return table(examples, exact_values=True)

    def logits(self, prepared: sparse.csr_array) -> np.ndarray:
        x = sparse.csr_matrix(prepared[:, self.learned["columns"]])
        logits = np.tile(self.learned["base"], (x.shape[0], 1))
        for output, booster in self.boosters.items():
            logits[:, output] = booster.predict(x, raw_score=True, num_threads=self.settings.threads)
        return logits
