import subprocess
import sys

import pandas as pd
import pytest

from engine.errors import DataError
from engine.limits import MAX_EVENTS_PER_STAY, MAX_FIELD_BYTES, MAX_LINE_BYTES, MAX_STAYS_PER_PATIENT
from tests.engine.sources.hospital import TIDY, read, save, with_rows


def with_stays(count):
    days = pd.date_range("2000-01-01 10:00", periods=count)
    return with_rows(TIDY, stays="\n".join(f"7,{number},{day},{day},0,50,F,,," for number, day in enumerate(days)))


def with_name(length):
    return with_rows(TIDY, medications=f"1,12,2020-01-03,{'x' * length},PO")


def test_input_at_the_limits_is_read(tmp_path):
    got = read(
        save(with_stays(MAX_STAYS_PER_PATIENT) | {"medications": with_name(MAX_FIELD_BYTES)["medications"]}, tmp_path)
    )
    assert (got.stays["subject_id"] == "7").sum() == MAX_STAYS_PER_PATIENT
    assert "x" * MAX_FIELD_BYTES in got.of("12", "medication")["code"].tolist()


@pytest.mark.parametrize(
    ("build", "size", "message"),
    [
        (with_stays, MAX_STAYS_PER_PATIENT, "stays.csv has more than the limit of 2,000 stays"),
        (with_name, MAX_FIELD_BYTES, "drug of medications.csv, on line 5, .* limit of 2,000 bytes"),
        (with_name, MAX_LINE_BYTES, "medications.csv has a line longer than the limit"),
    ],
)
def test_input_past_a_limit_is_refused(build, size, message, tmp_path):
    with pytest.raises(DataError, match=message):
        read(save(build(size + 1), tmp_path))


CAPPED = """
import resource, sys
from pathlib import Path
from engine.errors import DataError
from engine.sources import read_records

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
try:
    read_records(Path(sys.argv[1]), Path(sys.argv[1]) / "events.out")
except DataError as error:
    print(error)
"""


def read_capped(folder, largest_file=2**31):
    """The message from a process limited to 2 GB and a minute of processor time, which must leave nothing behind."""
    before = set(folder.iterdir())
    command = [sys.executable, "-c", CAPPED, folder, str(largest_file)]
    message = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(folder.iterdir()) == before
    return message


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@linux_only
def test_too_many_events_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    with (save(TIDY, tmp_path) / "labs.csv").open("a") as file:
        file.write("1,12,2020-01-03 06:00:00,Pulse,80,\n" * MAX_EVENTS_PER_STAY)
    assert "limit of 1,000,000 events" in read_capped(tmp_path)


@linux_only
def test_an_endless_line_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    with (save(TIDY, tmp_path) / "labs.csv").open("r+") as file:
        file.truncate(2**32)  # 4 GB of zeros, as an unfinished copy leaves
    assert "line longer than the limit" in read_capped(tmp_path)


@linux_only
def test_a_disk_with_no_room_is_reported_as_such(tmp_path):
    assert "free disk space" in read_capped(save(TIDY, tmp_path), largest_file=100)


@linux_only
def test_a_cap_on_address_space_that_would_hang_is_refused(tmp_path):
    command = ["sh", "-c", 'ulimit -v 1500000; exec "$@"', "sh", sys.executable, "-m", "engine", "inspect", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1 and done.stderr.startswith("Error: Memory is capped at 1.5 GB")
