"""From records and cohorts to the graph and each task's examples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.cohort.outputs import output_matrix
from engine.cohort.rows import Cohort, follows_seqgnn_paper, history_mask
from engine.cohort.tasks import Task
from engine.cohort.timeline import Timeline
from engine.graph.edges import Edges, read_edges
from engine.graph.phkg import Concepts, Examples, Graph, offsets
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary
from engine.schema import KINDS


@dataclass(frozen=True)
class Snapshots:
    """The snapshots that some predictions need, in stay order, and each prediction's sequence of them."""

    stay: np.ndarray
    cut: np.ndarray
    sequences: np.ndarray


def plan_snapshots(timeline: Timeline, task: Task, stays: np.ndarray, times: np.ndarray) -> Snapshots:
    """The current stay is cut at the prediction time. Every stay closes at discharge, so one that is history looks
    the same to all later predictions, and a late result can never reach back before it was known."""
    history = np.flatnonzero(history_mask(timeline, task))
    before = np.searchsorted(history, stays)
    first = np.searchsorted(timeline.patient[history], timeline.patient[stays])
    count = np.minimum(before - first, timeline.settings.max_visits - 1)
    row, step = np.nonzero(np.arange(timeline.settings.max_visits) < count[:, None])
    earlier = history[(before - count)[row] + step]

    closed = np.minimum(
        timeline.discharged, np.where(timeline.remaining > 0, np.roll(timeline.admitted, -1), timeline.discharged)
    )
    cuts = np.concatenate([closed[earlier], np.minimum(times, closed[stays])])
    wanted = pd.DataFrame({"stay": np.concatenate([earlier, stays]).astype(np.int64), "cut": cuts})
    snapshot, distinct = (
        wanted.groupby(["stay", "cut"]).ngroup().to_numpy(),
        wanted.drop_duplicates().sort_values(["stay", "cut"]),
    )
    sequences = np.full((len(stays), count.max(initial=0) + 1), -1, np.int32)
    sequences[row, step] = snapshot[: len(earlier)]
    sequences[np.arange(len(stays)), count] = snapshot[len(earlier) :]
    return Snapshots(distinct["stay"].to_numpy(), distinct["cut"].to_numpy(), sequences)


def event_scope(timeline: Timeline, task: Task) -> np.ndarray:
    """[codes, 2]: whether a code's ordinary and abnormal events enter the graph. By default all do. The SeqGNN paper
    has drugs, procedures, heart-failure diagnoses and abnormal labs."""
    kind = timeline.records.codes["kind"]
    if not follows_seqgnn_paper(timeline, task):
        return np.ones((len(kind), 2), bool)
    always = kind.isin(["medication", "procedure"]).to_numpy() | timeline.heart_failure_codes
    return np.column_stack([always, always | (kind == "lab")])


def snapshot_edges(timeline: Timeline, task: Task, snapshots: Snapshots) -> Edges:
    return read_edges(timeline.records, snapshots.stay, snapshots.cut, event_scope(timeline, task))


def assemble(
    timeline: Timeline, codes: pd.DataFrame, stay: np.ndarray, edges: Edges, vocabulary: Vocabulary, text: TextVectors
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
    returning = (stay > 0) & (timeline.patient[stay - 1] == timeline.patient[stay])
    gap = np.where(returning, (timeline.admitted[stay] - timeline.admitted[stay - 1]) / np.timedelta64(1, "D"), 0)
    emergency = timeline.records.stays["unplanned"].fillna(False).to_numpy(bool)[stay]
    value = edges.table["value"].to_numpy(np.float32)
    return Graph(concepts, offsets(edges.degrees), linked.concept, value, stay, gap.astype(np.float32), emergency), text


@dataclass(frozen=True)
class Built:
    vocabulary: Vocabulary
    text: TextVectors
    examples: dict[str, Examples]
    """By task, one for each of its cohort's rows, all over one graph."""


def build(
    timeline: Timeline,
    cohorts: list[Cohort],
    splits: np.ndarray,
    text: TextVectors,
    vocabulary: Vocabulary | None = None,
) -> Built:
    """Build the graph, with a trained study's vocabulary or else one fitted on the training patients."""
    rows, task = pd.concat([cohort.rows for cohort in cohorts]), cohorts[0].task
    snapshots = plan_snapshots(
        timeline, task, rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]")
    )
    edges, codes = snapshot_edges(timeline, task, snapshots), timeline.records.codes
    if vocabulary is None:
        training = np.where(splits == "train", timeline.patient, -1)[snapshots.stay]
        vocabulary = Vocabulary.fit(codes, edges, training, timeline.settings.min_patients)
    graph, text = assemble(timeline, codes, snapshots.stay, edges, vocabulary, text)
    sequences = np.split(snapshots.sequences, np.cumsum([len(cohort.rows) for cohort in cohorts])[:-1])
    examples = {
        cohort.task.name: Examples(
            graph=graph,
            sequences=own,
            patients=timeline.patient[cohort.rows["stay"]],
            labels=cohort.labels,
            weights=np.ones(len(own), np.float32),
            output_concepts=output_matrix(cohort.task, cohort.outputs, graph.concepts.table),
            returns=None if cohort.task.rule == "coded-next" else timeline.remaining[cohort.rows["stay"]] > 0,
        )
        for cohort, own in zip(cohorts, sequences, strict=True)
    }
    return Built(vocabulary, text, examples)
