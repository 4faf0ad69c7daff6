"""The trip to the identity provider and back. Streamlit ends it on Home in a new session, and says nothing if it
failed. So the page that was asked for waits here, under a random token that the browser carries in a cookie."""

import logging
import secrets
import time
from dataclasses import dataclass

import streamlit as st

from dashboard.access.policy import Provider
from dashboard.failures import log_failure
from dashboard.navigation import HOME, View

_COOKIE = "heartgraph_sign_in"
_SECONDS, _MOST_TRIPS = 3600, 10_000
_REMEMBER = """<script>
window.heartgraphTrip = "{token}";
document.addEventListener("click", window.heartgraphRemember ??= event => {{
  if (event.target.closest(".st-key-sign-in"))
    document.cookie = `{cookie}=${{window.heartgraphTrip}}; path=/; samesite=lax; max-age={seconds}`;
}}, true);
</script>"""
_ADMINISTRATOR = "Ask whoever runs this server."
_UNREACHABLE = f"The identity provider cannot be reached at its server_metadata_url. {_ADMINISTRATOR}"
_UNFINISHED = "It was not completed, or took too long. Try again."
_REASONS = {
    "access_denied": "The identity provider denied it: it was cancelled, or the account may not use this application.",
    "invalid_client": f"The identity provider refused this server's client_id or client_secret. {_ADMINISTRATOR}",
    "unauthorized_client": f"The identity provider does not let this application sign people in. {_ADMINISTRATOR}",
    "invalid_scope": f"The identity provider does not offer the scopes that were asked for. {_ADMINISTRATOR}",
    "expired_token": f"The ID token had already expired, so a clock may be wrong. {_ADMINISTRATOR}",
}
_OTHER = f"The identity provider's answer could not be used. The server's log has the reason. {_ADMINISTRATOR}"


@dataclass
class _Trip:
    view: View
    query: dict[str, str]
    began: float
    failure: str = _UNFINISHED


_trips: dict[str, _Trip] = {}


def _note_failure(record: logging.LogRecord) -> bool:
    """Streamlit tells only its log why a sign-in failed, and not whose. So the reason goes to every trip under way, and
    is always a sentence of ours."""
    if record.levelno >= logging.WARNING and not str(record.msg).startswith("Missing provider"):
        given = [*(record.args or ()), getattr(record.exc_info and record.exc_info[1], "error", None)]
        for trip in list(_trips.values()):
            trip.failure = next((_REASONS[code] for code in map(str, given) if code in _REASONS), _OTHER)
    return True


logging.getLogger("streamlit.web.server.starlette.starlette_auth_routes").addFilter(_note_failure)


def _is_reachable(provider: Provider) -> bool:
    """Asked with the client that Streamlit uses, which would answer a failure with a bare "Authentication error"."""
    from authlib.integrations.httpx_client import OAuth2Client

    try:
        with OAuth2Client(**provider.client_kwargs) as client:
            answer = client.request("GET", provider.server_metadata_url, withhold_token=True)
        return "authorization_endpoint" in answer.json()
    except Exception as error:  # Authlib chooses among HTTP libraries, each with errors of its own
        log_failure(error, "in reaching the identity provider")
        return False


def _set_out(provider: Provider, token: str, query: dict[str, str]) -> None:
    if not _is_reachable(provider):
        st.session_state["sign-in failure"] = _UNREACHABLE
        return
    _trips[token] = _Trip(st.session_state.get("view", HOME), query, time.time())
    for old in list(_trips)[:-_MOST_TRIPS]:
        _trips.pop(old, None)
    st.login()


def offer_sign_in(provider: Provider) -> None:
    if failure := st.session_state.get("sign-in failure"):
        st.error(f"Signing in failed. {failure}")
    token = st.session_state.setdefault("trip", secrets.token_urlsafe(16))
    st.button(
        "Sign in", "sign-in", type="primary", on_click=_set_out, args=(provider, token, st.query_params.to_dict())
    )
    st.html(_REMEMBER.format(token=token, cookie=_COOKIE, seconds=_SECONDS), unsafe_allow_javascript=True)


def come_back(view: View) -> None:
    """Call it before anything reads the address. At the end of a trip it turns to the page that was asked for."""
    arriving = "view" not in st.session_state and view is HOME and not st.query_params
    st.session_state["view"] = view
    trip = _trips.pop(str(st.context.cookies.get(_COOKIE)), None) if arriving else None
    if trip and time.time() - trip.began < _SECONDS:
        st.session_state["sign-in failure"] = trip.failure  # forgotten if the visitor turns out to be signed in
        st.switch_page(trip.view.page, query_params=trip.query)
