"""Writing the events file from the staged events of every kind, and narrowing it to some patients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from engine.errors import DataError
from engine.limits import MAX_EVENTS_PER_STAY
from engine.schema import EVENTS, MEASURED, Finding, Records
from engine.sources.database import Database
from engine.sources.layout import Extract, Visits
from engine.sources.sorting import KEY, in_buckets, sort_order
from engine.sources.staging import Staged
from engine.sources.visits import stage_visits
from engine.terminology import Terminology
from engine.threads import ahead

ROW_GROUP = 131_072
_BATCH = 500_000
_GRADED = "shared.system = 'measure' AND list_contains(graded_measures(), shared.code)"

_SUSPECT_SHARE = 0.2
"""With more impossible results than this share of a measurement's, its unit is in doubt."""


@dataclass(frozen=True)
class WrittenEvents:
    findings: list[Finding]
    impossible: pd.DataFrame
    """The results that were set aside, as `Records.impossible` holds them."""


def stage_context(database: Database, extract: Extract, visits: Visits) -> list[Finding]:
    """Stage each stay's age, sex and other facts, and the visits before it, as events. Return the visits' findings."""
    database.run(f"""
        CREATE TABLE context AS
        SELECT stay, 'context' AS system, code, '' AS unit, '' AS route, known_time, value::FLOAT AS value,
               NULL::VARCHAR AS text, NULL::FLOAT AS low, NULL::FLOAT AS high, false AS abnormal,
               known_time AS taken_time, 0::TINYINT AS bound, false AS outside
        FROM (
            SELECT stay, 'age' AS code, admit_time AS known_time, age AS value FROM stays WHERE age IS NOT NULL
            UNION ALL SELECT stay, 'sex:' || sex, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'admission_type:' || admission_type, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'admission_source:' || admission_source, admit_time, NULL FROM stays
            UNION ALL SELECT stay, 'destination:' || destination, discharge_time, NULL FROM stays
            UNION ALL SELECT stay, 'stay_days', discharge_time, epoch(discharge_time - admit_time) / 86400
                      FROM stays WHERE NOT discharge_missing AND {"stays" not in extract.lacks}
        )
        WHERE code IS NOT NULL AND known_time IS NOT NULL""")
    findings = stage_visits(database, [*extract.visits, visits])
    database.run(
        "INSERT INTO spellings SELECT 'context', system, code, unit, route, outside, count(*) FROM context GROUP BY ALL"
    )
    return findings


def write_events(
    database: Database, staged: list[Staged], codes: pd.DataFrame, stays: int, file: Path, terminology: Terminology
) -> WrittenEvents:
    """Write every staged event to `file`, in order, without duplicates or impossible results."""
    sources: dict[str, str] = {part.feed.kind: part.rows for part in staged}
    categories = sources.get("context")
    sources["context"] = f"(FROM context UNION ALL BY NAME FROM {categories})" if categories else "context"
    sizes = _stay_sizes(database, list(sources.values()), stays)
    by_code = database.connection.sql("""
        SELECT min(kind) AS fed_as, min(shared.least)::FLOAT AS floor, max(shared.most)::FLOAT AS ceiling
        FROM code_ids GROUP BY code_id ORDER BY code_id""").fetchnumpy()
    floor, ceiling, set_aside = by_code["floor"], by_code["ceiling"], []
    duplicates, written = np.zeros((2, len(codes)), dtype=np.int64)
    compact = {"compression": "zstd", "compression_level": 1, "use_dictionary": ["text"], "write_statistics": KEY[:2]}

    def tidy(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray, pa.RecordBatch]:
        """Return the rows to keep, sorted; the codes of the duplicate rows; and the impossible rows."""
        order, repeated = sort_order(batch)
        code, value = (batch[name].to_numpy(zero_copy_only=False) for name in ("code_id", "value"))
        wrong = ((value > ceiling[code]) | (value < floor[code]))[order] & ~repeated
        return batch.take(order[~(repeated | wrong)]), code[order[repeated]], batch.select(KEY).take(order[wrong])

    buckets = in_buckets(_coded_events(database, sources, terminology), sizes, database.scratch)
    with pq.ParquetWriter(file, EVENTS, **compact) as out:
        for kept, repeated, wrong in ahead(tidy, buckets):
            out.write_batch(kept, ROW_GROUP)
            duplicates += np.bincount(repeated, minlength=len(codes))
            written += np.bincount(kept["code_id"].to_numpy(), minlength=len(codes))
            set_aside.append(wrong)
    findings, impossible = [], pa.Table.from_batches(set_aside).to_pandas()
    counts = np.bincount(impossible["code_id"], minlength=len(codes))
    for part in staged:
        table, of_kind = part.feed.table.name, by_code["fed_as"] == part.feed.kind
        findings.append(Finding(table, "Duplicate event", "One copy is kept.", int(duplicates[of_kind].sum()), True))
        if part.feed.kind in MEASURED:
            findings += _impossible(table, codes["name"], np.where(of_kind, counts, 0), written)
    return WrittenEvents(findings, impossible)


