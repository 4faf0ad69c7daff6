"""Check new records against the ones that a study learnt from. A model gives a plausible risk for anything.

What is wrong with a whole export is a mismatch. What is odd about a few rows is only their warning.
"""

from collections.abc import Iterator
from dataclasses import dataclass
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
from engine.schema import KINDS, MEASURED, Records
from engine.sources.billing import BILLED_KINDS
from engine.study.manifest import Coverage
from engine.study.reader import Study
from engine.wording import number

WARNING = "records unlike the study's"

_COMMON, _NEARLY_ALL = 0.25, 0.95
"""Shares of the study's predictions that had a kind of record, or a result."""
_LEANED_ON = 0.05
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
_LISTED = 8
_NOUNS = {
    "diagnosis": "diagnoses",
    "procedure": "procedures",
    "medication": "drugs",
    "lab": "labs",
    "outside": "records between stays",
}


@dataclass(frozen=True)
class Doubt:
    about: str
    """A few words for a row's warning, such as "no labs"."""
    rows: np.ndarray
    """[rows]: which of a task's rows it touches."""
    mismatch: str | None = None
    """If it is true of the export as a whole: what is wrong, and the fix."""


def coverage(graph: Graph) -> list[Coverage]:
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


def _listed(codes: pd.DataFrame) -> str:
    names = (codes["name"] + (" (" + codes["unit"] + ")").where(codes["unit"] != "", "")).tolist()
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")


