"""Who may see real patients. Whatever is missing or in doubt, the answer is no."""

from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

import streamlit as st
from pydantic import ValidationError
from streamlit import config

from dashboard.access import lifetime, round_trip
from dashboard.access.log import logged
from dashboard.access.policy import Policy, entry_for, is_allowed, secrets, why_refused
from dashboard.components.text import plain
from engine.experiments.logbook import Untrained
from engine.serving import is_loopback, stop_leaks
from engine.study.reader import Study

PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip")
WATCH_SECONDS = 5

# Under `streamlit run`, an import is the first chance that any of our code gets.
stop_leaks()


def is_private(address: str | None, headers: Mapping[str, str]) -> bool:
    """Whether a request to a server bound to `address` can only have come from this machine."""
    host = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname
    return is_loopback(address) and is_loopback(host) and not any(name in headers for name in PROXY_HEADERS)


def _guarded(study: Study | Untrained) -> bool:
    if study.synthetic:
        return False
    configured = not secrets().keys().isdisjoint(Policy.model_fields)
    # No address means every interface, except in Streamlit's AppTest, where there is no server to bind.
    address = config.get_option("server.address") or ("localhost" if config.get_option("global.appTest") else None)
    return configured or not is_private(address, st.context.headers)


def _sign_out() -> None:
    lifetime.end_all(st.user)
    st.logout()


def _ask_to_sign_in(policy: Policy) -> None:
    st.title("Sign in", anchor=False)
    if not st.user.get("is_logged_in"):
        st.write("This study holds real patients. Each patient you open is logged under your name.")
    else:
        st.write("You have signed out." if lifetime.was_signed_out(st.user) else "Your sign-in has expired.")
    round_trip.offer_sign_in(policy.auth)


def _let_in(study: Study | Untrained, subject_id: str | None, what: str, every_time: bool = False) -> bool:
    try:
        policy = Policy.model_validate(secrets())
    except ValidationError as error:
        wrong = ", ".join(f"`{'.'.join(map(str, problem['loc']))}`" for problem in error.errors())
        st.error(
            "This study holds real patients and others may be able to reach this server, so it needs sign-in, which "
            f"is not set up. Correct {wrong} in secrets.toml, as docs/deployment.md describes."
        )
        return False
    if not lifetime.is_current(st.user, policy.access):
        _ask_to_sign_in(policy)
        return False
    st.session_state.pop("sign-in failure", None)
    lifetime.note_use(st.user)
    if not is_allowed(st.user, policy.access.allowed):
        logged(policy.access.log, study.folder, None, "refused")
        st.error(plain(f"{why_refused(st.user)} Whoever runs this server can let you in by adding this to the list:"))
        st.code(entry_for(st.user), language=None)
        st.button("Sign out", "leave", on_click=_sign_out)
        return False
    return logged(policy.access.log, study.folder, subject_id, what, every_time)


@st.fragment(run_every=WATCH_SECONDS)
def _watch() -> None:
    """Take the patient off a screen that nobody touches, once its sign-in is over. It does not count as use."""
    try:
        access = Policy.model_validate(secrets()).access
    except ValidationError:
        st.rerun()
    if not (lifetime.is_current(st.user, access) and is_allowed(st.user, access.allowed)):
        st.rerun()


def admit(study: Study | Untrained) -> bool:
    """Whether this visitor may see the study. If not, the sign-in or the reason has been drawn."""
    st.session_state["admitted to"] = study
    if not _guarded(study):
        return True
    if not _let_in(study, None, "study"):
        return False
    with st.sidebar:
        st.button("Sign out", on_click=_sign_out, icon=":material/logout:", type="tertiary")
        _watch()
    return True


def record(study: Study | Untrained, subject_id: str | None, what: str = "patient", every_time: bool = False) -> None:
    """Log what is about to be shown, or stop the page. It checks again, because a fragment reruns without `admit`."""
    if _guarded(study) and not _let_in(study, subject_id, what, every_time):
        st.stop()


def export_gate(study: Study | Untrained, subject_id: str | None, what: str) -> Callable[[], None]:
    """A function that logs an export, or stops the page."""
    return partial(record, study, subject_id, what, every_time=True)


def record_download(name: str) -> None:
    """The gate of any file that has none of its own."""
    record(st.session_state["admitted to"], None, f"download {name}", every_time=True)
