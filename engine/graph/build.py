"""From records and cohorts to the graph and each task's examples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.cohort.outputs import output_matrix
from engine.cohort.rows import Cohort, follows_seqgnn_paper, history_mask
from engine.cohort.stays import Stays
from engine.cohort.tasks import Task
from engine.graph.edges import Edges, read_edges
from engine.graph.phkg import Concepts, Examples, Graph, offsets
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary
from engine.schema import KINDS


@dataclass(frozen=True)
class Snapshots:
    """The snapshots that some predictions need, in visit order, and each prediction's sequence of them."""

    visit: np.ndarray
    cut: np.ndarray
    sequences: np.ndarray


def plan_snapshots(stays: Stays, task: Task, visits: np.ndarray, times: np.ndarray) -> Snapshots:
    """The current visit is cut at the prediction time. Every visit closes at discharge, so one that is history looks
    the same to all later predictions, and a late result can never reach back before it was known."""
    history = np.flatnonzero(history_mask(stays, task))
    before = np.searchsorted(history, visits)
    first = np.searchsorted(stays.patient[history], stays.patient[visits])
    count = np.minimum(before - first, stays.settings.max_visits - 1)
    row, step = np.nonzero(np.arange(stays.settings.max_visits) < count[:, None])
    earlier = history[(before - count)[row] + step]

    closed = np.minimum(stays.discharged, np.where(stays.remaining > 0, np.roll(stays.admitted, -1), stays.discharged))
    cuts = np.concatenate([closed[earlier], np.minimum(times, closed[visits])])
    wanted = pd.DataFrame({"visit": np.concatenate([earlier, visits]).astype(np.int64), "cut": cuts})
    snapshot, distinct = (
        wanted.groupby(["visit", "cut"]).ngroup().to_numpy(),
        wanted.drop_duplicates().sort_values(["visit", "cut"]),
    )
    sequences = np.full((len(visits), count.max(initial=0) + 1), -1, np.int32)
    sequences[row, step] = snapshot[: len(earlier)]
    sequences[np.arange(len(visits)), count] = snapshot[len(earlier) :]
    return Snapshots(distinct["visit"].to_numpy(), distinct["cut"].to_numpy(), sequences)


def event_scope(stays: Stays, task: Task) -> np.ndarray:
    """[codes, 2]: whether a code's ordinary and abnormal events enter the graph. By default all do. The SeqGNN paper
    has drugs, procedures, heart-failure diagnoses and abnormal labs."""
    kind = stays.records.codes["kind"]
    if not follows_seqgnn_paper(stays, task):
        return np.ones((len(kind), 2), bool)
    always = kind.isin(["medication", "procedure"]).to_numpy() | stays.heart_failure_codes
    return np.column_stack([always, always | (kind == "lab")])


def snapshot_edges(stays: Stays, task: Task, snapshots: Snapshots) -> Edges:
    return read_edges(stays.records, snapshots.visit, snapshots.cut, event_scope(stays, task))


def assemble(
    stays: Stays, codes: pd.DataFrame, visit: np.ndarray, edges: Edges, vocabulary: Vocabulary, text: TextVectors
) -> tuple[Graph, TextVectors]:
    """The graph of some edges, and the text vectors grown to cover it."""
    linked = vocabulary.link(codes, edges.table)
    text = text.covering(linked.table["description"])
    concepts = Concepts(
        table=linked.table[["code_id", "kind", "system", "code", "description"]],
        relation=pd.Index(KINDS).get_indexer(pd.Index(linked.table["kind"])),
        tokens=vocabulary.numbers(linked.table),
        value=linked.table["value"].to_numpy(),
        text=text.of(linked.table["description"]),
        token_count=len(vocabulary.tokens),
    )
    returning = (visit > 0) & (stays.patient[visit - 1] == stays.patient[visit])
    gap = np.where(returning, (stays.admitted[visit] - stays.admitted[visit - 1]) / np.timedelta64(1, "D"), 0)
    emergency = stays.records.visits["emergency"].to_numpy(bool)[visit]
    value = edges.table["value"].to_numpy(np.float32)
    return Graph(
        concepts, offsets(edges.degrees), linked.concept, value, visit, gap.astype(np.float32), emergency
    ), text


@dataclass(frozen=True)
class Built:
    vocabulary: Vocabulary
    text: TextVectors
    examples: dict[str, Examples]
    """By task, one for each of its cohort's rows, all over one graph."""


def build(
    stays: Stays, cohorts: list[Cohort], splits: np.ndarray, text: TextVectors, vocabulary: Vocabulary | None = None
) -> Built:
    """Build the graph, with a trained study's vocabulary or else one fitted on the training patients."""
    rows, task = pd.concat([cohort.rows for cohort in cohorts]), cohorts[0].task
    snapshots = plan_snapshots(
        stays, task, rows["visit"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]")
    )
    edges, codes = snapshot_edges(stays, task, snapshots), stays.records.codes
    if vocabulary is None:
        training = np.where(splits == "train", stays.patient, -1)[snapshots.visit]
        vocabulary = Vocabulary.fit(codes, edges, training, stays.settings.min_patients)
    graph, text = assemble(stays, codes, snapshots.visit, edges, vocabulary, text)
    sequences = np.split(snapshots.sequences, np.cumsum([len(cohort.rows) for cohort in cohorts])[:-1])
    examples = {
        cohort.task.name: Examples(
            graph=graph,
            sequences=own,
            patients=stays.patient[cohort.rows["visit"]],
            labels=cohort.labels,
            weights=np.ones(len(own), np.float32),
            output_concepts=output_matrix(cohort.task, cohort.outputs, graph.concepts.table),
            returns=None if cohort.task.rule == "coded-next" else stays.remaining[cohort.rows["visit"]] > 0,
        )
        for cohort, own in zip(cohorts, sequences, strict=True)
    }
    return Built(vocabulary, text, examples)
