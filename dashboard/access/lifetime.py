"""How long a sign-in lasts. Streamlit's cookie lives for 30 days whatever the provider said, and its sign-out reaches
only one tab, so the server keeps its own account of both."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from dashboard.access.policy import Access, Claims
from engine.hashing import digest

_COOKIE_SECONDS = 30 * 24 * 3600

_last_used: defaultdict[str, dict[str, float]] = defaultdict(dict)
"""By account, then by sign-in."""
_ended: set[str] = set()


def _account(claims: Claims) -> str:
    return digest([claims.get("iss"), claims.get("sub")])


def _sign_in(claims: Claims) -> str:
    return digest([claims.get(name) for name in ("iss", "sub", "iat", "nonce")])


def _markers() -> Path:
    """An empty file for each ended sign-in, so that a restart revives none."""
    return user_state_path("heartgraph") / "signed-out"


def was_signed_out(claims: Claims) -> bool:
    return _sign_in(claims) in _ended or any(_markers().glob(_sign_in(claims)))


def is_current(claims: Claims, access: Access) -> bool:
    """Until the ID token expires, and after that for as long as its holder keeps working."""
    issued, expiry, now = claims.get("iat"), claims.get("exp"), time.time()
    if not (claims.get("is_logged_in") is True and isinstance(issued, int | float) and isinstance(expiry, int | float)):
        return False
    idle = now - _last_used[_account(claims)].get(_sign_in(claims), issued)
    working = idle < 60 * access.idle_minutes and now - issued < 3600 * access.longest_hours
    return (now < expiry or working) and not was_signed_out(claims)


def note_use(claims: Claims) -> None:
    _last_used[_account(claims)][_sign_in(claims)] = time.time()


def end_all(claims: Claims) -> None:
    """End every sign-in of this account that the server has met. An older tab may hold an older one."""
    ended = {_sign_in(claims), *_last_used.pop(_account(claims), {})}
    _ended.update(ended)
    with suppress(OSError):  # they are over for this server even where its home cannot be written
        _markers().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _markers().mkdir(mode=0o700, exist_ok=True)
        for name in ended:
            (_markers() / name).touch()
        for marker in _markers().iterdir():
            if time.time() - marker.stat().st_mtime > _COOKIE_SECONDS:
                marker.unlink()
