"""Sorting the staged events of every kind into the one events file."""

from collections.abc import Iterator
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


def write_events(database: Database, staged: list[Staged], codes: pd.DataFrame, file: Path) -> Written:
    sources = {"context": "context"} | {part.feed.kind: part.rows for part in staged}
    _check_sizes(database, list(sources.values()))
    ceiling = np.array(
        [_CEILINGS.get(key, np.nan) for key in zip(codes["name"].str.lower(), codes["unit"], strict=True)]
    )
    floor = np.where(np.isnan(ceiling), np.nan, 0)
    duplicates, impossible = np.zeros((2, len(codes)), dtype=np.int64)
    latest = datetime.min
    with pq.ParquetWriter(file, EVENTS, compression="lz4", write_statistics=["visit"]) as writer:
        for batch, repeated in _mark_repeats(_sorted(database, sources)):
            code, value = batch["code_id"].to_numpy(), batch["value"].to_numpy(zero_copy_only=False)
            wrong = ~repeated & ((value > ceiling[code]) | (value < floor[code]))
            duplicates += np.bincount(code[repeated], minlength=len(codes))
            impossible += np.bincount(code[wrong], minlength=len(codes))
            kept = batch.filter(pa.array(~(repeated | wrong)))
            if len(kept):
                writer.write_batch(kept)
                latest = max(latest, pc.max(kept["known_time"]).as_py())
    findings = []
    for part in staged:
        table, own = part.feed.table.name, (codes["kind"] == part.feed.kind).to_numpy()
        findings.append(Finding(table, "Duplicate event", "One copy is kept.", int(duplicates[own].sum()), True))
        if part.feed.kind == "lab":
            issue = "Impossible result, such as a negative sodium"
            findings.append(Finding(table, issue, "Set aside.", int(impossible.sum()), True))
    return Written(findings, latest)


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
    for batch in database.connection.sql(f"FROM ({parts}) ORDER BY ALL").to_arrow_reader(_ROW_GROUP):
        yield batch.cast(EVENTS)


def _mark_repeats(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Each batch, and which of its rows equal the row before. Sorted rows need no table of those already seen."""
    last = None
    for batch in batches:
        visit, code, time = (batch[name].to_numpy() for name in ("visit", "code_id", "known_time"))
        rows = 1 + np.flatnonzero((time[1:] == time[:-1]) & (code[1:] == code[:-1]) & (visit[1:] == visit[:-1]))
        for name in ("value", "text", "low", "high", "abnormal"):
            this, before = batch[name].take(rows), batch[name].take(rows - 1)
            equal = pc.coalesce(pc.equal(this, before), pc.and_(this.is_null(), before.is_null()))
            rows = rows[equal.to_numpy(zero_copy_only=False)]
        repeated = np.zeros(len(batch), dtype=bool)
        repeated[rows] = True
        repeated[0] = last is not None and batch[:1].equals(last)
        yield batch, repeated
        last = batch[-1:]
