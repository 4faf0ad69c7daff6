"""Reading FHIR files at one size and at ten times it, made by copying an export's patients under new ids.

    python -m benchmarks.fhir DATA [--copies 5]

`DATA` holds gzipped NDJSON or bundles whose ids are UUIDs, as MIMIC's and Synthea's are. The seconds are those of
reading alone. The memory is the whole process's.
"""

import argparse
import re
import tempfile
from pathlib import Path

from isal import igzip

from benchmarks.mapped import read

UUID_END = re.compile(rb"(?<=-[0-9a-f]{4}-[0-9a-f]{12})")


def copy(data: Path, copies: int, out: Path) -> int:
    """NDJSON grows longer, and bundles more numerous. Returns the bytes written, unpacked."""
    out.mkdir()
    written = 0
    for file in sorted(data.rglob("*json.gz")):
        parts = UUID_END.split(igzip.decompress(file.read_bytes()))
        for number in range(copies):
            with igzip.open(out / (file.name if ".ndjson" in file.name else f"{number}-{file.name}"), "ab") as packed:
                written += packed.write((b"-%d" % number).join(parts))
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--copies", type=int, default=5, help="at the smaller size")
    given, costs = parser.parse_args(), []
    for copies in given.copies, 10 * given.copies:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            size = copy(given.data, copies, folder / "data")
            costs.append(read(folder / "data", folder))
        seconds, gigabytes, events = costs[-1]
        print(f"{size / 1e6:9,.0f} MB of JSON {events:12,} events {seconds:6.1f} s {gigabytes:5.2f} GB")
    seconds, gigabytes, _ = (large / small for small, large in zip(*costs, strict=True))
    print(f"At ten times the size: {seconds:.1f}x the time and {gigabytes:.1f}x the memory")


if __name__ == "__main__":
    main()
