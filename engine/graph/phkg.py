"""The patient health knowledge graph (PHKG) as arrays, and the examples that models learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from engine.cohort.hazards import TimeToEvent
from engine.cohort.outputs import SUBTYPES
from engine.limits import MIN_GROUP_PATIENTS

RECENT_DAYS = 183
"""How far back LACE counts emergencies."""


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the ranges `starts[i] : starts[i] + lengths[i]`, joined."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths))


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Return where each of some adjacent runs starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Return the places where a run of equal keys begins."""
    begins = np.ones(len(keys[0]), bool)
    begins[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(begins)


def count_logits(events: np.ndarray, rows: np.ndarray | int, outputs: int) -> np.ndarray:
    """Return the logit of the rate of `events` among `rows`, kept finite, for a model to store.

    A stored rate would give its count back, so 1 to 10 events, or non-events, count as 5. A task that ranks many
    outputs needs their true order, and its rare outputs stay behind when the models are shared.
    """
    if outputs <= len(SUBTYPES):
        few_events, few_others = ((count > 0) & (count < MIN_GROUP_PATIENTS) for count in (events, rows - events))
        few = np.minimum(MIN_GROUP_PATIENTS // 2, rows)
        events = np.select([few_events & few_others, few_events, few_others], [rows / 2, few, rows - few], events)
    rate = (events + 0.5) / (rows + 1)
    return np.asarray(np.log(rate / (1 - rate)), np.float32)


def rate_logits(labels: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Return [outputs]: the `count_logits` of labels [rows, outputs]."""
    return count_logits(labels.sum(axis=0), *labels.shape)


@dataclass(frozen=True)
class Concepts:
    """The concept nodes of one graph, sorted by kind. Each one's features depend on it and the vocabulary alone."""

    table: pd.DataFrame
    """`code_id`, `kind`, `system`, `code`, `description`, and the common `condition` of a diagnosis outside ICD."""
    relation: np.ndarray
    """[concepts]: the kind's place in `KINDS`."""
    tokens: np.ndarray
    """[concepts, 3]: the vocabulary's numbers for the concept, its code group and its code family; 0 if unknown.
    These, unlike a concept's own row number, mean the same in every graph. A lab's code group is its item:
    the test itself, such as potassium, whatever the bin."""
    value: np.ndarray
    """[concepts]: the standardised value of a measurement's bin; NaN for a concept without one."""
    text: np.ndarray
    """[concepts, width]: the description's vector. The width is 0 without a text model."""
    token_count: int

    def __len__(self) -> int:
        return len(self.relation)


@dataclass(frozen=True)
class Courses:
    """How measured items moved through their stays, up to a cut. A course's size does not grow with its results."""

    summaries: np.ndarray
    """[courses, summaries]: `courses.SUMMARIES` names the columns."""
    indptr: np.ndarray
    """[courses + 1]: where each course's steps start. It has a step for each window in which a result was taken."""
    window: np.ndarray
    """[steps], rising within each course. The last window ends at the cut."""
    level: np.ndarray
    """[steps]: the mean of the window's results."""

    def sizes(self, courses: np.ndarray) -> np.ndarray:
        return np.asarray(self.indptr[courses + 1] - self.indptr[courses])

    def steps(self, courses: np.ndarray) -> np.ndarray:
        return spans(self.indptr[courses], self.sizes(courses))


@dataclass(frozen=True)
class Graph:
    """Snapshots linked to concepts, in CSR form. A snapshot is a stay as it was known at one time."""

    concepts: Concepts
    indptr: np.ndarray
    """[snapshots + 1]: where each snapshot's edges start."""
    concept: np.ndarray
    """[edges], rising within each snapshot."""
    value: np.ndarray
    """[edges]: the exact result, or NaN."""
    stay: np.ndarray
    """[snapshots]: the row in the stays table."""
    gap_days: np.ndarray
    """[snapshots]: days since the previous admission; 0 at the first."""
    emergency: np.ndarray
    """[snapshots]: whether the admission was unplanned."""
    emergency_visits: np.ndarray
    """[snapshots]: the emergency visits that led to no admission, in the `RECENT_DAYS` before the admission."""
    course: np.ndarray
    """[edges]: the row of `courses` that has the item's course up to the snapshot's cut, or -1."""
    courses: Courses
    """Scaled by rank. Like the concepts, they are shared by all graphs made from this one."""

    def __len__(self) -> int:
        return len(self.stay)

    def degrees(self, snapshots: np.ndarray) -> np.ndarray:
        return np.asarray(self.indptr[snapshots + 1] - self.indptr[snapshots])

    def edges(self, snapshots: np.ndarray) -> np.ndarray:
        return spans(self.indptr[snapshots], self.degrees(snapshots))

    def with_courses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the edges that have a course, with the snapshot and the item's token of each."""
        edges = np.flatnonzero(self.course >= 0)
        snapshots = np.repeat(np.arange(len(self)), np.diff(np.searchsorted(edges, self.indptr)))
        return edges, snapshots, self.concepts.tokens[self.concept[edges], 1]

    def copies(self, snapshots: np.ndarray) -> Self:
        """Return a graph with one snapshot for each entry of `snapshots`."""
        edges = self.edges(snapshots)
        return replace(
            self,
            indptr=offsets(self.degrees(snapshots)),
            concept=self.concept[edges],
            value=self.value[edges],
            course=self.course[edges],
            stay=self.stay[snapshots],
            gap_days=self.gap_days[snapshots],
            emergency=self.emergency[snapshots],
            emergency_visits=self.emergency_visits[snapshots],
        )

    def without(self, edges: np.ndarray) -> Self:
        """Return the same snapshots, less some edges, which are given in rising order."""
        indptr = self.indptr - np.searchsorted(edges, self.indptr)
        concept, value, course = (np.delete(column, edges) for column in (self.concept, self.value, self.course))
        return replace(self, indptr=indptr, concept=concept, value=value, course=course)

    def matrix(self) -> sparse.csr_array:
        """Return the edges as a matrix [snapshots, concepts] of ones."""
        ones = np.ones(len(self.concept), np.float32)
        return sparse.csr_array((ones, self.concept, self.indptr), shape=(len(self), len(self.concepts)))


@dataclass(frozen=True)
class Examples:
    """Predictions to learn from or to make. This is all that a model ever sees."""

    graph: Graph
    sequences: np.ndarray
    """[rows, stays]: the snapshots of the earlier stays and then of the current one, padded on the right with -1."""
    patients: np.ndarray
    """[rows]: a number for each patient. A patient's rows are adjacent and in time order."""
    labels: sparse.csr_array
    """[rows, outputs]. It means nothing for a row whose label is unknown, and no such row is trained on."""
    weights: np.ndarray
    """[rows]: how often each row counts in the loss. Only a bootstrap sample has weights other than 1."""
    output_concepts: sparse.csr_array
    """[concepts, outputs]: 1 where the concept is the diagnosis that the output predicts."""
    returns: np.ndarray | None = None
    """[rows]: whether the patient has a later stay. Like the labels, it is a target and never an input.
    None for the tasks in which every labelled row has one."""
    survival: TimeToEvent | None = None
    """For a task with horizons: the follow-up, from which the labels come. The outputs are then hazards."""

    def __len__(self) -> int:
        return len(self.sequences)

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray((self.sequences >= 0).sum(axis=1))

    @property
    def current(self) -> np.ndarray:
        """[rows]: the snapshot of the stay that the prediction is made in."""
        return np.asarray(self.sequences[np.arange(len(self)), self.lengths - 1])

    def snapshot_patients(self) -> np.ndarray:
        """Return [snapshots]: each one's patient, or -1 if no row reads it."""
        patients, (row, step) = np.full(len(self.graph), -1), np.nonzero(self.sequences >= 0)
        patients[self.sequences[row, step]] = self.patients[row]
        return patients

    @property
    def loss_weights(self) -> np.ndarray:
        """How much each label counts in a loss: [rows, 1], or for hazards [rows, outputs], with 0 where unobserved."""
        return np.asarray(self.weights[:, None] * (self.survival.exposure() if self.survival else 1))

    @property
    def observed(self) -> np.ndarray:
        """[rows, outputs]: whether a label counts at all. A hazard's does not once follow-up has ended."""
        return np.broadcast_to(self.loss_weights > 0, self.labels.shape)

    def base_logits(self) -> np.ndarray:
        at_risk = self.survival.exposure().sum(axis=0) if self.survival else len(self)
        return count_logits(self.labels.sum(axis=0), at_risk, self.labels.shape[1])

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return some of the rows, over the same graph."""
        return replace(
            self,
            sequences=self.sequences[rows],
            patients=self.patients[rows],
            labels=self.labels[rows],
            weights=self.weights[rows],
            returns=None if self.returns is None else self.returns[rows],
            survival=self.survival and self.survival.take(rows),
        )

    def compact(self) -> Self:
        """Return the same rows over a graph of only their own snapshots."""
        present = self.sequences >= 0
        snapshots, renumbered = np.unique(self.sequences[present], return_inverse=True)
        sequences = self.sequences.copy()
        sequences[present] = renumbered
        return replace(self, graph=self.graph.copies(snapshots), sequences=sequences)
