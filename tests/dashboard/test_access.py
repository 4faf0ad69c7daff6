import json
import shutil
import time
from types import SimpleNamespace

import pytest
import streamlit as st
import tomli_w
from streamlit.runtime.secrets import Secrets
from streamlit.testing.v1 import AppTest
from streamlit.testing.v1.util import patch_config_options

from benchmarks.browser import free_port
from dashboard import access
from engine.study.reader import Study
from tests.dashboard import provider as mock
from tests.dashboard.driving import Tab, words
from tests.launching import first_page, launched

ALLOWED = "kim@example.org"
CONTENT = "Stays kept"
"""Words that the data-quality page shows only to somebody who was let in."""


def secrets(log, server="http://127.0.0.1", provider="http://127.0.0.1"):
    auth = {
        "redirect_uri": f"{server}/oauth2callback",
        "cookie_secret": "a secret of thirty-two characters",
        "client_id": mock.CLIENT,
        "client_secret": mock.SECRET,
        "server_metadata_url": f"{provider}/.well-known/openid-configuration",
    }
    return {"auth": auth, "access": {"allowed": [ALLOWED], "log": str(log)}}


def logged(log):
    lines = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return [(line["email"], line["what"], line["subject_id"]) for line in lines]


@pytest.fixture(scope="module")
def ward(tmp_path_factory, demo_study):
    """The demo, declared to be real."""
    folder = shutil.copytree(demo_study.folder, tmp_path_factory.mktemp("real") / "ward")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["provenance"]["synthetic"] = False
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
@pytest.mark.parametrize("host", ["localhost:8501", "127.0.0.1", "[::1]:8501"])
def test_a_direct_request_on_loopback_is_private(address, host):
    assert access.is_private(address, {"Host": host})


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "192.0.2.1", "ward.invalid", "127.0.0.1.invalid"])
def test_no_request_is_private_on_any_other_address(address):
    assert not access.is_private(address, {"Host": "localhost"})


def test_an_address_is_matched_whole_and_without_case_and_must_be_verified():
    def allowed(email, verified=True):
        return access.is_allowed({"email": email, "email_verified": verified}, [ALLOWED])

    assert allowed("Kim@Example.org")
    assert not any(map(allowed, [None, "", "akim@example.org", f"{ALLOWED}.uk", "\N{KELVIN SIGN}im@example.org"]))
    assert not any(allowed(ALLOWED, verified) for verified in (False, None, "false"))


def test_a_proxy_without_sign_in_is_refused_real_patients(ward, tmp_path):
    with launched(tmp_path, ward, port=(port := free_port()), STREAMLIT_SERVER_ALLOWED_HOSTS="ward.invalid"):
        assert "needs sign-in" not in first_page(port)
        assert "needs sign-in" in first_page(port, additional_headers={"x-forwarded-for": "192.0.2.1"})
        assert "needs sign-in" in first_page(port, host="ward.invalid")


class TestWithoutAServer:
    @pytest.fixture(autouse=True)
    def configure(self, tmp_path, monkeypatch):
        """Writes secrets.toml. The developer's own is never read."""
        file = tmp_path / "secrets.toml"
        monkeypatch.setattr(st, "secrets", Secrets())
        monkeypatch.setattr(Secrets, "_maybe_install_file_watchers", lambda _: None)
        with patch_config_options({"secrets.files": [str(file)], "server.address": "127.0.0.1"}):
            yield lambda content: file.write_text(content if isinstance(content, str) else tomli_w.dumps(content))

    @pytest.fixture
    def user(self, monkeypatch):
        claims = {"is_logged_in": True, "email": ALLOWED, "email_verified": True, "exp": time.time() + 3600}
        monkeypatch.setattr(st, "user", claims)
        return claims

    @pytest.fixture
    def record(self, ward):
        """A page that records a patient, as a fragment would, and then shows them."""

        def page(folder):
            import streamlit as st

            from dashboard import access
            from engine.study.reader import Study

            access.record(Study(folder), st.session_state.get("patient", "007"))
            st.text("shown")

        return AppTest.from_function(page, args=(ward,), default_timeout=60)

    def test_real_patients_are_shown_on_loopback(self, app, ward):
        assert CONTENT in words(app("data_quality", ward))

    @pytest.mark.parametrize("address", ["0.0.0.0", "192.0.2.1"])
    def test_elsewhere_only_synthetic_patients_are_shown(self, app, ward, demo_study, address):
        with patch_config_options({"server.address": address}):
            real, synthetic = words(app("data_quality", ward)), words(app("data_quality", demo_study))
        assert "needs sign-in" in real
        assert CONTENT not in real
        assert CONTENT in synthetic

    @pytest.mark.parametrize(
        ("spoil", "named"),
        [
            (lambda good: {"auth": good["auth"]}, "`access`"),
            (lambda good: {"access": good["access"]}, "`auth`"),
            (lambda good: good | {"access": {"allowed": ALLOWED}}, "`access.allowed`"),
            (lambda good: good | {"auth": good["auth"] | {"cookie_secret": "hunter2"}}, "`auth.cookie_secret`"),
            (lambda good: "[auth hunter2", "`auth`"),
        ],
    )
    def test_half_configured_sign_in_lets_nobody_in(self, app, ward, configure, user, tmp_path, spoil, named):
        configure(spoil(secrets(tmp_path / "log")))
        page = words(app("data_quality", ward))
        assert named in page
        assert CONTENT not in page
        assert "hunter2" not in page

    def test_each_patient_is_logged_once_however_often_the_page_reruns(self, record, configure, user, tmp_path):
        configure(secrets(log := tmp_path / "log"))
        assert record.run().run().run().text
        record.session_state["patient"] = 'a"\nb'
        record.run()
        assert set(logged(log)) == {(ALLOWED, "patient", "007"), (ALLOWED, "patient", 'a"\nb')}
        assert len(logged(log)) <= 3  # a new minute may have begun

    def test_a_patient_is_not_shown_once_the_sign_in_expires(self, record, configure, user, tmp_path):
        configure(secrets(tmp_path / "log"))
        assert record.run().text
        user["exp"] = time.time() - 1
        assert not record.run().text
        assert "expired" in words(record)

    @pytest.mark.parametrize("lapse", ["expiry", "allow-list"])
    def test_a_page_left_open_exports_nothing_once_access_lapses(
        self, ward, configure, user, tmp_path, monkeypatch, lapse
    ):
        configure(good := secrets(log := tmp_path / "log"))
        gate = access.export_gate(Study(ward), None, "worklist export")
        gate()
        if lapse == "expiry":
            monkeypatch.setattr(access, "time", SimpleNamespace(time=lambda: user["exp"] + 1))
        else:
            configure(good | {"access": {"allowed": [], "log": str(log)}})
            monkeypatch.setattr(st, "secrets", Secrets())
        with pytest.raises(PermissionError):
            gate()
        assert logged(log) == [(ALLOWED, "worklist export", None)]

    def test_a_patient_is_not_shown_if_the_disk_is_full(self, record, configure, user):
        configure(secrets("/dev/full"))
        assert not record.run().text
        assert "log cannot be written" in words(record)


