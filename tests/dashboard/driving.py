"""Drive the dashboard, in a browser or in Streamlit's own test harness."""

import json
import re
from base64 import b64decode
from html import unescape
from urllib.parse import urlencode

import pandas as pd
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from benchmarks.browser import FINISHED, SCRIPT
from dashboard.navigation import HOME, VIEWS
from dashboard.shell import UNEXPECTED

expect.set_options(timeout=60_000)


class Tab:
    """`page` is Playwright's. `outside` lists the requests that tried to leave the server."""

    def __init__(self, context, address, place=str):
        self.address, self.place, self.outside = address, place, []
        context.set_default_timeout(60_000)
        context.on("request", self.watch)
        self.page = context.new_page()

    def watch(self, request):
        if not request.url.startswith((f"{self.address}/", "data:", "blob:")):
            self.outside.append(request.url)

    def open(self, view, study="past", **query):
        """Go straight to a view's address, and wait for it."""
        path = "" if view == HOME.module else VIEWS[view].path
        self.page.goto(f"{self.address}/{path}?{urlencode({'study': self.place(study), **query})}")
        return self.wait()

    def go(self, title):
        """Follow a link in the menu."""
        self.page.get_by_test_id("stSidebar").get_by_role("link").filter(has_text=title).first.click()
        self.page.wait_for_function("title => document.title.startsWith(title)", arg=title)
        return self.wait()

    def wait(self):
        """Wait until the page has finished, and fail if it shows an exception. After a click, first wait for
        something that the click brings, or this may see the page as it was."""
        self.page.wait_for_function(FINISHED)
        assert not self.page.get_by_test_id("stException").count()
        assert UNEXPECTED not in self.text
        return self.page

    def download(self, button):
        """The file's text. Its name is left in `saved_as`."""
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=button).click()
        self.saved_as = started.value.suggested_filename
        return started.value.path().read_text()

    @property
    def text(self):
        return self.page.get_by_test_id("stMain").inner_text()


def run_app(view, patient, query):
    app = AppTest.from_file(SCRIPT, default_timeout=120)
    app.query_params.update({"patient": patient, **query} if patient else query)
    return turn_to(app, view)


def turn_to(app, view):
    """Open a page in an `AppTest`'s session, as its link in the menu would."""
    if "place" in app.session_state:
        app.query_params = app.session_state["place"].link
    app._page_hash = calc_hash(VIEWS[view].path)  # `switch_page` knows only pages that are files
    return checked(app.run())


def by_label(widgets, label):
    return next(widget for widget in widgets if widget.label == label)


def _sent_to_scripts(app, field):
    sent = (json.loads(node.proto.json) for node in app.main if node.type == "bidi_component")
    return next(data for data in sent if field in data)


def saved(app, label):
    """Click a download button, and return the file's name and text."""
    file = _sent_to_scripts(checked(by_label(app.button, label).click().run()), "content")
    return file["name"], b64decode(file["content"]).decode()


def checked(app):
    assert not app.exception
    assert UNEXPECTED not in [error.value for error in app.error]
    return app


def listed(app):
    """The page's table of patients, as text."""
    html = _sent_to_scripts(app, "html")["html"]
    heading, *rows = (
        [
            unescape(re.sub("<[^>]*>", "", cell)).strip()
            for cell in re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.S)
        ]
        for row in html.split("<tr")[1:]
    )
    return pd.DataFrame(rows, columns=heading)


def words(app):
    """All the prose of an `AppTest`'s page, without Markdown's escapes or HTML's tags."""
    kinds = {"title", "header", "subheader", "markdown", "caption", "info", "warning", "error", "success", "text"}
    texts = [
        node.value.replace("\\", "") if node.type in kinds else unescape(re.sub("<[^>]*>", "", node.proto.body))
        for node in app.main
        if node.type in {*kinds, "html"}
    ]
    return "\n".join(" ".join(text.split()) for text in texts)


def require_inert(page):
    """Fail if the markup that the tests put into names became elements, or ran."""
    assert not page.locator("img[src='x'], img[src='/y'], a[href='/z'], a[href*='example.test']").count()
    assert page.evaluate("top.ran") is None


def open_list(box):
    """Open a select box. Scrolling closes one, and a click may have to scroll to it."""
    for _ in range(5):
        box.scroll_into_view_if_needed()
        box.click()
        box.page.wait_for_timeout(250)
        if box.page.get_by_role("option").count():
            return
