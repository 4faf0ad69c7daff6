"""All that safety needs from Streamlit beyond its documented interface. No other module reaches into it.

The upper bound on Streamlit in pyproject.toml is for these. Raise it once their tests pass with the new version.
"""

import logging
from collections.abc import Mapping
from typing import Any

import streamlit as st
from streamlit import config, net_util
from streamlit.errors import StreamlitSecretNotFoundError


def stop_leaks() -> None:
    """Turn off two things for which Streamlit has no setting."""
    # It asks outside services for the machine's addresses, to print them and to judge a foreign origin.
    # It takes None for "unknown", and then turns that origin away.
    net_util.get_internal_ip = net_util.get_external_ip = lambda: None  # type: ignore[assignment]
    # Once a config.toml has changed it prints each request, and a page's address can hold a patient's id.
    logging.getLogger("uvicorn.access").addFilter(lambda _: False)


def run_streamlit(arguments: list[str]) -> None:
    """Run the `streamlit` command in this process, so that its leaks are stopped before its server starts."""
    from streamlit.web import cli

    stop_leaks()
    cli.main(arguments, prog_name="streamlit", standalone_mode=False)


def bound_address() -> str | None:
    """The address that the server listens on, or None for every interface. `AppTest` has no server, so it is local."""
    in_app_test = config.get_option("global.appTest")  # which `st.get_option` does not see
    return st.get_option("server.address") or ("localhost" if in_app_test else None)


def read_secrets() -> Mapping[str, Any] | None:
    """The content of secrets.toml: empty if there is no such file, and None if there is one that cannot be read."""
    try:
        return st.secrets.to_dict()
    except StreamlitSecretNotFoundError as error:
        return {} if error.error_id == "no-secrets-found" else None
