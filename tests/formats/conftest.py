import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def format1(once):
    """The folder that `1/freeze.py` made: studies, the records that they read, and what `predict` gave."""
    archive = Path(__file__).with_name("1") / "studies.tar.xz"
    return once("format-1", lambda path: shutil.unpack_archive(archive, path, filter="data"))
