"""The two baselines that only count."""

import numpy as np
from scipy import sparse

from engine.graph.phkg import Examples, count_logits
from engine.models.contract import Baseline, State
from engine.models.tables import earlier_stays


class Prevalence(Baseline):
    """Everybody gets the population's training rate."""

    population_only = True  # no calibration could turn the whole hospital's rate into the population's

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        return {"logits": train.base_logits()}

    def logits(self, prepared: Examples) -> np.ndarray:
        return np.tile(self.learned["logits"], (len(prepared), 1))


class Repeat(Baseline):
    """The patient's codes come again: this stay's first, then earlier stays', then the rest by prevalence.

    Each tier's risk is its training rate. Prevalence only orders the codes within a tier.
    """

    prepares_alike = True
    _TIE_BREAK = 1e-3

    def prepare(self, examples: Examples) -> list[sparse.csr_array]:
        examples = examples.compact()
        coded = examples.graph.matrix() @ examples.output_concepts
        now = coded[examples.current] > 0
        return [now, (earlier_stays(examples) @ coded > 0) > now]

    def learn(self, train: Examples, tuning: Examples, seed: int) -> State:
        tiers = self.prepare(train)
        hits, tries = np.array([(tier.multiply(train.labels).sum(), tier.sum()) for tier in tiers], float).T
        outputs, repeated = train.labels.shape[1], tiers[0] + tiers[1]
        recurring = count_logits(hits, tries, outputs)[:, None] + self._TIE_BREAK * train.base_logits()
        # What is left of each code's rate once the repeats are taken out.
        fresh_hits = train.labels.sum(axis=0) - repeated.multiply(train.labels).sum(axis=0)
        fresh = count_logits(fresh_hits, len(train) - repeated.sum(axis=0), outputs)
        return {"logits": np.vstack([recurring, fresh])}

    def logits(self, prepared: list[sparse.csr_array]) -> np.ndarray:
        now, before, never = self.learned["logits"]
        logits: np.ndarray = np.select([tier.toarray() for tier in prepared], [now, before], never)
        return logits
