"""Check new records against the ones that a study learnt from. A model gives a plausible risk for anything.

What is wrong with a whole export is a mismatch. What is odd about a few rows is only their warning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtr

from engine.analysis.training_profile import training_profile
from engine.cohort.rows import Cohort
from engine.errors import DataError
from engine.graph.phkg import Examples, Graph
from engine.graph.vocabulary import code_keys
from engine.schema import BILLED_KINDS, KINDS, MEASURED, Records
from engine.study.manifest import Coverage
from engine.study.prepared import Prepared
from engine.study.reader import Study
from engine.wording import number

NOUNS = {
    "diagnosis": "diagnoses",
    "procedure": "procedures",
    "medication": "drugs",
    "lab": "labs",
    "outside": "records between stays",
    "vital": "vital signs",
    "visit": "visits",
    "stay": "stays",
    "death": "deaths",
}
"""What the messages call each kind of concept, and each other sort of record."""

_WARNING = "records unlike the study's"
_CHECKED_KINDS = pd.Index(["diagnosis", "procedure", "medication", "lab", "outside"])
_COMMON, _NEARLY_ALL = 0.25, 0.95
"""Shares of the study's predictions that had a kind of record, or a result."""
_NEEDED_LINKS = 0.05
"""The share of the study's links from which a kind of record is needed."""
_MANY = 0.2
"""The share of the common results that must not be lost, and of one measurement's that must not be far out."""
_STRONGEST = 3
_FEWEST_STAYS = 5
_CHANCE = 1e-3
_EXPORT_MARGIN, _ROW_MARGIN = 0.5, 1.5
"""How far past the study's extremes a result is far out, in distances from its median to that extreme."""
_SETTLED = 400
"""The extremes of fewer stays than this are less sure, so their margins are wider."""
_MOST_NAMED = 8


@dataclass(frozen=True)
class Anomaly:
    """One way in which new records are unlike what the models need."""

    about: str
    """A few words for a row's warning, such as "no labs"."""
    affects: np.ndarray
    """[rows] of a task or, for an anomaly in a morning's export, [stays]."""
    mismatch: str | None = None
    """If it is true of the export as a whole: what is wrong, and the fix."""
    lasting: bool = False
    """Whether a hospital's export may always be so. Once a morning has been allowed it, it is only a warning."""


def coverage(graph: Graph) -> list[Coverage]:
    """Return how many of the graph's links the vocabulary knows, for each kind of concept."""
    concepts = graph.concepts
    links = np.bincount(graph.concept, minlength=len(concepts))
    total, known, grouped = (
        np.bincount(concepts.relation, links * counted, len(KINDS))
        for counted in (1, concepts.tokens[:, 0] > 0, concepts.tokens[:, 1] > 0)
    )
    return [
        Coverage(kind=kind, links=int(total[k]), known_share=known[k] / total[k], group_share=grouped[k] / total[k])
        for k, kind in enumerate(KINDS)
        if total[k]
    ]


def _named(codes: pd.DataFrame) -> str:
    names = (codes["name"] + (" (" + codes["unit"] + ")").where(codes["unit"] != "", "")).tolist()
    others = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + others


