import shutil
from pathlib import Path

import pytest


def unpacked(once, number):
    """The folder that a format's `freeze.py` made: studies, the records that they read, and what `predict` gave."""
    archive = Path(__file__).with_name(str(number)) / "studies.tar.xz"
    return once(f"format-{number}", lambda path: shutil.unpack_archive(archive, path, filter="data"))


@pytest.fixture(scope="session")
def format1(once):
    return unpacked(once, 1)


@pytest.fixture(scope="session")
def format2(once):
    return unpacked(once, 2)


@pytest.fixture(scope="session")
def format3(once):
    return unpacked(once, 3)
