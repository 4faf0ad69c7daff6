"""Reading with our sort in buckets, against DuckDB's own external sort, under the same bound on memory.

    python -m benchmarks.sorting DATA

DATA should be of MIMIC-III's size. Both ways start from the same staged rows, and write the same sorted events without
duplicates. DuckDB's is spared the check for impossible results, which favours it a little.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb

from benchmarks.measuring import cost
from engine.pipeline.prepare import scratch_events
from engine.schema import EVENTS
from engine.sources import event_file, read_records, records
from engine.sources.database import Database
from engine.sources.staging import Staged
from engine.sources.values import literal

WAYS = {"buckets": "", "duckdb": "DISTINCT", "duckdb, keeping duplicates": ""}


def sort_once(data: Path, way: str) -> None:
    """Reads as far as the sort, prints how long that alone takes, and stops."""

    def write(database: Database, staged: list[Staged], *rest: Any) -> None:
        file, started = rest[-2], time.perf_counter()
        if way == "buckets":
            event_file.write_events(database, staged, *rest)
        else:
            sources = {"context": "context"} | {part.feed.kind: part.rows for part in staged}
            rows = " UNION ALL ".join(
                f"""SELECT {", ".join(EVENTS.names)}
                    FROM {rows} JOIN (FROM code_ids WHERE kind = '{kind}')
                    USING (system, code, unit, route, outside)"""
                for kind, rows in sources.items()
            )
            try:
                database.run(f"""
                    COPY (SELECT {WAYS[way]} * FROM ({rows}) ORDER BY ALL) TO {literal(str(file))}
                    (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 131072)""")
            except duckdb.OutOfMemoryException:
                print(f"{way}: out of memory after {time.perf_counter() - started:.1f} s")
                sys.exit()
        seconds = time.perf_counter() - started
        print(f"{way}: {database.count(literal(str(file))):,} events sorted in {seconds:.1f} s")
        sys.exit()

    with scratch_events() as events_file, patch.object(records, "write_events", write):
        read_records(data, events_file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--way", choices=WAYS, help="run this one alone")
    options = parser.parse_args()
    if options.way:
        sort_once(options.data, options.way)
        return
    for way in WAYS:
        whole = cost([sys.executable, "-m", "benchmarks.sorting", options.data, "--way", way], show=True)
        print(f"  the whole reading: {whole}", flush=True)


if __name__ == "__main__":
    main()
