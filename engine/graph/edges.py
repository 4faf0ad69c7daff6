"""Cut stays at a time. This is the one place that decides what a prediction may see of a stay."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.graph.phkg import spans
from engine.schema import Records

_MOST_THREADS = 4
_BLOCK = 5_000
"""The stays spanned plus the snapshots cut from them. A label file may cut one stay many times."""


@dataclass(frozen=True)
class Edges:
    table: pd.DataFrame
    """The events behind the edges, snapshot after snapshot: `code_id`, `value`, `text`, `low`, `high`, `abnormal`."""
    degrees: np.ndarray
    """[snapshots]."""


def latest_known(
    events: pa.Table, stays: np.ndarray, cuts: np.ndarray, scope: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each snapshot (a stay and a cut-off), the latest event of each code known by then, inclusive.

    Returns the events' row numbers, and the snapshot of each. `scope` is [codes, 2]: whether a code's ordinary
    and abnormal events count.
    """
    stay, code, known = (events[column].to_numpy() for column in ("stay", "code_id", "known_time"))
    starts = np.searchsorted(stay, stays)
    lengths = np.searchsorted(stay, stays, side="right") - starts
    event, snapshot = spans(starts, lengths), np.repeat(np.arange(len(stays), dtype=np.int32), lengths)
    seen = known[event] <= cuts[snapshot]
    if not scope.all():
        seen &= scope[code, events["abnormal"].to_numpy().astype(int)][event]
    event, snapshot = event[seen], snapshot[seen]
    last = np.ones(len(event), bool)
    last[:-1] = (np.diff(code[event]) != 0) | (np.diff(snapshot) != 0)
    return event[last], snapshot[last]


def read_edges(records: Records, stays: np.ndarray, cuts: np.ndarray, scope: np.ndarray) -> Edges:
    """The edges of snapshots given in stay order, read a block at a time so that memory follows the edges."""
    is_lab = (records.codes["kind"] == "lab").to_numpy()

    def read(block: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        events = records.events(int(stays[block[0]]), int(stays[block[-1]]) + 1)
        event, snapshot = latest_known(events, stays[block], cuts[block], scope)
        table = events.select(["code_id", "value", "text", "low", "high", "abnormal"]).take(event)
        result = pc.utf8_lower(pc.if_else(is_lab[table["code_id"].to_numpy()], table["text"], None))
        return table.set_column(2, "text", pc.dictionary_encode(result)), np.bincount(snapshot, minlength=len(block))

    place = np.arange(len(stays))
    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
        blocks = np.split(place, np.flatnonzero(np.diff((stays + place) // _BLOCK)) + 1)
        tables, degrees = zip(*threads.map(read, blocks), strict=True)
    return Edges(pa.concat_tables(tables).to_pandas(), np.concatenate(degrees))
