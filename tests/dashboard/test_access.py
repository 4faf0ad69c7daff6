import time
from collections import defaultdict
from types import SimpleNamespace

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchmarks.browser import free_port
from dashboard import access
from dashboard.access import lifetime
from dashboard.access.policy import is_allowed
from engine.hashing import digest
from tests.dashboard.driving import words
from tests.dashboard.guarded import ALLOWED, CONTENT, OID, logged, secrets
from tests.launching import first_page, launched


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
@pytest.mark.parametrize("host", ["localhost:8501", "127.0.0.1", "[::1]:8501"])
def test_a_direct_request_on_loopback_is_private(address, host):
    assert access.is_private(address, {"Host": host})


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "192.0.2.1", "ward.invalid", "127.0.0.1.invalid"])
def test_no_request_is_private_on_any_other_address(address):
    assert not access.is_private(address, {"Host": "localhost"})


def test_an_address_is_matched_whole_and_without_case_and_must_be_verified():
    def allowed(email, verified=True):
        return is_allowed({"email": email, "email_verified": verified}, [ALLOWED])

    assert allowed("Kim@Example.org")
    assert not any(map(allowed, [None, "", "akim@example.org", f"{ALLOWED}.uk", "\N{KELVIN SIGN}im@example.org"]))
    assert not any(allowed(ALLOWED, verified) for verified in (False, None, "false"))


@pytest.mark.parametrize(
    ("entry", "claims", "allowed"),
    [
        ("sub:00uAb", {"sub": "00uAb"}, True),
        ("00uAb", {"sub": "00uAb"}, True),
        ("sub:00uAb", {"sub": "00uab"}, False),
        (f"oid:{OID.upper()}", {"oid": OID}, True),
        (OID, {"oid": OID}, True),
        (f"oid:{OID}", {"sub": OID}, False),
        (f"sub:{OID}", {"oid": OID}, False),
        (ALLOWED, {"sub": ALLOWED, "oid": ALLOWED, "email": ALLOWED}, False),
        (f"sub:{ALLOWED}", {"sub": ALLOWED}, True),
        ("sub:00uAb", {"sub": "other", "email": "sub:00uAb", "email_verified": True}, False),
        *((entry, {"sub": "", "oid": ""}, False) for entry in ("", "sub:", "oid:")),
        *((entry, {}, False) for entry in ("None", "oid:None", "*")),
    ],
)
def test_an_id_is_matched_only_by_its_own_claim(entry, claims, allowed):
    assert is_allowed(claims, [entry]) == allowed


def test_a_proxy_without_sign_in_is_refused_real_patients(ward, tmp_path):
    with launched(tmp_path, ward, port=(port := free_port()), STREAMLIT_SERVER_ALLOWED_HOSTS="ward.invalid"):
        assert "needs sign-in" not in first_page(port)
        assert "needs sign-in" in first_page(port, additional_headers={"x-forwarded-for": "192.0.2.1"})
        assert "needs sign-in" in first_page(port, host="ward.invalid")


def restart(monkeypatch):
    monkeypatch.setattr(lifetime, "_last_used", defaultdict(dict))
    monkeypatch.setattr(lifetime, "_unsaved", {})


