"""The vocabulary: what is fitted on training patients to turn events into concepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from engine.graph.bins import bin_of, fit_bins
from engine.graph.edges import Edges
from engine.graph.exclusions import named, titled
from engine.graph.parts import release_memory, slices
from engine.schema import NO_FLAG, as_in_stay, since_discharge
from engine.terminology import EDITION, Terminology
from engine.terminology.conditions import conditions_of
from engine.terminology.groups import groups
from engine.threads import ahead

TOKEN_COLUMNS = ["identity", "group", "family"]
NAMELESS = "withheld|"
"""Begins each token that has kept its number and lost its name."""


def code_keys(codes: pd.DataFrame) -> pd.Series:
    """Return the key that makes each code the same code in another data set."""
    return codes["kind"] + "|" + codes["system"] + "|" + codes["code"] + "|" + codes["unit"].str.lower()


def _even_ranks(bins: int) -> np.ndarray:
    return np.linspace(-1, 1, bins) if bins > 1 else np.zeros(1)


def _limit_names(uppers: pd.Series) -> pd.Series:
    return pd.Series([f"<={upper}" for upper in uppers], uppers.index, str)


@dataclass(frozen=True)
class Linked:
    """Edges resolved to concepts."""

    concept: np.ndarray
    """[edges]: the row of `table`."""
    table: pd.DataFrame
    """One row a concept: its code's columns, `code_id`, `description`, `value`, and the `TOKEN_COLUMNS`."""


class _TrainingEdges:
    """The edges of training patients, gone through a part at a time."""

    def __init__(self, edges: Edges, patients: np.ndarray, min_patients: int) -> None:
        self.table, self.patients, self.min_patients = edges.table, patients, min_patients
        self.ends, self.training = np.cumsum(edges.degrees), np.repeat(patients >= 0, edges.degrees)

    def patient_of(self, edges: np.ndarray) -> np.ndarray:
        return np.asarray(self.patients[np.searchsorted(self.ends, edges, side="right")])

    def holders(self, column: np.ndarray, width: int) -> sparse.csr_array:
        """Return [patients, width]: who has each value of an edge `column`, until `min_patients` have been found."""
        held = sparse.csr_array((self.patients.max() + 1, width), dtype=bool)
        for part in slices(len(column)):
            wanted = (held.sum(axis=0) < self.min_patients)[column[part]] & self.training[part]
            edges = part.start + np.flatnonzero(wanted)
            held += sparse.csr_array((np.ones(len(edges), bool), (self.patient_of(edges), column[edges])), held.shape)
        return held.astype(np.float32)

    def numeric_results(self) -> Iterator[pd.DataFrame]:
        values = self.table["value"].to_numpy()
        for part in slices(len(values)):
            edges = part.start + np.flatnonzero(self.training[part] & ~np.isnan(values[part]))
            yield self.table[["code_id", "value", "low", "high"]].iloc[edges].assign(patient=self.patient_of(edges))

    def common_texts(self) -> pd.DataFrame:
        """Return the `code_id` and `result` of each text result that enough patients have."""
        edges = np.flatnonzero(self.table["text"].notna().to_numpy() & self.training)
        results = self.table[["code_id", "text"]].iloc[edges].assign(patient=self.patient_of(edges))
        counts = results.groupby(["code_id", "text"], observed=True)["patient"].nunique()
        texts = counts[counts >= self.min_patients].index.to_frame(index=False).rename(columns={"text": "result"})
        return texts.astype({"result": str}).sort_values(["code_id", "result"])

    def common_tokens(self, linked: Linked) -> np.ndarray:
        token, names = pd.factorize(linked.table[TOKEN_COLUMNS].to_numpy().ravel(), sort=True)
        concept = np.arange(len(linked.table)).repeat(len(TOKEN_COLUMNS))
        named = sparse.csr_array((np.ones(len(token)), (concept, token)), shape=(len(linked.table), len(names)))
        patients = (self.holders(linked.concept, len(linked.table)) @ named > 0).sum(axis=0)
        return np.asarray(names[patients >= self.min_patients])


