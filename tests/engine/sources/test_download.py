import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from engine.errors import DataError, SettingsError
from engine.hashing import sha256
from engine.sources.download import DEMOS, download

FILES = ["LICENSE.txt", *DEMOS["mimic4-demo"][1]]


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(folder):
        servers.append(HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}/"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "site"
    (site / "hosp").mkdir(parents=True)
    for name in FILES:
        (site / name).write_text(name)
    (site / "SHA256SUMS.txt").write_text("".join(f"{sha256(site / name)} {name}\n" for name in FILES))
    return site


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_real_demo_arrives_with_its_licence_and_passes_the_publishers_checksums(serve, real_data, tmp_path):
    download("mimic4-demo", tmp_path, serve(real_data / "mimic4-demo"))
    assert contents(tmp_path) == {name: (real_data / "mimic4-demo" / name).read_bytes() for name in FILES}


def test_the_mimic3_files_are_those_the_publisher_lists(real_data):
    listed = (real_data / "mimic3-demo/OFFICIAL-SHA256SUMS.txt").read_text().split()[1::2]
    assert set(DEMOS["mimic3-demo"][1]) == set(listed)


def test_a_damaged_file_is_discarded_and_a_second_run_fetches_only_what_is_missing(serve, site, tmp_path):
    url, out = serve(site), tmp_path / "out"
    (site / FILES[2]).write_text("damaged")
    with pytest.raises(DataError, match="does not match its checksum"):
        download("mimic4-demo", out, url)
    assert set(contents(out)) == set(FILES[:2])

    (site / FILES[2]).write_text(FILES[2])
    (site / FILES[1]).unlink()
    download("mimic4-demo", out, url)
    assert contents(out) == {name: name.encode() for name in FILES}


def test_another_file_of_the_same_name_is_never_overwritten(serve, site, tmp_path):
    out = tmp_path / "out"
    (out / "hosp").mkdir(parents=True)
    (out / FILES[3]).write_text("mine")
    with pytest.raises(DataError, match="exists and is not the demo's file"):
        download("mimic4-demo", out, serve(site))
    assert contents(out) == {FILES[3]: b"mine"}


def test_a_wrong_name_or_address_is_explained(serve, site, tmp_path):
    url = serve(site)
    with pytest.raises(SettingsError, match="mimic3-demo or mimic4-demo"):
        download("mimic5-demo", tmp_path, url)
    with pytest.raises(DataError, match=r"does not list ADMISSIONS\.csv"):
        download("mimic3-demo", tmp_path, url)
    with pytest.raises(DataError, match="could not be downloaded"):
        download("mimic4-demo", tmp_path, url + "absent")