@pytest.fixture(scope="module")
def site(tmp_path_factory, ward):
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    (folder / ".streamlit").mkdir()
    file, log = folder / ".streamlit" / "secrets.toml", folder / "logs" / "access.log"
    with mock.running() as provider:
        file.write_text(tomli_w.dumps(secrets(log, f"http://127.0.0.1:{port}", provider.url)))
        with launched(folder, ward, port=port) as address:
            yield SimpleNamespace(address=address, provider=provider, log=log, secrets=file)


class TestInABrowser:
    @pytest.fixture
    def tab(self, browser, site):
        shutil.rmtree(site.log.parent, ignore_errors=True)
        with browser.new_context() as context:
            tab = Tab(context, site.address)
            yield tab
        assert [url for url in tab.outside if not url.startswith(site.provider.url)] == []

    @pytest.fixture
    def sign_in(self, tab, site):
        def as_(**claims):
            site.provider.claims = {"email": ALLOWED} | claims
            page = tab.open("data_quality", "ward")
            assert CONTENT not in tab.text
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in").click()
            return tab.wait()

        return as_

    def test_an_allowed_account_sees_patients_and_is_logged_until_it_signs_out(self, tab, site, sign_in, demo_study):
        page = sign_in()
        patient = demo_study.stays["subject_id"].iloc[0]
        tab.open("patient", "ward", patient=patient)
        assert patient in tab.text
        assert (ALLOWED, "patient", patient) in logged(site.log)
        assert [path.stat().st_mode & 0o077 for path in (site.log, site.log.parent)] == [0, 0]

        with page.expect_navigation():
            page.get_by_role("button", name="Sign out").click()
        tab.open("patient", "ward", patient=patient)
        assert "Sign in" in tab.text
        assert patient not in tab.text

    def test_each_export_is_logged_and_none_is_made_without_its_line(self, tab, site, sign_in, demo_study):
        sign_in()
        tab.open("patient", "ward", patient=(patient := demo_study.stays["subject_id"].iloc[0]))
        assert patient in tab.download("Printable summary")
        page = tab.go("Worklist")
        assert all(tab.download("Download CSV").count("subject_id") == 1 for _ in range(3))
        exports = [line[1:] for line in logged(site.log) if line[1].endswith("export")]
        assert exports == [("summary export", patient), *[("worklist export", None)] * 3]

        site.log.unlink()
        site.log.mkdir()
        page.get_by_role("button", name="Download CSV").click()
        page.get_by_text("Failed to generate").wait_for()

    def test_an_unverified_account_is_refused(self, tab, site, sign_in):
        sign_in(email_verified=False)
        assert "allow-list" in tab.text
        assert logged(site.log) == [(ALLOWED, "refused", None)]

    def test_an_expired_sign_in_is_refused_although_its_cookie_lives_on(self, tab, site, sign_in):
        sign_in(exp=int(time.time()) - 1)  # within the leeway that the token's own check gives
        assert "expired" in tab.text
        assert logged(site.log) == []

    def test_nothing_is_shown_once_the_log_cannot_be_written(self, tab, site, sign_in):
        sign_in()
        site.log.unlink()
        site.log.mkdir()
        tab.open("data_quality", "ward")
        assert "log cannot be written" in tab.text
        assert CONTENT not in tab.text

    def test_an_account_taken_off_the_list_is_shut_out_without_a_restart(self, tab, site, sign_in):
        def comes_to_show(words):  # Streamlit polls the file
            return any(tab.open("data_quality", "ward") and words in tab.text for _ in range(5))

        sign_in()
        before = site.secrets.read_text()
        site.secrets.write_text(before.replace(ALLOWED, "other@example.org"))
        assert comes_to_show("allow-list")
        assert CONTENT not in tab.text
        site.secrets.write_text(before)
        assert comes_to_show(CONTENT)
