"""The files that docs/reference/deployment.md shows, each tried with the program that reads it."""

import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w
from playwright.sync_api import expect
from typer.testing import CliRunner

from benchmarks.browser import ROOT, free_port, listening
from engine import api
from engine.cli import app
from tests.dashboard.driving import Tab
from tests.dashboard.guarded import ALLOWED, logged, secrets
from tests.dashboard.provider import running
from tests.engine.mornings import DAYS
from tests.engine.sources.warehouses import Hospital, certificate, tables_in
from tests.launching import first_page, launched

GUIDE = (ROOT / "docs" / "reference" / "deployment.md").read_text("utf-8")
FILES = {Path(path).name: text for text, path in re.findall(r"(?s)```\w+\n((?:#|--) (\S+)\n.*?)```", GUIDE)}
HOST = "heartgraph.example.org"


def setting(unit, key):
    return shlex.split(re.search(f"(?m)^{key}=(.*)", FILES[f"heartgraph-{unit}.service"])[1])


def test_systemd_accepts_the_units(program, tmp_path):
    units = [name for name in FILES if name.endswith((".service", ".timer"))]
    for name in units:
        (tmp_path / name).write_text(FILES[name].replace("/opt/heartgraph/bin/heartgraph", sys.executable))
    verify = [program("systemd-analyze"), "verify", *(tmp_path / name for name in units)]
    verified = subprocess.run(verify, capture_output=True, text=True)
    assert (len(units), verified.returncode, verified.stderr) == (4, 0, "")  # an unknown key is only a warning
    assert setting("morning", "OnFailure")[0] in units


def test_the_notice_is_mailed(tmp_path):
    (tmp_path / "mail").write_text('#!/bin/sh\necho "$3"; cat')
    (tmp_path / "mail").chmod(0o700)
    sent = subprocess.check_output(setting("notice", "ExecStart"), env={"PATH": f"{tmp_path}:{os.defpath}"}, text=True)
    assert re.fullmatch("it@example.org\n.*journalctl -u heartgraph-morning\n", sent)


def test_the_role_is_enough_for_the_morning(postgres, mornings, tmp_path, monkeypatch):
    postgres.run("postgres", "CREATE DATABASE warehouse", "CREATE ROLE loader")
    tables = tables_in(mornings / f"{DAYS[0]:%F}" / "export")
    warehouse = Hospital(postgres, "warehouse").load(tables, types={".*time": "timestamp"})
    warehouse.run(FILES["role.sql"], "ALTER ROLE heartgraph PASSWORD '…'")
    warehouse.run(
        "ALTER TABLE cdm.labs RENAME TO old; GRANT ALL ON SCHEMA cdm TO loader; GRANT ALL ON cdm.old TO loader",
        "SET ROLE loader; CREATE TABLE cdm.labs AS TABLE cdm.old",
    )
    variables = dict(line.split("=", 1) for line in shlex.split(FILES["database.env"], comments=True))
    assert variables.pop("TMPDIR") in setting("morning", "ReadWritePaths")
    url = variables.pop("DATA").replace("db.example.org", f"127.0.0.1:{postgres.port}").partition("&ssl")[0]
    words = {"${DATA}": url, "now": f"{DAYS[0]:%F}", "study": str(mornings / "study")}
    _, *arguments = (words.get(word, word) for word in setting("morning", "ExecStart"))
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, [*arguments, "--jobs", "1"], env=variables, catch_exceptions=False).exit_code == 0
    assert api.open_study(setting("dashboard", "ExecStart")[2]).manifest.as_of.time == DAYS[0]


def test_sign_in_works_through_nginx(program, browser, ward, past_study, tmp_path):
    port, behind, log = free_port(), free_port(), tmp_path / "access.log"
    address, patient = f"https://127.0.0.1:{port}", past_study.stays["subject_id"].iloc[0]
    certificate(program("openssl"), tmp_path / "tls")
    site = FILES["heartgraph.conf"].replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8501", f":{behind}")
    site = re.sub("/etc/heartgraph|/var/log/nginx", str(tmp_path), site)
    folders = "".join(f"{kind}_temp_path {kind}; " for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {folders}\n{site} }}"
    (tmp_path / "nginx.conf").write_text(main)
    nginx = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]

    # Entra ID's tokens list the account's groups, which makes the cookies large.
    account = {"email": ALLOWED, "email_verified": True, "name": "Kim " * 600}
    variables = dict(pair.split("=") for pair in setting("dashboard", "Environment"))
    with running({"kim": account}, f"{address}/oauth2callback") as provider:
        shown, ours = tomllib.loads(FILES["secrets.toml"]), secrets(log, address, provider.url, provider.client)
        assert {name: set(keys) for name, keys in shown.items()} == {name: set(keys) for name, keys in ours.items()}
        (tmp_path / ".streamlit").mkdir()
        (tmp_path / ".streamlit" / "secrets.toml").write_text(tomli_w.dumps(ours))
        shutil.copytree(ward, tmp_path / "ward")
        with (
            launched(tmp_path, "ward", port=behind, XDG_STATE_HOME=str(tmp_path), **variables),
            listening(subprocess.Popen(nginx), port),
            browser.new_context(ignore_https_errors=True) as context,
        ):
            tls = ssl.create_default_context(cafile=tmp_path / "tls.crt")
            link = tls.wrap_socket(socket.create_connection(("127.0.0.1", port)), server_hostname="127.0.0.1")
            assert "Sign in" in first_page(port, HOST, link, origin=f"https://{HOST}:{port}")

            context.route("**/pico.min.css", lambda route: route.abort())  # the provider's pages link to the internet
            tab = Tab(context, address)
            tab.open("patient", "ward", patient=patient)
            assert patient not in tab.text
            for name in "Sign in", "kim":
                tab.page.get_by_role("button", name=name, exact=True).click()
            expect(tab.page.get_by_test_id("stMain")).to_contain_text(patient)
            assert urlsplit(tab.wait().url)[:3] == ("https", f"127.0.0.1:{port}", "/patient")
    assert (ALLOWED, "patient", patient) in logged(log)