def _limits(profile: pd.DataFrame, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each measurement's lower and upper limit. Downwards, a positive measurement is stretched by ratios, so
    that a thousandth of it is far out too."""
    least, middle, most, stays = (profile[name].to_numpy(float) for name in ("least", "middle", "most", "stays"))
    stretch, floor = margin * np.sqrt(np.maximum(1, _SETTLED / stays)), 0.05 * np.abs(middle)
    below, above = np.maximum(middle - least, floor), np.maximum(most - middle, floor)
    by_ratio = least * (np.abs(least) / np.maximum(np.abs(least) + below, 1e-9)) ** stretch
    return np.where(least > 0, by_ratio, least - stretch * below), most + stretch * above


def _needed_kinds(study: Study) -> list[str]:
    links = {entry.kind: entry.links for entry in study.manifest.coverage if entry.kind != "context"}
    return [kind for kind in _CHECKED_KINDS if links.get(kind, 0) > _NEEDED_LINKS * sum(links.values())]


@dataclass(frozen=True)
class _TaskCheck:
    """Compares one task's rows with the study's training profile."""

    study: Study
    records: Records
    cohort: Cohort
    examples: Examples
    current_patients: bool
    """Whether the rows are those of a morning's list, whose stays may all still await their coding."""

    def anomalies(self) -> list[Anomaly]:
        kinds = list(self.missing_kinds())
        no_labs = any(anomaly.mismatch and anomaly.about == "no labs" for anomaly in kinds)
        return [*kinds, *self.unknown_codes(), *([] if no_labs else self.missing_results()), *self.far_results()]

    @cached_property
    def profile(self) -> pd.DataFrame:
        return training_profile(self.study, self.cohort.task.name)

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows of `profile` that are codes, numbered as the columns of the matrices below."""
        return self.profile[self.profile["key"] != ""].reset_index(drop=True)

    @cached_property
    def result_of_code(self) -> np.ndarray:
        """[codes]: each code's row in `results`, or -1."""
        return np.asarray(pd.Index(self.results["key"]).get_indexer(pd.Index(code_keys(self.records.codes))))

    @cached_property
    def code_of_edge(self) -> np.ndarray:
        graph = self.examples.graph
        return np.asarray(graph.concepts.table["code_id"].to_numpy()[graph.concept])

    @cached_property
    def comparable(self) -> np.ndarray:
        """[rows]: those of the study's population if there are enough of them, or else all."""
        in_population = self.cohort.rows["in_population"].to_numpy(bool)
        return np.asarray(in_population | (self.count_stays(in_population) < _FEWEST_STAYS))

    def count_stays(self, rows: np.ndarray) -> int:
        return int(self.cohort.rows["stay"][rows].nunique())

    def snapshots_with(self, edges: np.ndarray, column_of_code: np.ndarray, width: int) -> sparse.csr_array:
        """Return [snapshots, width]: whether any of the chosen edges leads to a code of that column."""
        graph, column = self.examples.graph, column_of_code[self.code_of_edge]
        snapshot, chosen = np.repeat(np.arange(len(graph)), np.diff(graph.indptr)), edges & (column >= 0)
        return sparse.csr_array((np.ones(chosen.sum(), bool), (snapshot[chosen], column[chosen])), (len(graph), width))

    def rows_with(self, edges: np.ndarray) -> np.ndarray:
        """Return [rows, results]: whether the row's own stay has that result among the chosen edges."""
        snapshots = self.snapshots_with(edges, self.result_of_code, len(self.results))
        return np.asarray(snapshots[self.examples.current].toarray())

    def too_few(self, has: np.ndarray, study_share: float, part: float) -> bool:
        """Whether under `part` of the expected rows have something, in a cohort too large for that to be chance."""
        share, stays = has[self.comparable].mean(), self.count_stays(self.comparable)
        return bool(share < part * study_share and bdtr(round(share * stays), stays, 0.8 * study_share) < _CHANCE)

    def missing_kinds(self) -> Iterator[Anomaly]:
        shares = self.profile[self.profile["key"] == ""].set_index("kind")["share"]
        column = _CHECKED_KINDS.get_indexer(pd.Index(self.records.codes["kind"]))
        by_kind = self.snapshots_with(np.ones(len(self.code_of_edge), bool), column, len(_CHECKED_KINDS)).toarray()
        earlier_stays = self.examples.sequences[:, :-1][self.examples.sequences[:, 1:] >= 0]
        for kind in _needed_kinds(self.study):
            if self.current_patients and kind in BILLED_KINDS and (self.records.codes["kind"] == kind).any():
                continue
            noun, share, snapshots = NOUNS[kind], shares.get(kind, 0.0), by_kind[:, _CHECKED_KINDS.get_loc(kind)]
            has = snapshots[self.examples.current]
            needed = 0.5 if share >= 0.9 and kind != "diagnosis" else 0.1  # recent stays may not be coded yet
            if share >= _COMMON and self.too_few(has, share, needed):
                cause = f"{has[self.comparable].mean():.0%} of these stays have {noun}, and {share:.0%} of the study's"
                yield Anomaly(f"no {noun}", ~has, f"{cause} had. {self.fix_for(noun)}")
            elif kind == "diagnosis" and len(set(earlier_stays)) >= _FEWEST_STAYS and not snapshots.any():
                cause = f"None of the patients' earlier stays has {noun}."
                yield Anomaly(f"no {noun}", self.examples.lengths > 1, f"{cause} {self.fix_for(noun)}")
            elif share >= _NEARLY_ALL and kind != "diagnosis":  # a stay without diagnoses is "not yet coded"
                yield Anomaly(f"no {noun}", ~has)

    def fix_for(self, noun: str) -> str:
        unlinked = [f"{table.name} ({table.unlinked:,})" for table in self.records.tables.values() if table.unlinked]
        hint = f" Rows whose stay id matches no stay: {', '.join(unlinked)}." if unlinked else ""
        return f"Export the {noun} too, with their times and the same patient and stay ids as the stays.{hint}"

    def unknown_codes(self) -> Iterator[Anomaly]:
        trained = {entry.kind: entry.group_share for entry in self.study.manifest.coverage}
        graph, kinds = self.examples.graph, set(_needed_kinds(self.study)) - {*MEASURED, "outside"}
        for known in coverage(graph):
            if known.kind in kinds and known.links >= 30 and known.group_share < 0.4 * trained[known.kind]:
                noun, column = NOUNS[known.kind], np.where(self.records.codes["kind"] == known.kind, 0, -1)
                unknown = self.snapshots_with(graph.concepts.tokens[graph.concept, 1] == 0, column, 1).toarray()[:, 0]
                form = "by name" if known.kind == "medication" else "as the ICD codes that the study's records had"
                yield Anomaly(
                    f"unknown {noun}",
                    (unknown[self.examples.sequences] & (self.examples.sequences >= 0)).any(axis=1),
                    f"The study knows only {known.group_share:.0%} of these {noun}. Export them {form}.",
                )

    @cached_property
    def impossible(self) -> np.ndarray:
        """[rows, results]: whether such a result was set aside as impossible."""
        set_aside = np.zeros((len(self.examples), len(self.results)), bool)
        if self.records.impossible is not None:
            first = self.records.impossible.groupby(["stay", "code_id"], as_index=False)["known_time"].min()
            rows = self.cohort.rows[["stay", "prediction_time"]].assign(row=np.arange(len(set_aside))).merge(first)
            rows = rows[(rows["known_time"] <= rows["prediction_time"]) & (self.result_of_code[rows["code_id"]] >= 0)]
            set_aside[rows["row"], self.result_of_code[rows["code_id"]]] = True
        return set_aside

    @cached_property
    def measured(self) -> np.ndarray:
        """[rows, results]: whether there is a number, possible or not."""
        return np.asarray(self.rows_with(~np.isnan(self.examples.graph.value)) | self.impossible)

    def far_out(self, margin: float) -> np.ndarray:
        """Return [rows, results]: whether the result is impossible, or beyond the study's extremes by `margin`."""
        value, result = self.examples.graph.value, self.result_of_code[self.code_of_edge]
        low, high = (np.append(limit, np.nan)[result] for limit in _limits(self.results, margin))
        none_counted = (value == 0) & (low < 1)  # as of cells in a sample, where the study saw a few
        return np.asarray(self.rows_with((value < low) & ~none_counted | (value > high)) | self.impossible)

    def far_results(self) -> Iterator[Anomaly]:
        far, very_far = self.far_out(_EXPORT_MARGIN), self.far_out(_ROW_MARGIN)
        for column, result in enumerate(self.results.to_dict("records")):
            about, measured = f"unusual {result['name']}", self.measured[:, column]
            share = far[:, column].sum() / max(measured.sum(), 1)
            if share >= _MANY and self.count_stays(far[:, column]) >= _FEWEST_STAYS and result["share"] >= _COMMON / 2:
                span = " to ".join(number(float(f"{result[end]:.3g}")) for end in ("least", "most"))
                span = f"{span} {result['unit']}".strip()
                cause = f"{share:.0%} of the results for {result['name']} lie far outside the study's {span}."
                yield Anomaly(about, measured, f"{cause} Check the values and their unit.")
            else:
                yield Anomaly(about, very_far[:, column])

    def missing_results(self) -> Iterator[Anomaly]:
        common = self.results[self.results["kind"].isin(MEASURED) & (self.results["share"] >= _COMMON)]
        common = common.sort_values(["signal", "share"], ascending=False)
        strongest = common[common["signal"] > 0].head(_STRONGEST)
        scarce = [self.too_few(self.measured[:, column], common["share"][column], _MANY) for column in common.index]
        lost = common.loc[scarce]
        if lost["share"].sum() > _MANY * common["share"].sum() or strongest.index.isin(lost.index).any():
            cause = f"The study leans on results that these records lack: {_named(lost)}."
            about = f"no {lost['name'].iloc[0]}" if len(lost) == 1 else "important results missing"
            lacking = np.asarray(~self.measured[:, lost.index].all(axis=1))
            yield Anomaly(about, lacking, f"{cause} {self.fix_for_results()}")
        else:
            for column in strongest.index[strongest["share"] >= _NEARLY_ALL]:
                yield Anomaly(f"no {strongest['name'][column]}", ~self.measured[:, column])

    def fix_for_results(self) -> str:
        codes = self.records.codes
        links = np.bincount(self.code_of_edge, minlength=len(codes))
        known = code_keys(codes).isin(code_keys(self.study.vocabulary.codes))
        unknown = codes.assign(links=links)[codes["kind"].isin(MEASURED) & ~known & (links > 0)]
        if unknown.empty:
            return "Export them too, as numbers."
        names = _named(unknown.sort_values("links", ascending=False, kind="stable"))
        return (
            f"It does not know {names}. If those are the same tests, give them the study's names and units under "
            "[tests] in a mapping: `heartgraph map DATA` drafts one."
        )


def _warnings(anomalies: list[Anomaly], rows: int) -> np.ndarray:
    """Return [rows]: each row's warning, which names each of its anomalies once."""
    affected: dict[str, np.ndarray] = {}
    for anomaly in anomalies:
        affected[anomaly.about] = affected.get(anomaly.about, False) | anomaly.affects
    named = np.full(rows, "", object)
    for about, marked in affected.items():
        named[marked] += f", {about}"
    return np.array([f"{_WARNING}: {names[2:]}" if names else "" for names in named], object)


def check(study: Study, prepared: Prepared, allow: bool, about_export: Sequence[Anomaly] = ()) -> Prepared:
    """Return `prepared` with each row's warning and the mismatches, which are refused unless they are allowed.
    `about_export` holds what `MorningCheck` found."""
    warnings, mismatches, is_morning = {}, dict[str, str](), prepared.as_of is not None
    for cohort in prepared.cohorts:
        task = cohort.task.name
        anomalies = [replace(anomaly, affects=anomaly.affects[cohort.rows["stay"]]) for anomaly in about_export]
        anomalies += _TaskCheck(
            study, prepared.timeline.records, cohort, prepared.built.examples[task], is_morning
        ).anomalies()
        warnings[task] = _warnings(anomalies, len(cohort.rows))
        for anomaly in anomalies:
            if anomaly.mismatch:
                mismatches.setdefault(anomaly.about, anomaly.mismatch)
    if mismatches and not allow:
        verdict = (
            "The list would be wrong, so nothing was written, and any earlier list stays."
            if is_morning
            else "These records are not like those that the study learnt from, so its risks would be wrong."
        )
        causes = "".join(f"- {mismatch}\n" for mismatch in mismatches.values())
        raise DataError(
            f"{verdict}\n{causes}Mend the export, or train on these records. --allow-mismatch scores them anyway, "
            "with a warning on each affected row."
        )
    return replace(prepared, warnings=warnings, mismatches=list(mismatches.values()))
