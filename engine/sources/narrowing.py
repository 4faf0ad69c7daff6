"""The records of some patients only."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from engine.schema import Records
from engine.sources.events import ROW_GROUP


def narrowed(records: Records, kept: np.ndarray) -> Records:
    """`kept` marks whole patients' stays. The events file is written over, so the others' are gone from disk too."""
    stays, number = np.flatnonzero(kept), (np.cumsum(kept) - 1).astype(np.int32)
    events = records.scan(where=records.column("stay").isin(pa.array(stays, pa.int32()))).to_table()
    events = events.set_column(0, "stay", pa.array(number[events["stay"].to_numpy()]))
    pq.write_table(events, records.events_file, row_group_size=ROW_GROUP, compression="zstd", use_dictionary=["text"])
    impossible = records.impossible
    if impossible is not None:
        impossible = impossible[kept[impossible["stay"]]]
        impossible = impossible.assign(stay=number[impossible["stay"]])
    theirs, roster = records.stays.iloc[stays].reset_index(drop=True), records.roster
    if roster is not None:
        roster = roster[roster["subject_id"].isin(theirs["subject_id"])]
    return replace(records, stays=theirs, impossible=impossible, roster=roster)
