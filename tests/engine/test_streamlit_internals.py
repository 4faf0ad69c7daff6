"""What HeartGraph assumes of Streamlit's insides. test_serving.py tries the same on a real server."""

import re
import subprocess
import sys

import pytest

from tests.launching import ROOT


def printed(program, folder):
    """The output of a fresh process that starts in `folder`, which is also its home."""
    variables = {"HOME": str(folder), "PYTHONPATH": str(ROOT)}
    program = f"from engine.streamlit_internals import *\n{program}"
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=variables, text=True).strip()


def test_the_look_ups_that_are_replaced_are_all_that_streamlit_has_and_no_address_means_every_interface(tmp_path):
    program = """
print(*sorted(name for name in vars(net_util) if name.endswith("_ip") and name[0] != "_"), bound_address())
before = net_util.get_external_ip, net_util.get_internal_ip
stop_leaks()
print(net_util.get_external_ip in before, net_util.get_internal_ip in before)
"""
    assert printed(program, tmp_path).splitlines() == ["get_external_ip get_internal_ip None", "False False"]


@pytest.mark.parametrize(("content", "read"), [(None, "{}"), ("[auth hunter2", "None"), ("a = 1", "{'a': 1}")])
def test_an_unreadable_secrets_file_is_told_from_an_absent_one(tmp_path, content, read):
    if content:
        (tmp_path / ".streamlit").mkdir()
        (tmp_path / ".streamlit" / "secrets.toml").write_text(content)
    assert printed("print(read_secrets())", tmp_path) == read


def test_no_other_module_reaches_into_streamlit():
    inside = re.compile(r"""from streamlit\b(?!\.components\.v2\.types)|import streamlit\.|st\.__|["']streamlit\.""")
    sources = [file for package in ("engine", "dashboard") for file in (ROOT / package).rglob("*.py")]
    assert [file.name for file in sources if inside.search(file.read_text("utf-8"))] == ["streamlit_internals.py"]
