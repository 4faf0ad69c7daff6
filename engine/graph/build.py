"""From records and cohorts to the graph and each task's examples."""

import os
from dataclasses import dataclass, replace
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.hazards import TimeToEvent
from engine.cohort.outputs import in_condition, output_matrix
from engine.cohort.rows import Cohort, history_mask, training
from engine.cohort.timeline import Timeline
from engine.config import Settings
from engine.config.settings import names_history
from engine.config.tasks import Task
from engine.graph.courses import joined, scaled
from engine.graph.edges import Edges, Scope, read_edges
from engine.graph.exclusions import named
from engine.graph.parts import release_memory, slices
from engine.graph.phkg import RECENT_DAYS, Concepts, Courses, Examples, Graph, offsets
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Linked, Vocabulary, code_keys
from engine.schema import KINDS, MEASURED, as_in_stay, since_discharge
from engine.terminology.conditions import conditions_of
from engine.threads import ahead

_FOR_EVER_DAYS = 1_000_000


@dataclass(frozen=True)
class Snapshots:
    """The snapshots that some predictions need, in stay order, and each prediction's sequence of them."""

    stay: np.ndarray
    cut: np.ndarray
    """[snapshots]: the time up to which each sees its stay's events."""
    sequences: np.ndarray


def plan_snapshots(
    timeline: Timeline,
    task: Task,
    stays: np.ndarray,
    times: np.ndarray,
    max_visits: int,
    at_home: np.ndarray | None = None,
) -> Snapshots:
    """Return the snapshots that predictions in `stays` at `times` read.

    The current stay is cut at the prediction time. Every stay closes at discharge, so one that is history looks the
    same to all later predictions, and a late result can never reach back before it was known. Only a prediction at
    home reads its own stay past that. `at_home` marks those, if the predictions are of several tasks.
    """
    history = np.flatnonzero(history_mask(timeline, task))
    before = np.searchsorted(history, stays)
    first = np.searchsorted(timeline.patient[history], timeline.patient[stays])
    earlier_count = np.minimum(before - first, max_visits - 1)
    row, step = np.nonzero(np.arange(max_visits) < earlier_count[:, None])
    earlier = history[(before - earlier_count)[row] + step]

    closing_times = np.minimum(timeline.discharged, timeline.next_admitted)
    current = np.where(task.at_home if at_home is None else at_home, times, np.minimum(times, closing_times[stays]))
    cuts = np.concatenate([closing_times[earlier], current])
    wanted = pd.DataFrame({"stay": np.concatenate([earlier, stays]).astype(np.int64), "cut": cuts})
    snapshot = wanted.groupby(["stay", "cut"]).ngroup().to_numpy()
    distinct = wanted.drop_duplicates().sort_values(["stay", "cut"])
    sequences = np.full((len(stays), earlier_count.max(initial=0) + 1), -1, np.int32)
    sequences[row, step] = snapshot[: len(earlier)]
    sequences[np.arange(len(stays)), earlier_count] = snapshot[len(earlier) :]
    return Snapshots(distinct["stay"].to_numpy(), distinct["cut"].to_numpy(), sequences)


def event_scope(codes: pd.DataFrame, task: Task, settings: Settings, vocabulary: Vocabulary | None = None) -> Scope:
    """Return what a task's models read of the events: all but those in `settings.without`, with their courses.

    The papers have neither courses nor vital signs, and the SeqGNN paper has only drugs, procedures, heart-failure
    diagnoses and abnormal labs. From outside a stay, a model reads only the sorts of record that its vocabulary has.
    """
    kind, kind_in_stay, courses = codes["kind"], as_in_stay(codes)["kind"], settings.reads_courses
    outside = (kind == "outside") & settings.reads_outside
    if vocabulary:
        outside &= codes["system"].isin(vocabulary.codes["system"])
    ordinary = abnormal = (((kind_in_stay != "vital") | courses) & ((kind != "outside") | outside)).to_numpy()
    if not task.at_home:
        ordinary = abnormal = ordinary & ~since_discharge(codes)
    days = np.where(outside & (kind_in_stay != "diagnosis"), settings.look_back_days, _FOR_EVER_DAYS)
    if task.follows_seqgnn_paper:
        conditions = conditions_of(codes, settings.terminology_edition)
        failure = in_condition(codes.assign(condition=conditions), settings.heart_failure)
        ordinary = kind.isin(["medication", "procedure"]).to_numpy() | failure
        abnormal = ordinary | (kind == "lab").to_numpy()
    lasts = days * np.timedelta64(1, "D") if outside.any() else None
    left_out = (
        vocabulary.left_out(codes) if vocabulary else named(codes, settings.without, settings.terminology_edition)
    )
    counted = np.column_stack([ordinary, abnormal]) & ~left_out[:, None]
    return Scope(counted, kind_in_stay.isin(MEASURED).to_numpy(), courses, lasts)


