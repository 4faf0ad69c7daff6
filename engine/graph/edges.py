"""Cut stays at a time. This is the one place that decides what a prediction may see of a stay."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.graph.bins import past_bound
from engine.graph.courses import NO_COURSES, summarise
from engine.graph.parts import GrowingColumns, SpilledList
from engine.graph.phkg import Courses, spans
from engine.schema import Records, since_discharge
from engine.threads import ahead

_BLOCK = 500_000
"""About how many events are worked on at once. An event counts once for each snapshot of its stay."""


@dataclass(frozen=True)
class Scope:
    """Which events become edges, and how they are read."""

    counted: np.ndarray
    """[codes, 2]: whether a code's ordinary events, and its abnormal ones, become edges."""
    measured: np.ndarray
    """[codes]: whether its events are results."""
    courses: bool
    """Without courses, results are in the order that they became known, and one such as ">8" is only its text."""
    lasts: np.ndarray | None = None
    """[codes]: for how long an event counts once it was taken, if some do not count for ever."""
    home: "HomeScope | None" = None
    """Only for cuts that may come after their stay's discharge."""

    def at_home(self, codes: pd.DataFrame, discharged: np.ndarray) -> Self:
        """Return the scope for predictions at home, given when each stay of the records ended."""
        since = since_discharge(codes)
        return replace(self, home=HomeScope(discharged, since, (codes["kind"] == "outside").to_numpy() & ~since))


@dataclass(frozen=True)
class HomeScope:
    """How a stay is read from home. Its own courses stay as they were at discharge, however long ago that was."""

    discharged: np.ndarray
    """[stays]."""
    since_discharge: np.ndarray
    """[codes]."""
    between_stays: np.ndarray
    """[codes]: those that close at discharge. Later ones are filed here only if the patient never came back."""


@dataclass(frozen=True)
class Edges:
    table: pd.DataFrame
    """The latest event behind each edge, snapshot after snapshot: `code_id`, `value`, `text`, `low`, `high`,
    `abnormal` and `bound`; and `has_course`."""
    degrees: np.ndarray
    """[snapshots]."""
    courses: Iterable[tuple[Courses, np.ndarray]] = ()
    """The unscaled courses of the edges with `has_course`, in chunks, each with its courses' `code_id`s."""


def _times(events: pa.Table, scope: Scope) -> np.ndarray:
    return np.asarray(events["taken_time" if scope.courses else "known_time"].to_numpy())


