import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real, openly licensed data sets, which is not part of the repository."""
    folder = Path(os.environ.get("HEARTGRAPH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("HEARTGRAPH_REQUIRE_DATA") else pytest.skip
        stop(f"{folder} is absent; point HEARTGRAPH_TEST_DATA at the test data")
    return folder
