"""Draw the variables of many stays at once."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from engine.simulator.variables import Variable

Array = NDArray[Any]
# One array a variable and one element a stay. "NAME noise" holds the random part of NAME, where it is needed again.
# "NAME shift" is added to its effects in the stays that begin from "drift_from" on.
State = dict[str, Array]

TERM = re.compile(r"(?P<prefix>not |last |not last |log )?(?P<name>\w+)(?: (?P<side>[<>]) (?P<bound>-?[\d.]+))?")
# Log-odds a year by which a lasting condition becomes likelier, so that new ones appear during follow-up.
INCIDENCE = 0.1


def select(state: State, rows: Array) -> State:
    return {name: values[rows] for name, values in state.items()}


def names_in(term: str) -> list[str]:
    return [_parse(part)["name"] for part in term.split(" or ")]


def _parse(term: str) -> re.Match[str]:
    parsed = TERM.fullmatch(term)
    if parsed is None:
        raise ValueError(f"Not a term: {term!r}")
    return parsed


class Sampler:
    """Draws variables into the `state` of some stays, given the same patients' `previous` stays (empty at first)."""

    def __init__(self, state: State, previous: State, rng: np.random.Generator) -> None:
        self.state = state
        self.previous = previous
        self.rng = rng
        self.size = len(state["patient"])
        self.zeros = np.zeros(self.size, np.float32)

    def draw(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            self.state[variable.name] = self._value(variable)

    def term(self, term: str) -> Array:
        """Return a variable's value, or how far it lies beyond a bound: "sodium < 135" is 4 at 131 and 0 at 140."""
        if " or " in term:
            return np.asarray(np.max([self.term(part) for part in term.split(" or ")], axis=0))
        parsed = _parse(term)
        prefix = parsed["prefix"] or ""
        values = self._last(parsed["name"]) if "last" in prefix else self.state[parsed["name"]]
        if parsed["side"]:
            bound = float(parsed["bound"])
            excess = np.log(values / bound) if prefix == "log " else values - bound
            values = np.maximum(excess if parsed["side"] == ">" else -excess, 0)
        return np.asarray(values == 0) if prefix.startswith("not") else values

    def number(self, variable: Variable, noise: Array, illness: Array | float = 1.0) -> Array:
        """Return a numeric variable, with its `acute` effects scaled by `illness`, which is 1 on admission."""
        shift = self._effects(variable) + illness * self._sum(variable.acute) + variable.sd * noise
        assert variable.mean is not None
        values = variable.mean * np.exp(shift) if variable.log else variable.mean + shift
        return np.asarray(values.clip(*variable.limits).round(variable.digits), np.float32)

    def _value(self, variable: Variable) -> Array:
        applies = np.ones(self.size, bool)
        for term in variable.when:
            applies &= self.term(term) > 0
        if variable.risk is not None:
            return np.where(applies, self._probability(variable.risk, variable), 0)
        if variable.mean is not None:
            return np.asarray(applies * self.number(variable, self._noise(variable)))
        return self._flag(variable, applies)

    def _flag(self, variable: Variable, applies: Array) -> Array:
        if isinstance(variable.chance, str):
            applies &= self._noise(variable) < self.term(variable.chance)
        elif variable.chance < 1:
            applies &= self._noise(variable) < self._probability(variable.chance, variable)
        if variable.lasting:
            applies |= self._last(variable.name) > 0
        if variable.group:
            taken = self.state.get(variable.group, self.zeros > 0)
            applies &= ~taken
            self.state[variable.group] = taken | applies
        return applies

    def _probability(self, base: float, variable: Variable) -> Array:
        log_odds = float(logit(base)) + self._effects(variable)
        if variable.lasting and not variable.steady:
            log_odds += INCIDENCE * self.state["years"]
        return np.asarray(expit(log_odds))

    def _noise(self, variable: Variable) -> Array:
        key = f"{variable.name} noise"
        personal = variable.steady or variable.lasting
        if personal and self.previous:
            noise = self.previous[key]
        elif variable.mean is None:
            noise = self.rng.random(self.size, np.float32)
        else:
            noise = self.rng.standard_normal(self.size, np.float32)
        if personal or variable.lab:
            self.state[key] = noise
        return noise

    def _effects(self, variable: Variable) -> Array:
        total, shift = self._sum(variable.effects), self.state.get(f"{variable.name} shift")
        return (
            total if shift is None else total + np.where(self.state["admitted"] >= self.state["drift_from"], shift, 0)
        )

    def _sum(self, effects: Mapping[str, float]) -> Array:
        return sum((np.float32(size) * self.term(term) for term, size in effects.items()), self.zeros)

    def _last(self, name: str) -> Array:
        return self.previous[name] if self.previous else self.zeros
