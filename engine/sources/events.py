"""Writing the staged events of every kind into the one events file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from engine.errors import DataError
from engine.limits import MAX_EVENTS_PER_STAY
from engine.schema import EVENTS, Finding
from engine.sources.database import Database
from engine.sources.sorting import KEY, ahead, in_buckets, sort_order
from engine.sources.staging import Staged

_ROW_GROUP = 131_072
_BATCH = 500_000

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
        SELECT stay, 'context' AS system, code, '' AS unit, '' AS route, known_time, value::FLOAT AS value,
               NULL::VARCHAR AS text, NULL::FLOAT AS low, NULL::FLOAT AS high, false AS abnormal,
               known_time AS taken_time, 0::TINYINT AS bound
        FROM (
            SELECT stay, 'age' AS code, admit_time AS known_time, age AS value FROM stays WHERE age IS NOT NULL
            UNION ALL SELECT stay, 'sex:' || sex, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'admission_type:' || admission_type, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'admission_source:' || admission_source, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'destination:' || destination, discharge_time, NULL FROM stays
            UNION ALL SELECT stay, 'stay_days', discharge_time, epoch(discharge_time - admit_time) / 86400 FROM stays
        )
        WHERE code IS NOT NULL AND known_time IS NOT NULL;

        INSERT INTO spellings SELECT 'context', system, code, unit, route, count(*) FROM context GROUP BY ALL""")


def write_events(
    database: Database, staged: list[Staged], codes: pd.DataFrame, discharges: np.ndarray, file: Path
) -> Written:
    sources = {"context": "context"} | {part.feed.kind: part.rows for part in staged}
    sizes = _stay_sizes(database, list(sources.values()), len(discharges))
    ceiling = np.array([_ceiling(name, unit) for name, unit in zip(codes["name"], codes["unit"], strict=True)])
    floor = np.where(np.isnan(ceiling), np.nan, 0)
    # One mistyped year would otherwise move the end of follow-up, and give labels to windows that nobody has seen.
    closes, latest = discharges + np.timedelta64(30, "D"), np.datetime64(datetime.min, "us")
    duplicates, impossible = np.zeros((2, len(codes)), dtype=np.int64)
    compact = {"compression": "zstd", "compression_level": 1, "use_dictionary": ["text"], "write_statistics": KEY[:2]}

    def tidy(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray, np.ndarray]:
        """The rows to keep, sorted, and the codes of the duplicate and of the impossible ones."""
        order, repeated = sort_order(batch)
        code, value = (batch[name].to_numpy(zero_copy_only=False) for name in ("code_id", "value"))
        wrong = ((value > ceiling[code]) | (value < floor[code]))[order] & ~repeated
        return batch.take(order[~(repeated | wrong)]), code[order[repeated]], code[order[wrong]]

    buckets = in_buckets(_coded(database, sources), sizes, database.scratch)
    with pq.ParquetWriter(file, EVENTS, **compact) as out:
        for kept, repeated, wrong in ahead(tidy, buckets):
            out.write_batch(kept, _ROW_GROUP)
            duplicates += np.bincount(repeated, minlength=len(codes))
            impossible += np.bincount(wrong, minlength=len(codes))
            known = kept["known_time"].to_numpy()
            latest = known[~(known > closes[kept["stay"].to_numpy()])].max(initial=latest)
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


def _stay_sizes(database: Database, sources: list[str], stays: int) -> np.ndarray:
    rows = " UNION ALL ".join(f"SELECT stay FROM {rows}" for rows in sources)
    counts = database.connection.sql(f"SELECT stay, count(*) AS events FROM ({rows}) GROUP BY stay").fetchnumpy()
    sizes = np.bincount(counts["stay"], counts["events"], stays).astype(np.int64)
    if sizes.max() > MAX_EVENTS_PER_STAY:
        raise DataError(
            f"A stay has more than the limit of {MAX_EVENTS_PER_STAY:,} events. "
            "Look for a placeholder stay id, or leave out readings from bedside monitors."
        )
    return sizes


def _coded(database: Database, sources: dict[str, str]) -> Iterator[pa.RecordBatch]:
    for kind, rows in sources.items():
        query = f"""SELECT {", ".join(EVENTS.names)}
                    FROM {rows} JOIN (FROM code_ids WHERE kind = '{kind}') USING (system, code, unit, route)"""
        for batch in database.connection.sql(query).to_arrow_reader(_BATCH):
            yield batch.cast(EVENTS)
