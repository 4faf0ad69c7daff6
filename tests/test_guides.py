"""The guides' commands, run with tiny models. `python -m benchmarks.guides` refreshes their output."""

import sys
from types import ModuleType

import pytest

from benchmarks.guides import GUIDES, misquoted, with_real_output
from engine.errors import DataError


@pytest.fixture(autouse=True)
def no_main_script(monkeypatch):
    """An earlier `AppTest` leaves a page as `__main__`, which a spawned process would run first."""
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_and_shows_what_comes_out(page):
    guide = page.read_text("utf-8")
    rerun = with_real_output(guide, quick=True)
    assert "\n\n```\n" not in rerun, "An output is empty."
    # What a model prints depends on its size and on the processor, so only the part before any training must match.
    assert rerun.partition("heartgraph train artifacts")[0] == guide.partition("heartgraph train artifacts")[0]
    assert misquoted(guide) == []


def test_output_is_rewritten_and_prose_that_quotes_the_old_one_is_found():
    guide = (
        '```python\nprint("a 1.5\\nb 2.5  \\nc 3.5")\n```\n\n```text from="b" until="c"\n{}\n```\n\n**2.5**, **2.4**'
    )
    assert with_real_output(guide.format("b 2.4")) == guide.format("b 2.5")
    assert misquoted(guide.format("b 2.5")) == ["2.4"]


def test_a_command_may_fail_only_where_the_guide_shows_its_error():
    with pytest.raises(DataError, match="nowhere"):
        with_real_output("```sh\nheartgraph inspect nowhere\n```\n\n```text\n```")
