"""Sort more events than fit in memory: partition them into ranges of stays on disk, then sort one range at a time.

Each row is written and read once, in whatever order the rows come. DuckDB's own sort needs memory for all of them.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.schema import EVENTS

KEY = ["stay", "code_id", "known_time"]
BUCKET_ROWS = 250_000


def in_buckets(batches: Iterable[pa.RecordBatch], sizes: np.ndarray, scratch: Path) -> Iterator[pa.RecordBatch]:
    """Yield the same rows as batches of whole stays, in stay order. `sizes` holds each stay's number of rows."""
    bucket_of, file = ((np.cumsum(sizes) - sizes) // BUCKET_ROWS).astype(np.int32), scratch / "buckets.arrow"
    pieces: list[int] = []
    with pa.ipc.new_file(file, EVENTS) as out:
        for batch in batches:
            bucket = bucket_of[batch["stay"].to_numpy()]
            counts = np.bincount(bucket)
            ordered = batch if (bucket[1:] >= bucket[:-1]).all() else batch.take(np.argsort(bucket, kind="stable"))
            for number in np.flatnonzero(counts):
                out.write_batch(ordered[: counts[number]])
                ordered = ordered[counts[number] :]
                pieces.append(int(number))
    with pa.OSFile(str(file)) as stored:
        reader, bucket_of_piece = pa.ipc.open_file(stored), np.array(pieces)
        for number in np.unique(bucket_of_piece):
            yield pa.concat_batches([reader.get_batch(piece) for piece in np.flatnonzero(bucket_of_piece == number)])


def sort_order(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts rows by every column, and which rows, in that order, equal the one before."""
    stay, code, time = (batch[name].to_numpy() for name in KEY)
    # One sort of packed integers is several times quicker than a sort by three columns.
    by_time = np.argsort(time.view(np.int64))
    pair = (stay - stay.min()).astype(np.int64) * (int(code.max()) + 1) + code
    pair, rank = np.divmod(np.sort(pair[by_time] * len(batch) + np.arange(len(batch))), len(batch))
    order = by_time[rank]

    follows = np.append(False, (np.diff(pair) == 0) & (np.diff(time.view(np.int64)[order]) == 0))
    tied, repeated = np.flatnonzero(follows | np.roll(follows, -1)), np.zeros(len(batch), dtype=bool)
    if len(tied):
        settled = pc.sort_indices(batch.take(order[tied]), [(name, "ascending") for name in EVENTS.names])
        order[tied] = order[tied][settled]
        repeated[tied] = _equal_to_previous(batch.take(order[tied]))
    return order, repeated


def _equal_to_previous(batch: pa.RecordBatch) -> np.ndarray:
    same = np.arange(len(batch)) > 0
    for column in batch.columns:
        row, before = column[1:], column[:-1]
        equal = pc.equal(row, before)
        if column.null_count:
            equal = pc.coalesce(equal, pc.and_(row.is_null(), before.is_null()))
        same[1:] &= equal.to_numpy(zero_copy_only=False)
    return same