@dataclass(frozen=True)
class Vocabulary:
    codes: pd.DataFrame
    """The codes that enough training patients have, as in `CODES`."""
    levels: pd.DataFrame
    """What divides a code (`key`) into concepts: first the value bins, then the `result` texts such as "positive"."""
    tokens: pd.Index
    """The names that have a learned vector. Token 0 stands for all others."""
    terminology: Terminology = "standard"
    edition: int = EDITION
    """Of the terminology."""
    without: Sequence[str] = ()
    """The names of what the models do not read."""
    titled_keys: Sequence[str] = ()
    """The codes that had those names as titles in the training records. Other records may lack that dictionary."""

    @classmethod
    def fit(
        cls,
        codes: pd.DataFrame,
        edges: Edges,
        patients: np.ndarray,
        min_patients: int,
        terminology: Terminology = "standard",
        earlier: "Vocabulary | None" = None,
        edition: int = EDITION,
    ) -> tuple[Self, Linked]:
        """Fit a vocabulary on the snapshots whose entry in `patients` is not -1, and link all the edges to it.

        Given an `earlier` one of the same patients, keep its tokens' numbers and stay close to its bins, so that the
        models that were trained on it can read the new one. A token that is now too rare loses its name.
        """
        training, keys = _TrainingEdges(edges, patients, min_patients), code_keys(codes)
        common = training.holders(edges.table["code_id"].to_numpy(), len(codes)).sum(axis=0) >= min_patients
        earlier_bins = (
            {at: earlier.levels.iloc[rows] for at, rows in earlier._bin_rows(keys).items()} if earlier else {}
        )
        near = {code_id: bins["upper"].to_numpy()[:-1] for code_id, bins in earlier_bins.items()}
        bins = fit_bins(training.numeric_results(), common, near)
        release_memory()
        renamed = _inherit(bins, earlier_bins)
        levels = pd.concat([bins, training.common_texts()], ignore_index=True)
        levels["key"] = keys.iloc[levels.pop("code_id")].to_numpy()
        unnumbered = cls(codes[common].reset_index(drop=True), levels, pd.Index([], dtype=str), terminology, edition)

        linked = unnumbered.link(codes, edges.table)
        tokens = pd.Index(["", *training.common_tokens(linked)], dtype=str)
        if earlier:
            names = pd.Series([renamed.get(name, name) for name in earlier.tokens])
            nameless = NAMELESS + names.index.to_series().astype(str)
            tokens = pd.Index(names.where(names.isin(tokens) & ~names.duplicated(), nameless), dtype=str)
        return replace(unnumbered, tokens=tokens), linked

    def leaving_out(self, names: Sequence[str], codes: pd.DataFrame) -> Self:
        """Return the vocabulary with what `--without` means in the training records, whose codes these are."""
        by_title = titled(codes, [*names, NO_FLAG]) & named(codes, names, self.edition)
        return replace(self, without=names, titled_keys=code_keys(as_in_stay(codes))[by_title].tolist())

    def left_out(self, codes: pd.DataFrame) -> np.ndarray:
        """Mark the codes that `--without` keeps from the models."""
        marked = named(codes, self.without, self.edition)
        return marked | code_keys(as_in_stay(codes)).isin(self.titled_keys).to_numpy() if self.titled_keys else marked

    @cached_property
    def _bins(self) -> pd.DataFrame:
        return self.levels[self.levels["upper"].notna()]

    def _bin_rows(self, keys: pd.Series) -> dict[int, np.ndarray]:
        """Return the rows of `levels` that are the value bins of some code keys, by the key's place among them."""
        rows = self._bins.groupby("key").indices
        return {code_id: np.asarray(rows[key]) for code_id, key in enumerate(keys.tolist()) if key in rows}

    def course_scales(self, keys: pd.Series) -> dict[int, np.ndarray]:
        """Return [2, bins] for each key that has bins, by its place: their typical results, and the ranks of those.

        Ranks are spaced evenly from -1 to 1, unless the bins were fitted again and keep the earlier ones' `rank`.
        """
        typical = self.levels["typical"].to_numpy(np.float64)
        kept = self.levels["rank"].to_numpy() if "rank" in self.levels else None
        return {
            code_id: np.stack([typical[rows], _even_ranks(len(rows)) if kept is None else kept[rows]])
            for code_id, rows in self._bin_rows(keys).items()
        }

    def is_measured(self, key: str) -> bool:
        """Return whether a code has value bins."""
        return bool((self._bins["key"] == key).any())

    def _concepts(self, keys: pd.Series, edges: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each edge's concept, and each concept's code and level. A level is a row of `levels` or, past their
        end, one more for a plain code and one for an abnormal one."""
        bins, width = self._bins, len(self.levels) + 2
        firsts = bins["key"].drop_duplicates()
        first_bin = np.append(firsts.index, -1).astype(np.int32)[pd.Index(firsts).get_indexer(pd.Index(keys))]
        results = pd.MultiIndex.from_frame(self.levels.iloc[len(bins) :][["key", "result"]].astype(str))

        def number(part: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            code_id, value = part["code_id"].to_numpy(np.int64), part["value"].to_numpy()
            level, first = len(self.levels) + part["abnormal"].to_numpy(np.int32), first_bin[code_id]
            binned = np.flatnonzero((first >= 0) & ~np.isnan(value))
            bound = part["bound"].to_numpy()[binned] if "bound" in part else 0
            level[binned] = bin_of(value[binned], bound, first[binned], bins)

            worded = np.flatnonzero(part["text"].notna().to_numpy() & np.isnan(value))
            given = pd.MultiIndex.from_arrays([keys.iloc[code_id[worded]], part["text"].iloc[worded].astype(str)])
            result = results.get_indexer(given)
            level[worded[result >= 0]] = len(bins) + result[result >= 0]
            pair_of_edge, pairs = pd.factorize(code_id * width + level)
            return pair_of_edge, np.asarray(pairs)

        parts, concept, pairs_by_part = slices(len(edges)), np.empty(len(edges), np.int32), []
        for part, numbered in zip(parts, ahead(number, (edges.iloc[part] for part in parts)), strict=True):
            concept[part] = numbered[0]
            pairs_by_part.append(numbered[1])
        pairs = np.unique(np.concatenate(pairs_by_part))
        for part, part_pairs in zip(parts, pairs_by_part, strict=True):
            concept[part] = np.searchsorted(pairs, part_pairs)[concept[part]]
        return concept, pairs // width, pairs % width

    def _describe(self, codes: pd.DataFrame, level: np.ndarray) -> pd.DataFrame:
        """Return concepts, given the code and level of each, with their `description`, `value` and `identity`."""
        codes, levels = codes.reset_index(drop=True), self.levels.reindex(level).reset_index(drop=True)
        key, binned = code_keys(codes), levels["upper"].notna()
        # A known code keeps the name it was trained under, whatever this data set calls it.
        trained_names = self.codes["name"].set_axis(code_keys(self.codes))
        name = trained_names.reindex(key).reset_index(drop=True).fillna(codes["name"]).astype(str)
        typical = pd.Series([f"{number:.4g}" for number in levels["typical"]], dtype=str)
        reading = typical + " " + codes["unit"] + " " + levels["reading"].astype(str)
        result = levels["result"].fillna(pd.Series(np.where(level > len(self.levels), "abnormal", ""))).astype(str)
        description = (name + " " + reading.where(binned, result)).str.lower()
        return codes.assign(
            description=description.str.replace(r"\s+", " ", regex=True).str.strip(),
            value=levels["value"].astype(np.float32),
            identity=key + "|" + _limit_names(levels["upper"]).where(binned, result),
        )

    def link(self, codes: pd.DataFrame, edges: pd.DataFrame) -> Linked:
        """Resolve edges, whose `code_id` points into `codes`, to concepts."""
        concept, code_id, level = self._concepts(code_keys(codes), edges)
        table = self._describe(codes.iloc[code_id].assign(code_id=code_id), level)
        in_stay = as_in_stay(table)
        group, family = groups(in_stay, self.terminology, self.edition)
        table = table.assign(condition=conditions_of(in_stay, self.edition))
        apart = np.select([since_discharge(table), table["kind"] == "outside"], ["|home", "|outside"], "")
        return Linked(concept, table.assign(group=group + apart, family=family + apart))

    @cached_property
    def descriptions(self) -> pd.Series:
        """The descriptions of the concepts that have an identity. Any other may be a single patient's."""
        count = len(self.codes)
        code_id = np.r_[pd.Index(code_keys(self.codes)).get_indexer(pd.Index(self.levels["key"])), :count, :count]
        level = np.r_[: len(self.levels), np.repeat([len(self.levels), len(self.levels) + 1], count)]
        concepts = self._describe(self.codes.take(code_id), level)
        return concepts["description"][concepts["identity"].isin(self.tokens)]

    def numbers(self, concepts: pd.DataFrame) -> np.ndarray:
        """Return [concepts, 3]: the tokens of linked concepts."""
        tokens = [self.tokens.get_indexer(pd.Index(concepts[column])) for column in TOKEN_COLUMNS]
        return np.maximum(np.stack(tokens, axis=1), 0)


def _inherit(bins: pd.DataFrame, earlier: dict[int, pd.DataFrame]) -> dict[str, str]:
    """Put the `value` and `rank` of new bins on the scale of the earlier ones. Return each earlier bin's new token, if
    it has a successor: a bin whose typical result it held."""
    renamed: dict[str, str] = {}
    for code_id, new in bins[bins["code_id"].isin(earlier)].groupby("code_id"):
        old = earlier[int(str(code_id))]
        # Both are rounded, or they would give the earlier typical results back.
        bins.loc[new.index, "value"] = np.interp(new["typical"], old["typical"], old["value"]).round(2).astype("f4")
        bins.loc[new.index, "rank"] = np.interp(new["typical"], old["typical"], _even_ranks(len(old))).round(2)
        replaced = old.iloc[np.searchsorted(old["upper"], new["typical"])]
        prefix = old["key"].iloc[0] + "|"
        renamed |= dict(zip(prefix + _limit_names(replaced["upper"]), prefix + _limit_names(new["upper"]), strict=True))
    return renamed