def _extents(stay: np.ndarray, stays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each of `stays` starts in the sorted column `stay`, and its number of events."""
    starts, stops = (np.searchsorted(stay, stays.astype(stay.dtype) + step) for step in (0, 1))
    return starts, stops - starts


def known_by(events: pa.Table, stays: np.ndarray, cuts: np.ndarray, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
    """Return the row numbers of the events that were known by each snapshot's cut, inclusive, and the snapshot of each.

    They come code after code, in time order. `events` must be sorted as `EVENTS` are.
    """
    stay, code, known = (events[column].to_numpy() for column in ("stay", "code_id", "known_time"))
    starts, lengths = _extents(stay, stays)
    # Complex numbers sort by their real part and then by their imaginary one, and these are nearly in order already.
    key = np.empty(len(stay), complex)
    key.real, key.imag = stay * float(len(scope.counted)) + code, _times(events, scope).view(np.int64)
    event = np.argsort(key, kind="stable")[spans(starts, lengths)]
    snapshot, cut = np.repeat(np.arange(len(stays), dtype=np.int32), lengths), np.repeat(cuts, lengths)
    seen = known[event] <= cut
    if not scope.counted.all():
        seen &= scope.counted[code, events["abnormal"].to_numpy().astype(int)][event]
    if scope.lasts is not None:
        seen &= (events["taken_time"].to_numpy() + scope.lasts[code])[event] >= cut
    if scope.home:
        seen &= ~(scope.home.between_stays[code] & (known > scope.home.discharged[stay]))[event]
    return event[seen], snapshot[seen]


def _is_latest(code: np.ndarray, snapshot: np.ndarray) -> np.ndarray:
    latest = np.ones(len(code), bool)
    latest[:-1] = (np.diff(code) != 0) | (np.diff(snapshot) != 0)
    return latest


def latest_known(events: pa.Table, stays: np.ndarray, cuts: np.ndarray, scope: Scope) -> tuple[np.ndarray, np.ndarray]:
    """Return what `known_by` does, but only for the latest event of each code in each snapshot."""
    event, snapshot = known_by(events, stays, cuts, scope)
    latest = _is_latest(events["code_id"].to_numpy()[event], snapshot)
    return event[latest], snapshot[latest]


def edges_of(events: pa.Table, stays: np.ndarray, cuts: np.ndarray, scope: Scope) -> Edges:
    """Return the edges of some snapshots, with their courses. Edit the events, and everything a model reads follows."""
    event, snapshot = known_by(events, stays, cuts, scope)
    latest = _is_latest(events["code_id"].to_numpy()[event], snapshot)
    table = events.select(["code_id", "value", "text", "low", "high", "abnormal", "bound"]).take(event[latest])
    value = table["value"].to_numpy()
    text = pc.if_else(scope.measured[table["code_id"].to_numpy()], table["text"], None)
    has_course, courses = np.zeros(len(table), bool), NO_COURSES
    if scope.courses:
        text = pc.if_else(np.isnan(value), text, None)
        value = past_bound(value, table["bound"].to_numpy())
        values = events["value"].to_numpy()[event]
        numeric = np.flatnonzero(~np.isnan(values))
        edge = (np.cumsum(latest) - latest)[numeric]
        taken, ends = _times(events, scope)[event[numeric]], cuts[snapshot[numeric]]
        if scope.home:
            left = np.minimum(cuts, scope.home.discharged[stays])[snapshot[numeric]]
            runs_on = scope.home.since_discharge[events["code_id"].to_numpy()[event[numeric]]]
            ends = np.where(runs_on, ends, np.maximum(left, taken))
        hours = (ends - taken) / np.timedelta64(1, "h")
        has_course[edge], courses = True, summarise(edge, hours, values[numeric])
    else:
        value = np.where(text.is_valid().to_numpy(), np.nan, value)
    worded = pd.Series(pc.utf8_lower(text), dtype="str").astype("category")
    columns = table.drop_columns("text").to_pandas().assign(value=value, text=worded, has_course=has_course)
    item = table["code_id"].to_numpy()[has_course].astype(np.min_scalar_type(len(scope.measured)))  # to sort quickly
    return Edges(columns, np.bincount(snapshot[latest], minlength=len(stays)), [(courses, item)])


def blocks(load: np.ndarray) -> list[np.ndarray]:
    """Divide snapshots into runs of about `_BLOCK` events, given the rising count of events up to each."""
    return np.split(np.arange(len(load)), np.flatnonzero(np.diff(load // _BLOCK)) + 1)


def read_edges(
    records: Records, stays: np.ndarray, cuts: np.ndarray, scope: Scope, spill_file: IO[bytes] | None = None
) -> Edges:
    """Return the edges of snapshots given in stay order, read a block at a time so that memory follows the edges.

    Given a temporary file, the courses wait there: until they are scaled, they are larger than the whole graph.
    """
    events_of = records.reader()

    def read(block: np.ndarray) -> list[Edges]:
        events = events_of(int(stays[block[0]]), int(stays[block[-1]]) + 1).combine_chunks()
        starts, lengths = _extents(events["stay"].to_numpy(), stays[block])
        stops = starts + lengths
        return [
            edges_of(events[starts[part[0]] : stops[part[-1]]], stays[block[part]], cuts[block[part]], scope)
            for part in blocks(lengths.cumsum())
        ]

    events_a_stay = records.scan().count_rows() / len(records.stays)
    columns, texts = GrowingColumns(), []
    courses = SpilledList[tuple[Courses, np.ndarray]](spill_file) if spill_file else list[tuple[Courses, np.ndarray]]()
    for part in chain.from_iterable(ahead(read, blocks((stays - stays[0]) * events_a_stay))):
        texts.append(part.table.pop("text"))
        columns.append(degrees=part.degrees, **{name: part.table[name].to_numpy() for name in part.table.columns})
        courses.append(*part.courses)
    arrays = columns.arrays()
    degrees = arrays.pop("degrees")
    return Edges(pd.DataFrame(arrays | {"text": pd.api.types.union_categoricals(texts)}, copy=False), degrees, courses)