def _courses(codes: pd.DataFrame, edges: Edges, linked: Linked, vocabulary: Vocabulary) -> tuple[np.ndarray, Courses]:
    """Return each edge's row among the scaled courses, and those. An item without bins has no scale, so no course."""
    scales = vocabulary.course_scales(code_keys(codes))
    has_course, has_scale = edges.table["has_course"].to_numpy(), np.isin(linked.table["code_id"], list(scales))
    at_home = since_discharge(codes) & as_in_stay(codes)["kind"].isin(MEASURED).to_numpy()
    course, count = np.empty(len(has_course), np.int32), 0
    for part in slices(len(course)):
        numbers = count + np.cumsum(has_course[part]) - 1
        course[part] = np.where(has_course[part] & has_scale[linked.concept[part]], numbers, -1)
        count += has_course[part].sum()
    return course, joined(ahead(lambda part: scaled(*part, scales, at_home), edges.courses))


def _emergency_visits(timeline: Timeline, stays: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Count the emergency visits in the `RECENT_DAYS` before each of some stays, which are in rising order."""
    records, patients, admitted = timeline.records, timeline.patient[stays], timeline.admitted[stays]
    code_ids = np.flatnonzero((records.codes["system"] == "context visit") & (records.codes["code"] == "emergency"))
    code_ids = code_ids[~vocabulary.left_out(records.codes.iloc[code_ids])]
    if not (timeline.reads_outside and len(code_ids) and len(stays)):
        return np.zeros(len(stays), int)
    first_stay, stay = int(np.searchsorted(timeline.patient, patients[0])), records.column("stay")
    wanted = records.column("code_id").isin(code_ids) & (stay >= first_stay) & (stay <= int(stays[-1]))
    visits = records.scan(["stay", "known_time"], wanted).to_table()

    def keys(patient: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Complex numbers sort by their real part, and then by their imaginary one."""
        return np.asarray(patient + 1j * time.astype("datetime64[s]").astype(float))

    ordered = np.sort(keys(timeline.patient[visits["stay"].to_numpy()], visits["known_time"].to_numpy()))
    since = admitted - np.timedelta64(RECENT_DAYS, "D")
    return np.searchsorted(ordered, keys(patients, admitted)) - np.searchsorted(ordered, keys(patients, since))


def assemble(
    timeline: Timeline,
    codes: pd.DataFrame,
    stay: np.ndarray,
    edges: Edges,
    vocabulary: Vocabulary,
    text: TextVectors,
    linked: Linked | None = None,
) -> tuple[Graph, TextVectors]:
    """Return the graph of some edges, and the text vectors grown to cover it. Edges that have been `linked` need only
    their `value` and `has_course`."""
    linked = linked or vocabulary.link(codes, edges.table)
    text = text.covering(linked.table["description"])
    concepts = Concepts(
        table=linked.table[["code_id", "kind", "system", "code", "description", "condition"]],
        relation=pd.Index(KINDS).get_indexer(pd.Index(linked.table["kind"])),
        tokens=vocabulary.numbers(linked.table),
        value=linked.table["value"].to_numpy(),
        text=text.of(linked.table["description"]),
        token_count=len(vocabulary.tokens),
    )
    returning = (stay > 0) & (timeline.patient[stay - 1] == timeline.patient[stay])
    returning &= timeline.records.provenance.dates != "absent" and not names_history(vocabulary.without)
    gap = np.where(returning, (timeline.admitted[stay] - timeline.admitted[stay - 1]) / np.timedelta64(1, "D"), 0)
    emergency = timeline.records.stays["unplanned"].fillna(False).to_numpy(bool)[stay]
    admission_types = timeline.records.codes[timeline.records.codes["code"].str.startswith("admission_type:")]
    emergency &= not vocabulary.left_out(admission_types).any()
    value = edges.table["value"].to_numpy(np.float32)
    indptr, courses = offsets(edges.degrees), _courses(codes, edges, linked, vocabulary)
    stay_facts = stay, gap.astype(np.float32), emergency, _emergency_visits(timeline, stay, vocabulary)
    return Graph(concepts, indptr, linked.concept, value, *stay_facts, *courses), text


@dataclass(frozen=True)
class Built:
    """A graph, as each task's examples, with the vocabulary and text vectors that it was built from."""

    vocabulary: Vocabulary
    text: TextVectors
    examples: dict[str, Examples]
    """By task, one for each of its cohort's rows, all over one graph."""


def build(
    timeline: Timeline,
    cohorts: list[Cohort],
    text: TextVectors,
    settings: Settings,
    vocabulary: Vocabulary | None = None,
    refit: bool = False,
) -> Built:
    """Build the graph, with a trained study's vocabulary or else one fitted on what the training rows see.

    With `refit`, the trained study's vocabulary is fitted again under these settings: see `Vocabulary.fit`.
    """
    rows = pd.concat(
        [cohort.rows[["stay", "prediction_time"]].assign(at_home=cohort.task.at_home) for cohort in cohorts]
    )
    task = max((cohort.task for cohort in cohorts), key=lambda task: task.at_home)  # its scope holds the others'
    stays, times, at_home = (rows[column].to_numpy() for column in rows)
    snapshots = plan_snapshots(timeline, task, stays, times.astype("datetime64[us]"), settings.max_visits, at_home)
    records, codes = timeline.records, timeline.records.codes
    scope, folder = event_scope(codes, task, settings, vocabulary), records.events_file.parent
    scope = scope.at_home(codes, timeline.discharged) if task.at_home else scope
    with TemporaryFile(dir=folder if os.access(folder, os.W_OK) else None) as spill_file:
        edges = read_edges(records, snapshots.stay, snapshots.cut, scope, spill_file)
        release_memory()
        if vocabulary is None or refit:
            in_train = snapshots.sequences[np.concatenate([training(cohort.rows) for cohort in cohorts])]
            patients = np.where(np.isin(np.arange(len(snapshots.stay)), in_train), timeline.patient[snapshots.stay], -1)
            options = settings.min_patients, settings.terminology, vocabulary, settings.terminology_edition
            vocabulary, linked = Vocabulary.fit(codes, edges, patients, *options)
            vocabulary = vocabulary.leaving_out(settings.without, codes)
        else:
            linked = vocabulary.link(codes, edges.table)
        edges = replace(edges, table=edges.table[["value", "has_course"]])  # the rest makes room for the courses
        release_memory()
        graph, text = assemble(timeline, codes, snapshots.stay, edges, vocabulary, text, linked)
    # A vocabulary that has just been fitted may lack a sort of record from between stays, which is then not read.
    unread = ~event_scope(codes, task, settings, vocabulary).counted[linked.table["code_id"]].any(axis=1)
    if unread.any():
        graph = graph.without(np.flatnonzero(np.take(unread, graph.concept)))
    sequences = np.split(snapshots.sequences, np.cumsum([len(cohort.rows) for cohort in cohorts])[:-1])
    examples = {}
    for cohort, task_sequences in zip(cohorts, sequences, strict=True):
        survival = TimeToEvent.of(cohort.task, cohort.rows) if cohort.task.horizons else None
        examples[cohort.task.name] = Examples(
            graph=graph,
            sequences=task_sequences,
            patients=timeline.patient[cohort.rows["stay"]],
            labels=sparse.csr_array(survival.labels()) if survival else cohort.labels,
            weights=np.ones(len(task_sequences), np.float32),
            output_concepts=output_matrix(cohort.task, cohort.outputs, graph.concepts.table),
            returns=None if cohort.task.next_stay else timeline.returns_before(cohort.cut)[cohort.rows["stay"]],
            survival=survival,
        )
    return Built(vocabulary, text, examples)
