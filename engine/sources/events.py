"""Sorting the staged events of every kind into the one events file."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engine.errors import DataError
from engine.limits import MAX_EVENTS_PER_VISIT
from engine.schema import EVENTS, Finding
from engine.sources.database import Database
from engine.sources.staging import Staged

_ROW_GROUP = 131_072
_KEY = ["visit", "code_id", "known_time"]

_CEILINGS = {
    ("potassium", "mEq/L"): 30,
    ("potassium", "mmol/L"): 30,
    ("sodium", "mEq/L"): 300,
    ("sodium", "mmol/L"): 300,
    ("chloride", "mEq/L"): 300,
    ("chloride", "mmol/L"): 300,
    ("bicarbonate", "mEq/L"): 150,
    ("bicarbonate", "mmol/L"): 150,
    ("creatinine", "mg/dL"): 150,
    ("urea nitrogen", "mg/dL"): 500,
    ("glucose", "mg/dL"): 10_000,
    ("albumin", "g/dL"): 15,
    ("hemoglobin", "g/dL"): 50,
    ("haemoglobin", "g/dL"): 50,
    ("hematocrit", "%"): 100,
    ("haematocrit", "%"): 100,
}
"""Blood results that no living patient passes. They are fixed, so that other rows cannot decide what is impossible."""


@dataclass(frozen=True)
class Written:
    findings: list[Finding]
    latest_time: datetime


def stage_context(database: Database) -> None:
    """A stay's own facts, as events."""
    database.run("""
        CREATE TABLE context AS
        SELECT visit, 'context' AS system, code, '' AS unit, '' AS route, known_time, value::FLOAT AS value,
               NULL::VARCHAR AS text, NULL::FLOAT AS low, NULL::FLOAT AS high, false AS abnormal
        FROM (
            SELECT visit, 'age' AS code, admit_time AS known_time, age AS value FROM visits WHERE age IS NOT NULL
            UNION ALL SELECT visit, 'sex:' || sex, admit_time, NULL FROM visits
            UNION ALL SELECT visit, 'admission_type:' || admission_type, admit_time, NULL FROM visits
            UNION ALL SELECT visit, 'admission_source:' || admission_source, admit_time, NULL FROM visits
            UNION ALL SELECT visit, 'destination:' || destination, discharge_time, NULL FROM visits
            UNION ALL SELECT visit, 'stay_days', discharge_time, epoch(discharge_time - admit_time) / 86400 FROM visits
        )
        WHERE code IS NOT NULL AND known_time IS NOT NULL;

        INSERT INTO spellings SELECT 'context', system, code, unit, route, count(*) FROM context GROUP BY ALL""")


def write_events(
    database: Database, staged: list[Staged], codes: pd.DataFrame, discharges: np.ndarray, file: Path
) -> Written:
    sources = {"context": "context"} | {part.feed.kind: part.rows for part in staged}
    _check_sizes(database, list(sources.values()))
    ceiling = np.array([_ceiling(name, unit) for name, unit in zip(codes["name"], codes["unit"], strict=True)])
    floor = np.where(np.isnan(ceiling), np.nan, 0)
    duplicates, impossible = np.zeros((2, len(codes)), dtype=np.int64)
    # One mistyped year would otherwise move the end of follow-up, and give labels to windows that nobody has seen.
    closes, latest = discharges + np.timedelta64(30, "D"), np.datetime64(datetime.min, "us")
    with (
        pq.ParquetWriter(
            file, EVENTS, compression="zstd", compression_level=1, use_dictionary=["text"], write_statistics=_KEY[:2]
        ) as out,
        ThreadPoolExecutor(1) as writer,  # one batch is written while the next is prepared
    ):
        writing = writer.submit(lambda: None)
        for batch in _whole_visits(_sorted(database, sources)):
            order, repeated = _settle_ties(batch)
            code, value = batch["code_id"].to_numpy(), batch["value"].to_numpy(zero_copy_only=False)[order]
            wrong = ~repeated & ((value > ceiling[code]) | (value < floor[code]))
            duplicates += np.bincount(code[repeated], minlength=len(codes))
            impossible += np.bincount(code[wrong], minlength=len(codes))
            kept = batch.take(order[~(repeated | wrong)])
            writing.result()
            writing = writer.submit(out.write_batch, kept)
            known = kept["known_time"].to_numpy()
            latest = known[~(known > closes[kept["visit"].to_numpy()])].max(initial=latest)
        writing.result()
    findings = []
    for part in staged:
        table, own = part.feed.table.name, (codes["kind"] == part.feed.kind).to_numpy()
        findings.append(Finding(table, "Duplicate event", "One copy is kept.", int(duplicates[own].sum()), True))
        if part.feed.kind == "lab":
            issue = "Impossible result, such as a negative sodium"
            findings.append(Finding(table, issue, "Set aside.", int(impossible.sum()), True))
    return Written(findings, latest.item())


def _ceiling(name: str, unit: str) -> float:
    test = re.sub(r" \[.*\] (in|of) (serum or plasma|blood)$", "", name.lower())  # as LOINC names it
    return _CEILINGS.get((test, unit), np.nan)


def _check_sizes(database: Database, sources: list[str]) -> None:
    visits = " UNION ALL ".join(f"SELECT visit FROM {rows}" for rows in sources)
    if database.count(f"(SELECT 1 FROM ({visits}) GROUP BY visit HAVING count(*) > {MAX_EVENTS_PER_VISIT})"):
        raise DataError(
            f"A stay has more than the limit of {MAX_EVENTS_PER_VISIT:,} events. "
            "Look for a placeholder stay id, or leave out readings from bedside monitors."
        )


def _sorted(database: Database, sources: dict[str, str]) -> Iterator[pa.RecordBatch]:
    parts = " UNION ALL ".join(
        f"""SELECT {", ".join(EVENTS.names)}
            FROM {rows} JOIN (FROM code_ids WHERE kind = '{kind}') USING (system, code, unit, route)"""
        for kind, rows in sources.items()
    )
    for batch in database.connection.sql(f"FROM ({parts}) ORDER BY {', '.join(_KEY)}").to_arrow_reader(_ROW_GROUP):
        yield batch.cast(EVENTS)


def _whole_visits(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, cut only between visits."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        visit = batch["visit"].to_numpy()
        if cut := int(np.searchsorted(visit, visit[-1])):
            yield pa.concat_batches([*waiting, batch[:cut]])
            waiting = []
        waiting.append(batch[cut:])
    if waiting:
        yield pa.concat_batches(waiting)


def _settle_ties(batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts rows by every column, and which rows, in that order, equal the one before.

    Few rows tie on the key, and DuckDB sorts by the key alone in half the time it takes for every column.
    """
    follows = _equal_to_previous(batch.select(_KEY))
    tied = np.flatnonzero(follows | np.roll(follows, -1))
    order, repeated = np.arange(len(batch)), np.zeros(len(batch), dtype=bool)
    if len(tied):
        order[tied] = tied[pc.sort_indices(batch.take(tied), [(name, "ascending") for name in EVENTS.names])]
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