class TestWithoutAServer:
    @pytest.fixture(autouse=True)
    def configure(self, tmp_path, monkeypatch):
        """Sets what secrets.toml holds, or None if it cannot be read. The developer's own is never read."""

        def configure(content):
            monkeypatch.setattr(access, "read_secrets", lambda: content)

        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        restart(monkeypatch)
        configure({})
        return configure

    @pytest.fixture
    def user(self, monkeypatch):
        claims = {"is_logged_in": True, "email": ALLOWED, "email_verified": True, "iat": (now := time.time())}
        claims["exp"] = now + 300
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
    def test_elsewhere_only_synthetic_patients_are_shown(self, app, ward, past_study, address, monkeypatch):
        monkeypatch.setattr(access, "bound_address", lambda: address)
        real, synthetic = words(app("data_quality", ward)), words(app("data_quality", past_study))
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
            (lambda good: None, "`auth`"),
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

    @pytest.mark.parametrize(("clicks", "then"), [([20, 45, 70], 101), (range(25, 720, 25), 721), ([], 31)])
    def test_a_sign_in_outlasts_its_token_while_it_is_used_and_for_half_a_day_at_most(
        self, record, configure, user, tmp_path, monkeypatch, clicks, then
    ):
        def shown_after(minutes):
            monkeypatch.setattr(lifetime, "time", SimpleNamespace(time=lambda: user["iat"] + 60 * minutes))
            return bool(record.run().text)

        configure(secrets(tmp_path / "log"))
        assert all(map(shown_after, clicks))
        assert not shown_after(then) and "expired" in words(record)

    @pytest.mark.parametrize("provider_ahead", [0, 90])
    def test_signing_out_ends_the_accounts_other_sign_ins_and_a_restart_revives_none(
        self, record, configure, user, tmp_path, monkeypatch, provider_ahead
    ):
        configure(secrets(tmp_path / "log"))
        user["iat"] += provider_ahead
        assert record.run().text
        lifetime.sign_out(user | {"iat": user["iat"] - 60})
        restart(monkeypatch)
        assert not record.run().text and "signed out" in words(record)
        user["iat"] = time.time() + provider_ahead + 1
        assert record.run().text

    def test_signing_out_after_a_restart_ends_the_sign_ins_from_before_it_and_no_other_accounts(
        self, record, configure, user, tmp_path, monkeypatch
    ):
        configure(secrets(tmp_path / "log"))
        assert record.run().text
        restart(monkeypatch)
        lifetime.sign_out(user | {"iat": user["iat"] - 60})
        assert not record.run().text and "signed out" in words(record)
        user["sub"] = "somebody else"
        assert record.run().text

    def test_a_sign_in_that_the_last_release_ended_stays_ended(self, record, configure, user, tmp_path):
        configure(secrets(tmp_path / "log"))
        assert record.run().text
        (tmp_path / "state/heartgraph/signed-out" / digest([None, None, user["iat"], None])).touch()
        assert not record.run().text

    def test_nobody_is_let_in_while_a_sign_out_cannot_be_saved_and_it_is_saved_once_it_can_be(
        self, record, configure, user, tmp_path, monkeypatch, caplog
    ):
        configure(secrets(tmp_path / "log"))
        (blocked := tmp_path / "state").touch()  # a file, where a folder is needed
        assert not record.run().text and "would forget who has signed out" in words(record)
        lifetime.sign_out(user)
        assert "1 would be lost" in caplog.text and str(blocked) in caplog.text
        blocked.unlink()
        assert not record.run().text
        restart(monkeypatch)
        assert not record.run().text and "You have signed out" in words(record)

    @pytest.mark.parametrize("lapse", ["sign-out", "allow-list"])
    def test_a_download_drawn_by_a_fragment_is_not_made_once_access_lapses(
        self, ward, configure, user, tmp_path, monkeypatch, lapse
    ):
        def page(folder):
            import streamlit as st

            from dashboard.components.downloads import offer_file
            from engine.study.reader import Study

            st.session_state["admitted to"] = Study(folder)
            offer_file("Save", "table.csv", "text/csv", lambda: st.text("made") and "", ":material/download:")

        monkeypatch.setattr("dashboard.components.downloads.save_file", lambda *_: None)
        configure(good := secrets(log := tmp_path / "log"))
        drawn = AppTest.from_function(page, args=(ward,), default_timeout=60).run()
        assert drawn.button[0].click().run().text
        if lapse == "sign-out":
            lifetime.sign_out(user)
        else:
            configure(good | {"access": {"allowed": [], "log": str(log)}})
        assert not drawn.button[0].click().run().text
        assert [line for line in logged(log) if line[1] != "refused"] == [(ALLOWED, "download table.csv", None)]

    def test_a_patient_is_not_shown_if_the_disk_is_full(self, record, configure, user):
        configure(secrets("/dev/full"))
        assert not record.run().text
        assert "log cannot be written" in words(record)
