"""Who may see real patients. Whatever is missing or in doubt, the answer is no."""

from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

import streamlit as st
from pydantic import ValidationError

from dashboard.access import lifetime, round_trip
from dashboard.access.policy import Policy, entry_for, is_allowed, why_refused
from dashboard.components.text import plain
from dashboard.logs import log_access
from engine.experiments.logbook import Untrained
from engine.serving import is_loopback
from engine.streamlit_internals import bound_address, read_secrets, stop_leaks
from engine.study.reader import Study

PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")
WATCH_SECONDS = 5

# Under `streamlit run`, an import is the first chance that any of our code gets.
stop_leaks()


def is_private(address: str | None, headers: Mapping[str, str]) -> bool:
    """Whether a request to a server bound to `address` can only have come from this machine."""
    host = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname
    return is_loopback(address) and is_loopback(host) and not any(name in headers for name in PROXY_HEADERS)


def _needs_sign_in(study: Study | Untrained) -> bool:
    if study.synthetic:
        return False
    secrets = read_secrets()
    # A file that cannot be read may well be one that asks for sign-in.
    configured = secrets is None or not secrets.keys().isdisjoint(Policy.model_fields)
    return configured or not is_private(bound_address(), st.context.headers)


def _policy() -> Policy:
    return Policy.model_validate(read_secrets() or {})


def _sign_out() -> None:
    lifetime.sign_out(st.user)
    st.logout()


def _ask_to_sign_in(policy: Policy) -> None:
    st.title("Sign in", anchor=False)
    if not st.user.get("is_logged_in"):
        st.write("This study holds real patients. Each patient you open is logged under your name.")
    else:
        st.write("You have signed out." if lifetime.was_signed_out(st.user) else "Your sign-in has expired.")
    round_trip.offer_sign_in(policy.auth)


def _let_in(study: Study | Untrained, subject_id: str | None, what: str, every_time: bool = False) -> bool:
    """Whether the visitor may see `what`, which is then logged. If not, the sign-in or the reason has been drawn."""
    try:
        policy = _policy()
    except ValidationError as error:
        wrong = ", ".join(f"`{'.'.join(map(str, problem['loc']))}`" for problem in error.errors())
        st.error(
            "This study holds real patients and others may be able to reach this server, so it needs sign-in, which "
            f"is not set up. Correct {wrong} in secrets.toml, as docs/reference/deployment.md describes."
        )
        return False
    if not lifetime.save_sign_outs():
        st.error(
            "This server cannot write to its state folder, so a restart would forget who has signed out. No patient is "
            "shown until it can. Ask whoever runs this server to fix it: the server's log names the folder."
        )
        return False
    if not lifetime.is_current(st.user, policy.access):
        _ask_to_sign_in(policy)
        return False
    round_trip.forget_failure()
    lifetime.note_use(st.user)
    if not is_allowed(st.user, policy.access.allowed):
        log_access(policy.access.log, study.folder, None, "refused")
        st.error(plain(f"{why_refused(st.user)} Whoever runs this server can let you in by adding this to the list:"))
        st.code(entry_for(st.user), language=None)
        st.button("Sign out", "leave", on_click=_sign_out)
        return False
    return log_access(policy.access.log, study.folder, subject_id, what, every_time)


@st.fragment(run_every=WATCH_SECONDS)
def _watch() -> None:
    """Take the patient off a screen that nobody touches, once its sign-in is over. It does not count as use."""
    try:
        access = _policy().access
    except ValidationError:
        st.rerun()
    if not (lifetime.is_current(st.user, access) and is_allowed(st.user, access.allowed)):
        st.rerun()


def admit(study: Study | Untrained) -> bool:
    """Whether this visitor may see the study. If not, the sign-in or the reason has been drawn."""
    st.session_state["admitted to"] = study
    if not _needs_sign_in(study):
        return True
    if not _let_in(study, None, "study"):
        return False
    with st.sidebar:
        st.button("Sign out", on_click=_sign_out, icon=":material/logout:", type="tertiary")
        _watch()
    return True


def record(study: Study | Untrained, subject_id: str | None, what: str = "patient", every_time: bool = False) -> None:
    """Log what is about to be shown, or stop the page. It checks again, because a fragment reruns without `admit`."""
    if _needs_sign_in(study) and not _let_in(study, subject_id, what, every_time):
        st.stop()


def export_gate(study: Study | Untrained, subject_id: str | None, what: str) -> Callable[[], None]:
    """A function that logs an export, or stops the page."""
    return partial(record, study, subject_id, what, every_time=True)


def record_download(name: str) -> None:
    """Log a download that has no `export_gate` of its own, or stop the page."""
    record(st.session_state["admitted to"], None, f"download {name}", every_time=True)