def _impossible(table: str, names: pd.Series, impossible: np.ndarray, kept: np.ndarray) -> list[Finding]:
    """Return one finding for the impossible results, and one for each measurement whose unit is in doubt."""
    named = (impossible > 1) & (impossible > _SUSPECT_SHARE * (impossible + kept))
    return [
        Finding(
            table, "Impossible result, such as a negative sodium", "Set aside.", int(impossible[~named].sum()), True
        ),
        *(
            Finding(table, f"Impossible result for {name}", "Set aside. Check its unit.", int(rows), True)
            for name, rows in zip(names[named], impossible[named], strict=True)
        ),
    ]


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


def _coded_events(database: Database, sources: dict[str, str], terminology: Terminology) -> Iterator[pa.RecordBatch]:
    """Yield the staged events with their `code_id`, and results in that code's unit. codebook.py builds `code_ids`."""
    database.run("""
        CREATE MACRO converted(x, scale, shift, other_scale, other_shift, decimals, least, most) AS
            CASE WHEN other_scale IS NOT NULL AND x * scale + shift NOT BETWEEN least AND most
                 THEN round(x * other_scale + other_shift, decimals)::FLOAT
                 WHEN scale = 1 AND shift = 0 THEN x
                 ELSE round(x * scale + shift, decimals)::FLOAT END""")
    conversion = "scale, shift, other_scale, other_shift, decimals, least, most"
    for kind, rows in sources.items():
        converts = database.count(f"code_ids WHERE kind = '{kind}' AND (shared.scale <> 1 OR shared.other_scale <> 1)")
        changed = {name: f"converted({name}, {conversion})" for name in ("value", "low", "high") if converts}
        if database.count(f"code_ids WHERE kind = '{kind}' AND {_GRADED}"):  # a number that is no grade stays as text
            given, value = r"coalesce(text, regexp_replace(value::TEXT, '\.0$', ''))", changed.get("value", "value")
            changed["value"] = f"CASE WHEN graded IS NULL THEN {value} ELSE grade(graded, {given}) END"
            changed["text"] = f"CASE WHEN graded IS NULL OR grade(graded, {given}) = value THEN text ELSE {given} END"
        if terminology == "source" and kind in MEASURED:  # only a plain number is compared with its range
            changed["abnormal"] = "flagged OR (text IS NULL AND (value < low OR value > high)) IS TRUE"
        columns = (f"{changed.get(name, name)} AS {name}" for name in EVENTS.names)
        query = f"""
            WITH identities AS (
                SELECT * EXCLUDE (shared), shared.* EXCLUDE (kind, system, code, unit),
                       CASE WHEN {_GRADED} THEN shared.code END AS graded
                FROM code_ids
            ), conversions AS (
                SELECT system, code, unit, route, outside, code_id, graded, {conversion}
                FROM identities WHERE kind = '{kind}'
            )
            SELECT {", ".join(columns)} FROM {rows} JOIN conversions USING (system, code, unit, route, outside)"""
        for batch in database.connection.sql(query).to_arrow_reader(_BATCH):
            yield batch.cast(EVENTS)


def narrowed(records: Records, kept: np.ndarray) -> Records:
    """Return the records of the `kept` stays, which are whole patients'. The events file is written over, so the
    others' events are gone from disk too."""
    stays, number = np.flatnonzero(kept), (np.cumsum(kept) - 1).astype(np.int32)
    events = records.scan(where=records.column("stay").isin(pa.array(stays, pa.int32()))).to_table()
    events = events.set_column(0, "stay", pa.array(number[events["stay"].to_numpy()]))
    pq.write_table(events, records.events_file, row_group_size=ROW_GROUP, compression="zstd", use_dictionary=["text"])
    impossible = records.impossible
    if impossible is not None:
        impossible = impossible[kept[impossible["stay"]]]
        impossible = impossible.assign(stay=number[impossible["stay"]])
    kept_stays, roster = records.stays.iloc[stays].reset_index(drop=True), records.roster
    if roster is not None:
        roster = roster[roster["subject_id"].isin(kept_stays["subject_id"])]
    absences = records.absences
    if absences is not None:
        absences = absences[absences["subject_id"].isin(kept_stays["subject_id"])]
    return replace(records, stays=kept_stays, impossible=impossible, roster=roster, absences=absences)
