from functools import cache

import pytest

from tests.engine.sources.hospital import LAYOUTS, TIDY, read, save


@pytest.fixture(scope="session")
def tidy(tmp_path_factory):
    """The tidy hospital as read from a layout."""
    return cache(lambda layout="clinic": read(save(LAYOUTS[layout](TIDY), tmp_path_factory.mktemp(layout))))


@pytest.fixture(scope="session")
def real(real_data, tmp_path_factory):
    """One of the open data sets, read once."""
    return cache(lambda name: read(real_data / name, tmp_path_factory.mktemp(name)))
