"""Sign-in in a real browser, against oidc-provider-mock on loopback. Its ID tokens last one second."""

import shutil
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import tomli_w
from playwright.sync_api import expect

from benchmarks.browser import free_port
from tests.dashboard.driving import Tab
from tests.dashboard.guarded import ALLOWED, CONTENT, OID, logged, secrets
from tests.dashboard.provider import running
from tests.launching import launched

ACCOUNTS = {
    "kim": {"email": ALLOWED, "email_verified": True},
    "entra": {"email": "lee@example.org", "oid": OID},
    "unverified": {"email": ALLOWED},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory, ward):
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    (folder / ".streamlit").mkdir()
    file, log = folder / ".streamlit" / "secrets.toml", folder / "logs" / "access.log"
    address = f"http://127.0.0.1:{port}"
    with running(ACCOUNTS, f"{address}/oauth2callback") as provider:
        file.write_text(tomli_w.dumps(secrets(log, address, provider.url, provider.client)))
        with launched(folder, ward, port=port, XDG_STATE_HOME=str(folder)):
            yield SimpleNamespace(address=address, provider=provider, log=log, secrets=file)


@pytest.fixture
def tab(browser, site):
    shutil.rmtree(site.log.parent, ignore_errors=True)
    with browser.new_context() as context:
        # The provider's own pages link to a style sheet on the internet. It is never fetched.
        context.route("**/pico.min.css", lambda route: route.abort())
        tab = Tab(context, site.address)
        yield tab
    assert [url for url in tab.outside if not url.startswith(site.provider.url) and "pico.min.css" not in url] == []


def press(tab, *buttons):
    for name in buttons:
        tab.page.get_by_role("button", name=name, exact=name != "Sign out").click()


def shows(tab, words):
    expect(tab.page.get_by_test_id("stMain")).to_contain_text(words, timeout=30_000)
    return tab.wait()


def test_a_link_survives_sign_in_and_signing_out_ends_every_tab(tab, site, past_study):
    patient = past_study.stays["subject_id"].iloc[0]
    tab.open("patient", "ward", patient=patient)
    other = Tab(tab.page.context, site.address)
    other.open("why", "ward", patient=past_study.stays["subject_id"].iloc[-1])  # which must not hijack the return
    assert patient not in tab.text
    press(tab, "Sign in", "entra")
    assert urlsplit(shows(tab, patient).url).path == "/patient"
    assert ("lee@example.org", "patient", patient) in logged(site.log)
    assert [path.stat().st_mode & 0o077 for path in (site.log, site.log.parent)] == [0, 0]

    other.open("patient", "ward", patient=patient)  # by now the ID token has expired
    assert patient in other.text
    cookies = tab.page.context.cookies()
    press(tab, "Sign out")
    shows(other, "You have signed out")
    assert patient not in other.text
    press(tab, "End session")
    shows(tab, "Sign in")
    tab.page.context.add_cookies(cookies)
    tab.open("patient", "ward", patient=patient)
    assert "You have signed out" in tab.text and patient not in tab.text


def test_every_download_is_logged_and_none_is_made_without_its_line(tab, site, past_study):
    tab.open("patient", "ward", patient=(patient := past_study.stays["subject_id"].iloc[0]))
    press(tab, "Sign in", "kim")
    shows(tab, patient)
    assert patient in tab.download("Printable summary")
    with tab.wait().expect_download() as chart:
        tab.page.locator("[class*=st-key-download-timeline]").get_by_role("button", name="PDF").click()
    assert chart.value.suggested_filename == f"timeline-{patient}.pdf"
    assert chart.value.path().read_bytes().startswith(b"%PDF")
    tab.go("Worklist")
    assert all("subject_id" in tab.download("Download CSV") and tab.wait() for _ in range(2))
    page = tab.go("Cohort")
    button = page.get_by_role("button", name="Download CSV").first
    with page.expect_download():
        button.click()
    *exports, research = [line[1:] for line in logged(site.log) if "export" in line[1] or "download" in line[1]]
    assert exports == [("summary export", patient), ("timeline export", patient), *[("worklist export", None)] * 2]
    assert research[0].startswith("download ") and "flow" in research[0].lower()

    tab.wait()
    site.log.unlink()
    site.log.mkdir()
    button.click()
    shows(tab, "log cannot be written")
    expect(button).to_have_count(0)


def test_each_failure_says_why_and_the_list_is_read_without_a_restart(tab, site, monkeypatch):
    tab.open("data_quality", "ward")
    press(tab, "Sign in", "Deny")
    shows(tab, "the identity provider denied it")
    with monkeypatch.context() as patch:
        patch.setattr(site.provider, "fault", "wrong secret")
        press(tab, "Sign in", "kim")
        shows(tab, "refused this server's client_id or client_secret")
        site.provider.fault = "down"
        press(tab, "Sign in")
        shows(tab, "cannot be reached")
    press(tab, "Sign in", "unverified")
    shows(tab, "The provider does not say that kim")
    assert "sub:unverified" in tab.text and set(logged(site.log)) == {(ALLOWED, "refused", None)}

    before = site.secrets.read_text()
    site.secrets.write_text(before.replace("allowed = [", 'allowed = ["sub:unverified",'))
    assert any(tab.open("data_quality", "ward") and CONTENT in tab.text for _ in range(9))  # Streamlit polls the file
    site.secrets.write_text(before)
    shows(tab, "not on the allow-list")
    expect(tab.page.get_by_text(CONTENT)).to_have_count(0)
