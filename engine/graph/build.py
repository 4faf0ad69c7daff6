"""From records and cohorts to the graph and each task's examples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from engine.cohort.outputs import in_condition, output_matrix
from engine.cohort.rows import Cohort, history_mask
from engine.cohort.tasks import Task
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.graph.courses import scaled
from engine.graph.edges import Edges, Scope, read_edges
from engine.graph.phkg import Concepts, Courses, Examples, Graph, offsets
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary, code_keys
from engine.schema import KINDS, MEASURED, as_in_stay

_FOR_EVER = 1_000_000
"""In days."""


@dataclass(frozen=True)
class Snapshots:
    """The snapshots that some predictions need, in stay order, and each prediction's sequence of them."""

    stay: np.ndarray
    cut: np.ndarray
    sequences: np.ndarray


def plan_snapshots(timeline: Timeline, task: Task, stays: np.ndarray, times: np.ndarray, max_visits: int) -> Snapshots:
    """The current stay is cut at the prediction time. Every stay closes at discharge, so one that is history looks
    the same to all later predictions, and a late result can never reach back before it was known."""
    history = np.flatnonzero(history_mask(timeline, task))
    before = np.searchsorted(history, stays)
    first = np.searchsorted(timeline.patient[history], timeline.patient[stays])
    count = np.minimum(before - first, max_visits - 1)
    row, step = np.nonzero(np.arange(max_visits) < count[:, None])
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


def event_scope(codes: pd.DataFrame, task: Task, settings: Settings, vocabulary: Vocabulary | None = None) -> Scope:
    """By default all events enter the graph, with their courses. The papers have neither courses nor vital signs, and
    the SeqGNN paper has only drugs, procedures, heart-failure diagnoses and abnormal labs.

    From outside a stay, a model reads only the sorts of record that its vocabulary has learnt from."""
    kind, usual, courses = codes["kind"], as_in_stay(codes)["kind"], settings.reads_courses
    outside = (kind == "outside") & settings.reads_outside
    if vocabulary:
        outside &= codes["system"].isin(vocabulary.codes["system"])
    ordinary = abnormal = (((usual != "vital") | courses) & ((kind != "outside") | outside)).to_numpy()
    days = np.where(outside & (usual != "diagnosis"), settings.look_back_days, _FOR_EVER)
    if task.follows_seqgnn_paper:
        failure = in_condition(codes, settings.heart_failure)
        ordinary = kind.isin(["medication", "procedure"]).to_numpy() | failure
        abnormal = ordinary | (kind == "lab").to_numpy()
    lasts = days * np.timedelta64(1, "D") if outside.any() else None
    return Scope(np.column_stack([ordinary, abnormal]), usual.isin(MEASURED).to_numpy(), courses, lasts)


def _courses(codes: pd.DataFrame, edges: Edges, vocabulary: Vocabulary) -> tuple[np.ndarray, Courses]:
    """Each edge's row among the scaled courses, and those. An item without value bins has no scale, so no course."""
    has_course = edges.table["has_course"].to_numpy()
    item, keys = edges.table["code_id"].to_numpy()[has_course], code_keys(codes).to_numpy()
    bins = vocabulary.levels[vocabulary.levels["upper"].notna()]
    typical, rows = bins["typical"].to_numpy(), bins.groupby("key").indices
    scales = {code: typical[rows[keys[code]]] for code in pd.unique(item).tolist() if keys[code] in rows}
    course = np.full(len(has_course), -1, np.int32)
    course[has_course] = np.where(np.isin(item, list(scales)), np.arange(len(item)), -1)
    return course, scaled(edges.courses, item, scales)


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
    returning &= timeline.records.provenance.dates != "absent"
    gap = np.where(returning, (timeline.admitted[stay] - timeline.admitted[stay - 1]) / np.timedelta64(1, "D"), 0)
    emergency = timeline.records.stays["unplanned"].fillna(False).to_numpy(bool)[stay]
    value = edges.table["value"].to_numpy(np.float32)
    indptr, courses = offsets(edges.degrees), _courses(codes, edges, vocabulary)
    return Graph(concepts, indptr, linked.concept, value, stay, gap.astype(np.float32), emergency, *courses), text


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
    settings: Settings,
    vocabulary: Vocabulary | None = None,
) -> Built:
    """Build the graph, with a trained study's vocabulary or else one fitted on the training patients."""
    rows, task = pd.concat([cohort.rows for cohort in cohorts]), cohorts[0].task
    snapshots = plan_snapshots(
        timeline, task, rows["stay"].to_numpy(), rows["prediction_time"].to_numpy("datetime64[us]"), settings.max_visits
    )
    codes = timeline.records.codes
    scope = event_scope(codes, task, settings, vocabulary)
    edges = read_edges(timeline.records, snapshots.stay, snapshots.cut, scope)
    if vocabulary is None:
        training = np.where(splits == "train", timeline.patient, -1)[snapshots.stay]
        vocabulary = Vocabulary.fit(codes, edges, training, settings.min_patients, settings.terminology)
        learnt = event_scope(codes, task, settings, vocabulary)
        if (learnt.counted != scope.counted).any(axis=1)[edges.table["code_id"]].any():
            edges = read_edges(timeline.records, snapshots.stay, snapshots.cut, learnt)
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
            returns=None if cohort.task.next_stay else timeline.returns[cohort.rows["stay"]],
        )
        for cohort, own in zip(cohorts, sequences, strict=True)
    }
    return Built(vocabulary, text, examples)