def _limits(usual: pd.DataFrame, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Downwards, a positive measurement is stretched by ratios, so that a thousandth of it is far out too."""
    least, middle, most, stays = (usual[name].to_numpy(float) for name in ("least", "middle", "most", "stays"))
    stretch, floor = margin * np.sqrt(np.maximum(1, _SETTLED / stays)), 0.05 * np.abs(middle)
    below, above = np.maximum(middle - least, floor), np.maximum(most - middle, floor)
    by_ratio = least * (np.abs(least) / np.maximum(np.abs(least) + below, 1e-9)) ** stretch
    return np.where(least > 0, by_ratio, least - stretch * below), most + stretch * above


@dataclass(frozen=True)
class _Check:
    """One task's rows beside the study's."""

    study: Study
    records: Records
    cohort: Cohort
    examples: Examples
    recent: bool
    """Whether the rows are those of current patients, whose stays may all still await their coding."""

    @cached_property
    def usual(self) -> pd.DataFrame:
        return training_profile(self.study, self.cohort.task.name)

    @cached_property
    def results(self) -> pd.DataFrame:
        """The rows of `usual` that are codes, numbered as the columns of the matrices below."""
        return self.usual[self.usual["key"] != ""].reset_index(drop=True)

    @cached_property
    def column(self) -> np.ndarray:
        """[codes]: each one's row in `results`, or -1."""
        return np.asarray(pd.Index(self.results["key"]).get_indexer(pd.Index(code_keys(self.records.codes))))

    @cached_property
    def judged(self) -> np.ndarray:
        """[rows]: those that are like the study's own, if there are enough of them."""
        inside = self.cohort.rows["in_population"].to_numpy(bool)
        return np.asarray(inside | (self.stays(inside) < _FEWEST_STAYS))

    def stays(self, rows: np.ndarray) -> int:
        return int(self.cohort.rows["stay"][rows].nunique())

    def holding(self, edges: np.ndarray, column: np.ndarray, width: int) -> sparse.csr_array:
        """[snapshots, width]: whether any of the chosen edges leads to a code whose `column` is that one."""
        graph = self.examples.graph
        at = column[graph.concepts.table["code_id"].to_numpy()][graph.concept]
        snapshot, chosen = np.repeat(np.arange(len(graph)), np.diff(graph.indptr)), edges & (at >= 0)
        return sparse.csr_array((np.ones(chosen.sum(), bool), (snapshot[chosen], at[chosen])), (len(graph), width))

    def with_result(self, edges: np.ndarray) -> np.ndarray:
        """[rows, results]."""
        held: np.ndarray = self.holding(edges, self.column, len(self.results))[self.examples.current].toarray()
        return held

    def too_few(self, has: np.ndarray, share: float, part: float) -> bool:
        """Whether under `part` of the expected rows have something, in a cohort too large for that to be chance."""
        found, stays = has[self.judged].mean(), self.stays(self.judged)
        return bool(found < part * share and bdtr(round(found * stays), stays, 0.8 * share) < _CHANCE)

    def doubts(self) -> list[Doubt]:
        kinds = list(self.missing_kinds())
        no_labs = any(doubt.mismatch and doubt.about == "no labs" for doubt in kinds)
        return [*kinds, *self.unknown_codes(), *([] if no_labs else self.missing_results()), *self.far_results()]

    def missing_kinds(self) -> Iterator[Doubt]:
        graph, shares = self.examples.graph, self.usual[self.usual["key"] == ""].set_index("kind")["share"]
        kinds = pd.Index(list(_NOUNS))
        column = kinds.get_indexer(pd.Index(self.records.codes["kind"]))
        held = self.holding(np.ones(len(graph.concept), bool), column, len(kinds)).toarray()
        earlier = self.examples.sequences[:, :-1][self.examples.sequences[:, 1:] >= 0]
        for kind in _leaned_on(self.study):
            noun, share, has = _NOUNS[kind], shares.get(kind, 0.0), held[:, list(_NOUNS).index(kind)]
            now = has[self.examples.current]
            needed = 0.5 if share >= 0.9 and kind != "diagnosis" else 0.1  # recent stays may not be coded yet
            if self.recent and kind in BILLED_KINDS and (self.records.codes["kind"] == kind).any():
                continue
            if share >= _COMMON and self.too_few(now, share, needed):
                found = f"{now[self.judged].mean():.0%} of these stays have {noun}, and {share:.0%} of the study's had."
                yield Doubt(f"no {noun}", ~now, f"{found} {self.fix_for(noun)}")
            elif kind == "diagnosis" and len(set(earlier)) >= _FEWEST_STAYS and not has.any():
                found = f"None of the patients' earlier stays has {noun}."
                yield Doubt(f"no {noun}", self.examples.lengths > 1, f"{found} {self.fix_for(noun)}")
            elif share >= _NEARLY_ALL and kind != "diagnosis":  # a stay without diagnoses is "not yet coded"
                yield Doubt(f"no {noun}", ~now)

    def fix_for(self, noun: str) -> str:
        tables = ", ".join(
            f"{table.name} ({table.unlinked:,})" for table in self.records.tables.values() if table.unlinked
        )
        hint = f" Rows whose stay id matches no stay: {tables}." if tables else ""
        return f"Export the {noun} too, with their times and the same patient and stay ids as the stays.{hint}"

    def unknown_codes(self) -> Iterator[Doubt]:
        trained = {each.kind: each.group_share for each in self.study.manifest.coverage}
        graph, kinds = self.examples.graph, set(_leaned_on(self.study)) - {*MEASURED, "outside"}
        for now in coverage(graph):
            if now.kind in kinds and now.links >= 30 and now.group_share < 0.4 * trained[now.kind]:
                noun, column = _NOUNS[now.kind], np.where(self.records.codes["kind"] == now.kind, 0, -1)
                unknown = self.holding(graph.concepts.tokens[graph.concept, 1] == 0, column, 1).toarray()[:, 0]
                form = "by name" if now.kind == "medication" else "as the ICD codes that the study's records had"
                yield Doubt(
                    f"unknown {noun}",
                    (unknown[self.examples.sequences] & (self.examples.sequences >= 0)).any(axis=1),
                    f"The study knows only {now.group_share:.0%} of these {noun}. Export them {form}.",
                )

    @cached_property
    def impossible(self) -> np.ndarray:
        """[rows, results]: whether one was set aside."""
        found = np.zeros((len(self.examples), len(self.results)), bool)
        if self.records.impossible is not None:
            first = self.records.impossible.groupby(["stay", "code_id"], as_index=False)["known_time"].min()
            rows = self.cohort.rows[["stay", "prediction_time"]].assign(row=np.arange(len(found))).merge(first)
            rows = rows[(rows["known_time"] <= rows["prediction_time"]) & (self.column[rows["code_id"]] >= 0)]
            found[rows["row"], self.column[rows["code_id"]]] = True
        return found

    def far_out(self, margin: float) -> np.ndarray:
        """[rows, results]."""
        graph = self.examples.graph
        at = self.column[graph.concepts.table["code_id"].to_numpy()][graph.concept]
        low, high = (np.append(limit, np.nan)[at] for limit in _limits(self.results, margin))
        none_counted = (graph.value == 0) & (low < 1)  # as of cells in a sample, where the study saw a few
        return np.asarray(
            self.with_result((graph.value < low) & ~none_counted | (graph.value > high)) | self.impossible
        )

    @cached_property
    def given(self) -> np.ndarray:
        """[rows, results]: whether there is a number, possible or not."""
        return np.asarray(self.with_result(~np.isnan(self.examples.graph.value)) | self.impossible)

    def far_results(self) -> Iterator[Doubt]:
        far, very_far = self.far_out(_EXPORT_MARGIN), self.far_out(_ROW_MARGIN)
        for at, usual in enumerate(self.results.to_dict("records")):
            about, given = f"unusual {usual['name']}", self.given[:, at]
            share = far[:, at].sum() / max(given.sum(), 1)
            if share >= _MANY and self.stays(far[:, at]) >= _FEWEST_STAYS and usual["share"] >= _COMMON / 2:
                span = " to ".join(number(float(f"{usual[end]:.3g}")) for end in ("least", "most"))
                found = (
                    f"{share:.0%} of the results for {usual['name']} lie far outside the study's {span} {usual['unit']}"
                )
                yield Doubt(about, given, f"{found.strip()}. Check the values and their unit.")
            else:
                yield Doubt(about, very_far[:, at])

    def missing_results(self) -> Iterator[Doubt]:
        common = self.results[self.results["kind"].isin(MEASURED) & (self.results["share"] >= _COMMON)]
        common = common.sort_values(["signal", "share"], ascending=False)
        strongest = common[common["signal"] > 0].head(_STRONGEST)
        lost = common.loc[[at for at in common.index if self.too_few(self.given[:, at], common["share"][at], _MANY)]]
        if lost["share"].sum() > _MANY * common["share"].sum() or strongest.index.isin(lost.index).any():
            found = f"The study leans on results that these records lack: {_listed(lost)}."
            about = f"no {lost['name'].iloc[0]}" if len(lost) == 1 else "important results missing"
            yield Doubt(about, np.asarray(~self.given[:, lost.index].all(axis=1)), f"{found} {self.fix_for_results()}")
        else:
            for at in strongest.index[strongest["share"] >= _NEARLY_ALL]:
                yield Doubt(f"no {strongest['name'][at]}", ~self.given[:, at])

    def fix_for_results(self) -> str:
        codes, graph = self.records.codes, self.examples.graph
        links = np.bincount(graph.concepts.table["code_id"].to_numpy()[graph.concept], minlength=len(codes))
        known = code_keys(codes).isin(code_keys(self.study.vocabulary.codes))
        unknown = codes.assign(links=links)[codes["kind"].isin(MEASURED) & ~known & (links > 0)]
        if unknown.empty:
            return "Export them too, as numbers."
        listed = _listed(unknown.sort_values("links", ascending=False, kind="stable"))
        return (
            f"It does not know {listed}. If those are the same tests, give them the study's names and units under "
            "[tests] in a mapping: `heartgraph map DATA` drafts one."
        )


def _leaned_on(study: Study) -> list[str]:
    links = {each.kind: each.links for each in study.manifest.coverage if each.kind != "context"}
    return [kind for kind in _NOUNS if links.get(kind, 0) > _LEANED_ON * sum(links.values())]


def check(
    study: Study, records: Records, cohorts: list[Cohort], examples: dict[str, Examples], recent: bool, allow: bool
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return each task's warning for each row, and the mismatches. Those are refused, unless they are allowed."""
    warnings, mismatches = {}, dict[str, str]()
    for cohort in cohorts:
        one = _Check(study, records, cohort, examples[cohort.task.name], recent)
        said = np.full(len(cohort.rows), "", object)
        for doubt in one.doubts():
            said[doubt.rows] += f", {doubt.about}"
            if doubt.mismatch:
                mismatches.setdefault(doubt.about, doubt.mismatch)
        warnings[cohort.task.name] = np.array([f"{WARNING}: {each[2:]}" if each else "" for each in said], object)
    if mismatches and not allow:
        raise DataError(
            "These records are not like those that the study learnt from, so its risks would be wrong.\n"
            + "".join(f"- {mismatch}\n" for mismatch in mismatches.values())
            + "Mend the export, or train on these records. --allow-mismatch scores them anyway, with a warning on each "
            "affected row."
        )
    return warnings, list(mismatches.values())
