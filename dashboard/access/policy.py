"""What secrets.toml says, and whom it allows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_state_path
from pydantic import BaseModel, Field

from engine.config import Section

Claims = Mapping[str, Any]


class Provider(BaseModel):
    """What `st.login` needs."""

    redirect_uri: str
    cookie_secret: str = Field(min_length=32)  # whoever guesses it can sign in as anyone
    client_id: str
    client_secret: str
    server_metadata_url: str
    client_kwargs: dict[str, Any] = {}


class Access(Section):
    allowed: list[str]
    log: Path = Field(default_factory=lambda: user_state_path("heartgraph") / "access.log")
    idle_minutes: float = Field(30, gt=0)
    """With `longest_hours`, how long a sign-in outlasts its ID token: after the last click, and in all."""
    longest_hours: float = Field(12, gt=0)


class Policy(BaseModel):
    """The tables of secrets.toml that turn sign-in on."""

    auth: Provider
    access: Access


def _same(claim: object, entry: str) -> bool:
    """Whether they are equal but for case. They are compared as bytes, so no foreign letter folds into a listed one."""
    return bool(entry) and isinstance(claim, str) and claim.encode().lower() == entry.encode().lower()


def _matches(entry: str, claims: Claims) -> bool:
    """Whether an entry of the allow-list names this account.

    Some providers let people choose their address, and use it as `sub`. So an address must always be verified.
    """
    kind, _, value = entry.partition(":")
    if kind not in ("sub", "oid"):
        kind, value = "email" if "@" in entry else "", entry
    if kind == "email":
        return claims.get("email_verified") is True and _same(claims.get("email"), value)
    by_sub = bool(value) and claims.get("sub") == value
    return (by_sub and kind != "oid") or (_same(claims.get("oid"), value) and kind != "sub")


def is_allowed(claims: Claims, allowed: list[str]) -> bool:
    return any(_matches(entry, claims) for entry in allowed)


def why_refused(claims: Claims) -> str:
    if not claims.get("email"):
        return "The provider sent no e-mail address for this account, and its id is not on the allow-list."
    if claims.get("email_verified") is not True:
        return f"The provider does not say that {claims['email']} is verified, and its id is not on the allow-list."
    return f"{claims['email']} is not on the allow-list."


def entry_for(claims: Claims) -> str:
    """The entry that would put this account on the allow-list."""
    return f"oid:{claims['oid']}" if claims.get("oid") else f"sub:{claims.get('sub')}"
