"""Simulate patients in batches and write the folder, whole or not at all."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from engine.errors import SettingsError
from engine.hashing import sha256
from engine.scratch import scratch, sweep
from engine.simulator.calendar import HospitalCalendar
from engine.simulator.charts import draw_chart, pad
from engine.simulator.clinic_export import ClinicExport, code_names, roster
from engine.simulator.home import draw_episodes, home_records
from engine.simulator.hospital import admit, visits, vitals
from engine.simulator.mimic_tables import mimic_dictionaries, mimic_records
from engine.simulator.trajectories import BATCH, FIRST_ADMISSIONS, first_stays, follow
from engine.simulator.truth import causes, true_risks, true_risks_at_home

Shape = Literal["clinic", "hospital", "paper"]
Batches = Iterator[tuple[dict[str, pa.Table], dict[str, pa.Table]]]  # tables, and their true risks by file

MAX_PATIENTS = 1_000_000
TRUE_RISKS, TRUE_RISKS_AT_HOME = "true_risks.parquet", "true_risks_at_home.parquet"
FIRST_PATIENT, FIRST_STAY = 10_000_001, 20_000_001


def simulate(out: Path, patients: int, seed: int = 0, shape: Shape = "clinic", **dates: Any) -> None:
    """Write the records, `true_risks.parquet` and `simulation.json` into `out`, a new or empty folder.

    The same arguments give the same bytes. The "paper" shape pads records with filler and serves only for timing.
    The "hospital" shape takes `today`, `as_of`, `years`, `drift` and `drift_from`, as `HospitalCalendar.of` does.
    """
    if not 1 <= patients <= MAX_PATIENTS:
        raise SettingsError(f"Cannot simulate {patients:,} patients. Ask for between 1 and {MAX_PATIENTS:,}.")
    if seed < 0:
        raise SettingsError(f"The seed {seed} is negative. Give 0 or more.")
    if shape not in get_args(Shape):
        raise SettingsError(f"There is no shape '{shape}'. Choose {' or '.join(get_args(Shape))}.")
    if dates and shape != "hospital":
        raise SettingsError(f"--{next(iter(dates)).replace('_', '-')} needs real dates. Add --shape hospital.")
    calendar = HospitalCalendar.of(**dates) if shape == "hospital" else None
    records = "export" if calendar else "hosp"
    try:
        sweep(out)
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise SettingsError(f"{out} exists and is not an empty folder. Give a new or empty folder.")
        out.mkdir(parents=True, exist_ok=True)
        with scratch(out) as unfinished:
            _write(unfinished / records, patients, seed, shape, calendar)
            # The records go last, so that they are never found without the note that they are synthetic.
            for name in ("simulation.json", TRUE_RISKS, *([TRUE_RISKS_AT_HOME] if calendar else []), records):
                (unfinished / name).rename(out / name)
    except OSError as error:
        raise SettingsError(f"Cannot write to {out}: {error.strerror}. Choose another folder.") from error


def _write(records: Path, patients: int, seed: int, shape: Shape, calendar: HospitalCalendar | None) -> None:
    records.mkdir()
    rng, risks = np.random.default_rng(seed), defaultdict[str, list[pa.Table]](list)
    for tables, batch_risks in _hospital(patients, calendar, rng) if calendar else _mimic(patients, shape, rng):
        for name, table in batch_risks.items():
            risks[name].append(table)
        for name, table in tables.items():
            # Arrow quotes either all text or none, and only these tables hold commas.
            _append(records / f"{name}.csv.gz", table, name.startswith("d_") or name.endswith(("_names", "labs")))
    for name, batches in risks.items():
        pyarrow.parquet.write_table(pa.concat_tables(batches), records.parent / name)
    files = {f"{records.name}/{path.name}": sha256(path) for path in sorted(records.iterdir())}
    summary = {"patients": patients, "seed": seed, "shape": shape, **(calendar.summary() if calendar else {})}
    summary |= {"files": files, "causes": causes()}
    (records.parent / "simulation.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def _mimic(patients: int, shape: Shape, rng: np.random.Generator) -> Batches:
    """Yield MIMIC-IV's tables in batches."""
    stay = FIRST_STAY
    for first in range(0, patients, BATCH):
        numbers = FIRST_PATIENT + np.arange(first, min(first + BATCH, patients))
        start = rng.integers(FIRST_ADMISSIONS[0], FIRST_ADMISSIONS[1], len(numbers))
        stays = follow(first_stays(numbers, shape == "paper", start), rng)
        # As in MIMIC, stay ids are not in time order.
        stays["stay"] = stay + rng.permutation(len(stays["patient"]))
        stay += len(stays["stay"])
        chart = draw_chart(stays, rng)
        if shape == "paper":
            chart = pad(chart, stays, rng)
        dictionaries = mimic_dictionaries(chart) if first == 0 else {}
        yield dictionaries | mimic_records(stays, chart, rng), {TRUE_RISKS: true_risks(stays)}


def _hospital(patients: int, calendar: HospitalCalendar, rng: np.random.Generator) -> Batches:
    """Yield a hospital's export in batches. Nothing that is drawn depends on when the export is taken."""
    done, stay, admissions = 0, FIRST_STAY, list[pd.DataFrame]()
    (home_rng,) = rng.spawn(1)  # a stream of its own, so that the month at home changes nothing else
    while done < patients:
        stays = admit(FIRST_PATIENT + done, min(patients - done, BATCH), calendar, rng)
        if not len(stays["patient"]):
            continue
        stays["stay"] = stay + rng.permutation(len(stays["patient"]))
        chart, export = draw_chart(stays, rng), ClinicExport(stays, calendar.exported)
        signs, episodes = vitals(stays, rng), draw_episodes(stays, home_rng)
        tables = export.records(chart, signs, visits(stays, calendar, rng) + home_records(stays, episodes, home_rng))
        risks = {
            TRUE_RISKS: true_risks(stays, calendar.exported),
            TRUE_RISKS_AT_HOME: true_risks_at_home(stays, episodes, calendar.exported),
        }
        yield ({} if done else code_names(chart)) | tables, risks
        admissions.append(export.admissions())
        done, stay = int(stays["patient"][-1]) - FIRST_PATIENT + 1, stay + len(stays["stay"])
    yield {"roster": roster(pd.concat(admissions, ignore_index=True))}, {}


def _append(path: Path, table: pa.Table, quoted: bool) -> None:
    header = b"" if path.exists() else ",".join(table.column_names).encode() + b"\n"
    quoting = "needed" if quoted else "none"
    with gzip.GzipFile(path, "ab", compresslevel=3, mtime=0) as file:
        file.write(header)
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting))


def read_true_risks(folder: Path, at_home: bool = False) -> pd.DataFrame | None:
    """Return a simulated folder's true risks, by stay or else by morning `at_home`, if it has them."""
    file = folder / (TRUE_RISKS_AT_HOME if at_home else TRUE_RISKS)
    return pd.read_parquet(file) if file.exists() else None
