"""`inspect` straight from PostgreSQL, against `COPY` to files followed by `inspect`.

    python -m benchmarks.database DEMO [--copies 400] [--rounds 1]

DEMO is the MIMIC-III demo. It is loaded into a scratch server with the published column types, and its patients are
cloned there. 400 copies have about the rows of the full database, and need 8 GB of disk. Memory is the client's alone.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import HEARTGRAPH, Cost, cost
from benchmarks.postgres import Postgres, programs, running_postgres

TYPES = {
    ".*_id|itemid|seq_num": "integer",
    ".*time|.*date|dob|dod.*": "timestamp(0)",
    "valuenum": "double precision",
    ".*_flag|has_.*": "smallint",
}
IDS = ("subject_id", "hadm_id")


def load(server: Postgres, file: Path, copies: int) -> str:
    """Load one table of the demo, with its patients cloned, and return its name."""
    name, rows = file.name.partition(".")[0].lower(), gzip.decompress(file.read_bytes())
    columns = rows.partition(b"\n")[0].decode().replace('"', "").lower().strip().split(",")
    types = [next((kind for names, kind in TYPES.items() if re.fullmatch(names, each)), "varchar") for each in columns]
    cloned = ", ".join(f"{column} + copy * 1000000 AS {column}" if column in IDS else column for column in columns)
    last = copies - 1 if "subject_id" in columns else 0
    commands = (
        f"CREATE TEMP TABLE demo ({', '.join(map(' '.join, zip(columns, types, strict=True)))})",
        "COPY demo FROM STDIN (FORMAT csv, HEADER)",
        f"""CREATE TABLE {name} AS SELECT {cloned}  -- one copy after another, so that each patient's rows lie together
            FROM generate_series(0, {last}) AS copy, LATERAL (TABLE demo OFFSET 0 * copy) AS demo""",
        f"VACUUM (FREEZE, ANALYZE) {name}",
    )
    subprocess.run(server.psql("postgres", *commands), input=rows, check=True)
    return name


def cpu_seconds(server: Postgres) -> tuple[float, float]:
    """Return the CPU time so far of the commands that have ended, and of the server's connections that have."""
    time.sleep(1)
    ours, process = os.times(), psutil.Process(int((server.folder / "postmaster.pid").read_text().split()[0]))
    theirs = process.cpu_times()
    return ours.children_user + ours.children_system, theirs.children_user + theirs.children_system


def measured(server: Postgres, name: str, command: list[str]) -> Cost:
    before, spent, after = cpu_seconds(server), cost(command), cpu_seconds(server)
    print(f"{name:18}{spent}   CPU: {after[0] - before[0]:5.1f} s here, {after[1] - before[1]:5.1f} s in the server")
    return spent


def inspecting(data: str, out: Path) -> list[str]:
    return ["sh", "-c", 'exec "$@" > "$0"', str(out), *HEARTGRAPH, "inspect", data, "--json"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--copies", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=1)
    options, started = parser.parse_args(), time.perf_counter()
    if not (installed := programs()):
        raise SystemExit("PostgreSQL is not installed.")
    quick_loading = "wal_level=minimal", "max_wal_senders=0", "autovacuum=off"
    with running_postgres(installed, *quick_loading) as server, tempfile.TemporaryDirectory() as scratch:
        tables = [load(server, file, options.copies) for file in sorted(options.demo.glob("*.csv.gz"))]
        labs = int(server.run("postgres", "SELECT count(*) FROM labevents"))
        print(f"Loaded {labs:,} lab results in {time.perf_counter() - started:.0f} s.")
        export = server.psql("postgres", *(f"\\copy {name} TO '{scratch}/{name}.csv' CSV HEADER" for name in tables))
        of_files, of_database = Path(scratch, "files.json"), Path(scratch, "database.json")
        for _ in range(options.rounds):
            copied = measured(server, "COPY", export)
            files = measured(server, "inspect files", inspecting(scratch, of_files))
            direct = measured(server, "inspect database", inspecting(server.url("postgres"), of_database))
            print(f"The database takes {direct.seconds / (copied.seconds + files.seconds):.2f} times as long.")
        if json.loads(of_files.read_text()) != json.loads(of_database.read_text()):
            raise SystemExit("The counts differ.")
        print("The counts are the same.")


if __name__ == "__main__":
    main()
