"""The trip to the identity provider and back. Streamlit ends it on Home in a new session, and says nothing if it
failed. So the page that was asked for waits here, under a random token that the browser carries in a cookie."""

import secrets
import time
from dataclasses import dataclass

import streamlit as st

from dashboard.access.policy import Provider
from dashboard.logs import log_failure
from dashboard.navigation import HOME, MenuItem

_COOKIE = "heartgraph_sign_in"
_SECONDS, _MOST_TRIPS = 3600, 10_000
_REMEMBER = """<script>
window.heartgraphTrip = "{token}";
document.addEventListener("click", window.heartgraphRemember ??= event => {{
  if (event.target.closest(".st-key-sign-in"))
    document.cookie = `{cookie}=${{window.heartgraphTrip}}; path=/; samesite=lax; max-age={seconds}`;
}}, true);
</script>"""
_UNREACHABLE = "The identity provider cannot be reached at its server_metadata_url. Ask whoever runs this server."
_WRONG_CLIENT = "The identity provider refused this server's client_id or client_secret. Ask whoever runs this server."
_UNFINISHED = (
    "It was cancelled, the identity provider denied it, or it took too long. Try again. If it keeps failing, the "
    "server's log has the provider's reason."
)


@dataclass(frozen=True)
class _Trip:
    view: MenuItem
    query: dict[str, str]
    began: float


_trips: dict[str, _Trip] = {}


def _provider_fault(provider: Provider, try_credentials: bool) -> str:
    """A sentence on what is wrong with the provider or with this server's credentials there, or "" if nothing is.

    It asks with the client that Streamlit uses. Given a code that it never issued, a provider says `invalid_client` if
    the credentials are wrong, and `invalid_grant` otherwise (RFC 6749, section 5.2).
    """
    from authlib.integrations.httpx_client import OAuth2Client, OAuthError

    try:
        with OAuth2Client(provider.client_id, provider.client_secret, **provider.client_kwargs) as client:
            metadata = client.request("GET", provider.server_metadata_url, withhold_token=True).json()
            token_endpoint = metadata["token_endpoint"]
            if try_credentials:
                client.fetch_token(
                    token_endpoint, grant_type="authorization_code", code="none", redirect_uri=provider.redirect_uri
                )
    except OAuthError as error:
        return _WRONG_CLIENT if error.error == "invalid_client" else ""
    except Exception as error:  # Authlib chooses among HTTP libraries, each with errors of its own
        log_failure(error, "in reaching the identity provider")
        return _UNREACHABLE
    return ""


def _start_sign_in(provider: Provider, token: str, query: dict[str, str]) -> None:
    """Go to the provider, unless it is out of reach, which Streamlit would answer with "Authentication error" alone."""
    if fault := _provider_fault(provider, try_credentials=False):
        st.session_state["sign-in failure"] = fault
        return
    _trips[token] = _Trip(st.session_state.get("view", HOME), query, time.time())
    for old in list(_trips)[:-_MOST_TRIPS]:
        _trips.pop(old, None)
    st.login()


def forget_failure() -> None:
    """Note that the visitor is signed in, so that the trip is not later said to have failed."""
    for key in "back from sign-in", "sign-in failure":
        st.session_state.pop(key, None)


def offer_sign_in(provider: Provider) -> None:
    """Draw the button. A visitor who needs it at the end of a trip is told why the trip failed."""
    if st.session_state.pop("back from sign-in", False):
        st.session_state["sign-in failure"] = _provider_fault(provider, try_credentials=True) or _UNFINISHED
    if failure := st.session_state.get("sign-in failure"):
        st.error(f"Signing in failed. {failure}")
    token = st.session_state.setdefault("trip", secrets.token_urlsafe(16))
    st.button(
        "Sign in", "sign-in", type="primary", on_click=_start_sign_in, args=(provider, token, st.query_params.to_dict())
    )
    st.html(_REMEMBER.format(token=token, cookie=_COOKIE, seconds=_SECONDS), unsafe_allow_javascript=True)


def resume_after_sign_in(view: MenuItem) -> None:
    """At the end of a trip, turn to the page that was asked for. Call it before anything reads the address."""
    arriving = "view" not in st.session_state and view is HOME and not st.query_params
    st.session_state["view"] = view
    trip = _trips.pop(str(st.context.cookies.get(_COOKIE)), None) if arriving else None
    if trip and time.time() - trip.began < _SECONDS:
        st.session_state["back from sign-in"] = True
        st.switch_page(trip.view.page, query_params=trip.query)
