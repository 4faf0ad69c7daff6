"""Simulates patients in batches and writes the folder, whole or not at all."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from engine.errors import SettingsError
from engine.hashing import sha256
from engine.scratch import scratch, sweep
from engine.simulator import course, events, filler, mimic, truth

Shape = Literal["clinic", "paper"]

MAX_PATIENTS = 1_000_000
BATCH = 5_000
TRUE_RISKS = "true_risks.parquet"
FIRST_PATIENT, FIRST_STAY = 10_000_001, 20_000_001


def simulate(out: Path, patients: int, seed: int = 0, shape: Shape = "clinic") -> None:
    """Write `hosp/*.csv.gz`, `true_risks.parquet` and `simulation.json` into `out`, a new or empty folder.

    The same arguments give the same bytes. The "paper" shape pads records with filler and serves only for timing.
    """
    if not 1 <= patients <= MAX_PATIENTS:
        raise SettingsError(f"Cannot simulate {patients:,} patients. Ask for between 1 and {MAX_PATIENTS:,}.")
    if seed < 0:
        raise SettingsError(f"The seed {seed} is negative. Give 0 or more.")
    if shape not in get_args(Shape):
        raise SettingsError(f"There is no shape '{shape}'. Choose {' or '.join(get_args(Shape))}.")
    try:
        sweep(out)
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise SettingsError(f"{out} exists and is not an empty folder. Give a new or empty folder.")
        out.mkdir(parents=True, exist_ok=True)
        with scratch(out) as unfinished:
            _write(unfinished, patients, seed, shape)
            # The records go last, so that they are never found without the note that they are synthetic.
            for name in ("simulation.json", TRUE_RISKS, "hosp"):
                (unfinished / name).rename(out / name)
    except OSError as error:
        raise SettingsError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from error


def _write(folder: Path, patients: int, seed: int, shape: Shape) -> None:
    (folder / "hosp").mkdir()
    risks = []
    for tables, batch_risks in _batches(patients, seed, shape):
        risks.append(batch_risks)
        for name, table in tables.items():
            _append(folder / "hosp" / f"{name}.csv.gz", table)
    pyarrow.parquet.write_table(pa.concat_tables(risks), folder / TRUE_RISKS)
    files = {f"hosp/{path.name}": sha256(path) for path in sorted((folder / "hosp").iterdir())}
    summary = {"patients": patients, "seed": seed, "shape": shape, "files": files, "causes": truth.causes()}
    (folder / "simulation.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def _batches(patients: int, seed: int, shape: Shape) -> Iterator[tuple[dict[str, pa.Table], pa.Table]]:
    rng = np.random.default_rng(seed)
    stay = FIRST_STAY
    for first in range(0, patients, BATCH):
        stays = course.follow(FIRST_PATIENT + np.arange(first, min(first + BATCH, patients)), shape == "paper", rng)
        # As in MIMIC, stay ids are not in time order.
        stays["stay"] = stay + rng.permutation(len(stays["patient"]))
        stay += len(stays["stay"])
        chart = events.chart(stays, rng)
        if shape == "paper":
            chart = filler.pad(chart, stays, rng)
        dictionaries = mimic.dictionaries(chart) if first == 0 else {}
        yield dictionaries | mimic.records(stays, chart, rng), truth.true_risks(stays)


def _append(path: Path, table: pa.Table) -> None:
    header = b"" if path.exists() else ",".join(table.column_names).encode() + b"\n"
    # Arrow quotes either all text or none, and only the dictionaries hold commas.
    quoting = "needed" if path.name.startswith("d_") else "none"
    with gzip.GzipFile(path, "ab", compresslevel=3, mtime=0) as file:
        file.write(header)
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting))


def read_true_risks(folder: Path) -> pd.DataFrame | None:
    """A simulated folder's true risks, unless they have been removed."""
    file = folder / TRUE_RISKS
    return pd.read_parquet(file) if file.exists() else None
