import json
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.browser import free_port
from engine import api, serving
from engine.cli import main
from engine.errors import SettingsError, StudyError
from tests.launching import ROOT, first_page, launched

SAFE = {
    "server.address": "127.0.0.1",
    "server.allowedHosts": ["localhost", "127.0.0.1", "::1"],
    "server.enableCORS": True,
    "server.enableAgentApi": False,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.disableDataExport": True,
}


def settled(folder, module, *arguments, **variables):
    """Streamlit's options at the moment that `python -m module` would start the server. Nothing listens."""
    script = f"""
import json, runpy
from streamlit import config
from streamlit.web import bootstrap
bootstrap.run = lambda *_: print(json.dumps({{name: config.get_option(name) for name in {[*SAFE, "server.port"]}}}))
runpy.run_module({module!r}, run_name="__main__")
"""
    variables |= {"HOME": str(folder), "PYTHONPATH": str(ROOT)}
    return json.loads(subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=folder, env=variables))


def test_streamlit_run_is_safe_from_any_folder_whatever_that_folder_configures(tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "config.toml").write_text('server.address = "0.0.0.0"\nbrowser.gatherUsageStats = true')
    assert settled(tmp_path, "streamlit", "run", ROOT / "dashboard" / "Home.py") == SAFE | {"server.port": 8501}


def test_serve_takes_its_port_from_a_file_and_is_safe_whatever_the_environment_says(tmp_path):
    (tmp_path / "serve.toml").write_text(f"port = {(port := free_port())}")
    stray = {"STREAMLIT_SERVER_ADDRESS": "0.0.0.0", "STREAMLIT_CLIENT_SHOW_ERROR_DETAILS": "full"}
    assert settled(tmp_path, "engine", "serve", "--config", "serve.toml", **stray) == SAFE | {"server.port": port}


def test_only_allowed_hosts_and_origins_get_a_page_and_nothing_is_looked_up(tmp_path):
    with launched(tmp_path, port=(port := free_port()), STREAMLIT_SERVER_ALLOWED_HOSTS="ward.invalid"):
        for foreign in {"origin": "http://other.invalid"}, {"host": "other.invalid"}:
            with pytest.raises(InvalidStatus, match="403"):
                first_page(port, **foreign)
        assert "Synthetic data." in first_page(port, host="ward.invalid")


def test_a_patients_id_is_not_printed_even_after_the_configuration_changes(tmp_path, capfd):
    (tmp_path / ".streamlit").mkdir()
    with launched(tmp_path, port=(port := free_port())):
        first_page(port)
        (tmp_path / ".streamlit" / "config.toml").write_text("global.maxCachedMessageAge = 77")
        assert any("max_cached_message_age: 77" in first_page(port) for _ in range(200))
        browser = HTTPConnection("127.0.0.1", port)
        browser.request("GET", "/patient?patient=secret-id")
        assert browser.getresponse().status == 200
    assert "secret-id" not in "".join(capfd.readouterr())


@pytest.mark.parametrize(("address", "host"), [("ward.invalid", "ward.invalid"), ("0.0.0.0", "*"), ("::", "*")])
def test_another_address_can_be_reached_by_its_name(address, host):
    chosen = serving.options(address, None)
    assert (chosen["server.address"], chosen["server.allowedHosts"][-1]) == (address, host)


def test_local_studies_are_opened_in_preference_to_the_demo(tmp_path, monkeypatch, demo_study):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "artifacts" / "ward").mkdir(parents=True)
    assert serving.studies_to_open(None) == demo_study.folder
    (tmp_path / "artifacts" / "ward" / "manifest.json").touch()
    assert serving.studies_to_open(None) == tmp_path / "artifacts"


def test_a_missing_or_damaged_study_gets_a_sentence(tmp_path):
    with pytest.raises(StudyError, match="no finished study"):
        api.serve(tmp_path / "absent")
    (tmp_path / "manifest.json").write_text("{")
    with pytest.raises(StudyError, match="damaged"):
        api.serve(tmp_path)


def test_a_busy_port_gets_a_sentence(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(sys, "argv", ["heartgraph", "serve", "--port", str(busy.getsockname()[1])])
        with pytest.raises(SystemExit, match=r"in use.*--port"):
            main()


def test_an_impossible_port_gets_a_sentence():
    with pytest.raises(SettingsError, match="1 to 65535"):
        api.serve(port=70_000)
