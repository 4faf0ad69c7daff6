"""Reading the same simulated files through a mapping and with the MIMIC reader, at one size and at ten times it.

    python -m benchmarks.mapped [--patients 20000]

The seconds are those of reading alone. The memory is the whole process's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import cost
from engine import api

READ = """
import sys, time
from pathlib import Path
from engine.sources import read_records
data, folder, *mapping = map(Path, sys.argv[1:])
started = time.perf_counter()
records = read_records(data, folder / "events.parquet", mapping=next(iter(mapping), None))
(folder / "result").write_text(f"{time.perf_counter() - started} {records.opened().count_rows()}")
"""
IDS = 'patient_id = "subject_id"\nstay_id = "hadm_id"'
CODES = 'code = "icd_code"\nsystem = "icd_version"'
MAPPING = f"""
[stays]
file = "admissions"
join = {{ file = "patients", on = "subject_id" }}
{IDS}
admit_time = "admittime"
discharge_time = "dischtime"
died = "hospital_expire_flag"
death_time = "deathtime"
age = "anchor_age"
sex = "gender"
admission_source = "admission_location"
destination = "discharge_location"
if_present = ["admission_type", "race", "insurance", "language"]

[diagnoses]
file = "diagnoses_icd"
stay_id = "hadm_id"
{CODES}

[procedures]
file = "procedures_icd"
{IDS}
{CODES}

[medications]
file = "prescriptions"
{IDS}
drug = "drug"
time = "starttime"
dose = {{ column = "dose_val_rx", optional = true }}
unit = {{ column = "dose_unit_rx", optional = true }}
if_present = "route"

[labs]
file = "labevents"
join = {{ file = "d_labitems", on = "itemid" }}
missing = "___"
{IDS}
test = "label"
value = "valuenum"
unit = "valueuom"
time = "charttime"
result_time = {{ column = "storetime", optional = true }}
low = "ref_range_lower"
high = "ref_range_upper"
flag = "flag"
"""


def read(data: Path, folder: Path, *mapping: Path) -> tuple[float, float, int]:
    """Seconds, gigabytes and events."""
    gigabytes = cost([sys.executable, "-c", READ, data, folder, *mapping]).gigabytes
    seconds, events = (folder / "result").read_text().split()
    return float(seconds), gigabytes, int(events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=20_000, help="at the smaller size")
    patients, mapped = parser.parse_args().patients, []
    for size in patients, 10 * patients:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            api.simulate(folder / "data", size)
            (folder / "mimic.toml").write_text(MAPPING)
            native = read(folder / "data", folder)
            mapped.append(read(folder / "data", folder, folder / "mimic.toml"))
        for reader, (seconds, gigabytes, events) in ("native", native), ("mapped", mapped[-1]):
            figures = f"{events:12,} events {seconds:6.1f} s {gigabytes:5.2f} GB {seconds / native[0]:5.2f}x native"
            print(f"{size:9,} patients, {reader} {figures}")
    seconds, gigabytes, _ = (large / small for small, large in zip(*mapped, strict=True))
    print(f"Mapped, at ten times the size: {seconds:.1f}x the time and {gigabytes:.1f}x the memory")


if __name__ == "__main__":
    main()
