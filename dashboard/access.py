"""Who may see real patients, and the log of who did. Whatever is missing or in doubt, the answer is no."""

import json
import os
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import streamlit as st
from platformdirs import user_state_path
from pydantic import BaseModel, Field, ValidationError
from streamlit import config
from streamlit.errors import StreamlitSecretNotFoundError

from engine.config import Section
from engine.experiments.logbook import Untrained
from engine.serving import is_loopback, stop_leaks
from engine.study.reader import Study

PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")

# Under `streamlit run`, an import is the first chance that any of our code gets.
stop_leaks()


class Provider(BaseModel):
    """What `st.login` needs."""

    redirect_uri: str
    cookie_secret: str = Field(min_length=32)  # whoever guesses it can sign in as anyone
    client_id: str
    client_secret: str
    server_metadata_url: str


class Access(Section):
    allowed: list[str]
    log: Path = Field(default_factory=lambda: user_state_path("heartgraph") / "access.log")


class Policy(BaseModel):
    """The tables of secrets.toml that turn sign-in on."""

    auth: Provider
    access: Access


def is_private(address: str | None, headers: Mapping[str, str]) -> bool:
    """Whether a request to a server bound to `address` can only have come from this machine."""
    host = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname
    return is_loopback(address) and is_loopback(host) and not any(name in headers for name in PROXY_HEADERS)


def is_current(claims: Mapping[str, Any]) -> bool:
    """Streamlit keeps a sign-in for 30 days, whatever the provider said, so its expiry is checked here."""
    expiry = claims.get("exp")
    return claims.get("is_logged_in") is True and isinstance(expiry, int | float) and time.time() < expiry


def is_allowed(claims: Mapping[str, Any], allowed: list[str]) -> bool:
    email = str(claims.get("email")).encode().lower()  # as bytes, so that no foreign letter folds into a listed one
    return claims.get("email_verified") is True and email in {entry.encode().lower() for entry in allowed}


def _secrets() -> Mapping[str, Any]:
    try:
        return st.secrets.to_dict()
    except StreamlitSecretNotFoundError as error:
        # A file that cannot be parsed may well be one that asks for sign-in.
        return {} if error.error_id == "no-secrets-found" else {"auth": None}


def _guarded(study: Study | Untrained) -> bool:
    if study.synthetic:
        return False
    configured = not _secrets().keys().isdisjoint(Policy.model_fields)
    # No address means every interface, except in Streamlit's AppTest, where there is no server to bind.
    address = config.get_option("server.address") or ("localhost" if config.get_option("global.appTest") else None)
    return configured or not is_private(address, st.context.headers)


def _entry(study: Study | Untrained, subject_id: str | None, what: str) -> dict[str, object]:
    who = {"email": st.user.get("email"), "account": st.user.get("sub")}
    return {**who, "study": str(study.folder.resolve()), "subject_id": subject_id, "what": what}


def _append(log: Path, entry: dict[str, object] | None) -> None:
    """Without an entry, it only proves that the log can be opened."""
    log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        if entry:
            file.write(f"{json.dumps({'time': datetime.now(UTC).isoformat(timespec='seconds')} | entry)}\n".encode())


def _logged(log: Path, study: Study | Untrained, subject_id: str | None, what: str) -> bool:
    """Append one line, or say that it cannot be done. Every click reruns the page, so repeats count once a minute."""
    entry, written = _entry(study, subject_id, what), st.session_state.setdefault("access_logged", {})
    key, minute = (log, *entry.values()), time.time() // 60
    try:
        _append(log, None if written.get(key) == minute else entry)
    except OSError:
        st.error("The access log cannot be written, so no patient is shown. Ask whoever runs this server to fix it.")
        return False
    written[key] = minute
    return True


def _let_in(study: Study | Untrained, subject_id: str | None, what: str) -> bool:
    try:
        access = Policy.model_validate(_secrets()).access
    except ValidationError as error:
        wrong = ", ".join(f"`{'.'.join(map(str, problem['loc']))}`" for problem in error.errors())
        st.error(
            "This study holds real patients and others may be able to reach this server, so it needs sign-in, which "
            f"is not set up. Correct {wrong} in secrets.toml, as docs/deployment.md describes."
        )
        return False
    log = access.log.expanduser()
    if not is_current(st.user):
        st.title("Sign in")
        st.write(
            "Your sign-in has expired."
            if st.user.get("is_logged_in")
            else "This study holds real patients. Each patient you open is logged under your name."
        )
        st.button("Sign in", type="primary", on_click=st.login)
        return False
    if not is_allowed(st.user, access.allowed):
        _logged(log, study, None, "refused")
        st.error("This account has no verified e-mail address on the allow-list. Ask whoever runs this server.")
        st.button("Sign out", on_click=st.logout)
        return False
    return _logged(log, study, subject_id, what)


def admit(study: Study | Untrained) -> bool:
    """Whether this visitor may see the study. If not, the sign-in or the reason has been drawn."""
    if not _guarded(study):
        return True
    if not _let_in(study, None, "study"):
        return False
    st.sidebar.button("Sign out", on_click=st.logout, icon=":material/logout:", type="tertiary")
    return True


def record(study: Study, subject_id: str | None, what: str = "patient") -> None:
    """Log what is about to be shown, or stop the page. It checks again, because a fragment reruns without `admit`."""
    if _guarded(study) and not _let_in(study, subject_id, what):
        st.stop()


def export_gate(study: Study, subject_id: str | None, what: str) -> Callable[[], None]:
    """A function that logs an export, or raises. Streamlit makes a download outside any session, perhaps long after
    the page was drawn, so the visitor is noted now and judged then."""
    if not _guarded(study):
        return lambda: None
    claims, entry = dict(st.user), _entry(study, subject_id, what)

    def gate() -> None:
        access = Policy.model_validate(_secrets()).access
        if not (is_current(claims) and is_allowed(claims, access.allowed)):
            raise PermissionError("The sign-in has expired, or the account is no longer allowed.")
        _append(access.log.expanduser(), entry)

    return gate
