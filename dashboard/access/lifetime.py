"""How long a sign-in lasts. Streamlit's cookie lives for 30 days whatever the provider said, and its sign-out reaches
only one tab, so the server keeps track of both itself.

A sign-out is a time: it ends every sign-in that the account had made by then, whether or not this server has seen it.
"""

import os
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_state_path

from dashboard.access.policy import Access, Claims
from dashboard.logs import server_log
from engine.hashing import digest

_last_used: defaultdict[str, dict[float, float]] = defaultdict(dict)
"""By account, and then by the time at which each of its sign-ins was issued."""
_unsaved: dict[str, float] = {}
"""By account, the sign-outs that have not reached the disk."""


def _account(claims: Claims) -> str:
    return digest([claims.get("iss"), claims.get("sub")])


def _markers() -> Path:
    """The folder that has an empty file for each account that has signed out. Its modification time says when."""
    return user_state_path("heartgraph") / "signed-out"


def save_sign_outs() -> bool:
    """Write any new sign-outs, and give whether the folder takes them. If not, a restart would forget a sign-out."""
    try:
        _markers().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _markers().mkdir(mode=0o700, exist_ok=True)
        TemporaryFile(dir=_markers()).close()
        for account, ended in list(_unsaved.items()):
            (_markers() / account).touch()
            os.utime(_markers() / account, (ended, ended))
            if _unsaved.get(account) == ended:  # another tab may have signed out meanwhile
                _unsaved.pop(account, None)
    except OSError as error:
        server_log.error("Sign-outs cannot be saved, so nobody is let in; %d would be lost: %s", len(_unsaved), error)
        return False
    return True


def was_signed_out(claims: Claims) -> bool:
    """Whether the account has signed out since this sign-in. Earlier releases left a marker for each sign-in."""
    account, sign_in = _account(claims), digest([claims.get(name) for name in ("iss", "sub", "iat", "nonce")])
    times = [_unsaved.get(account, 0.0)]  # before the disk, to which it may be moving
    times += [marker.stat().st_mtime for name in (account, sign_in) for marker in _markers().glob(name)]
    return bool(claims.get("iat", 0) <= max(times))


def is_current(claims: Claims, access: Access) -> bool:
    """Whether a sign-in holds: until its ID token expires, and after that for as long as its holder keeps working."""
    issued, expiry, now = claims.get("iat"), claims.get("exp"), time.time()
    if not (claims.get("is_logged_in") is True and isinstance(issued, int | float) and isinstance(expiry, int | float)):
        return False
    idle = now - _last_used[_account(claims)].get(issued, issued)
    working = idle < 60 * access.idle_minutes and now - issued < 3600 * access.longest_hours
    return (now < expiry or working) and not was_signed_out(claims)


def note_use(claims: Claims) -> None:
    _last_used[_account(claims)][claims["iat"]] = time.time()


def sign_out(claims: Claims) -> None:
    """End all the account's sign-ins. They were issued on the provider's clock, which may be ahead of this one."""
    _unsaved[_account(claims)] = max(time.time(), claims.get("iat", 0), *_last_used.pop(_account(claims), {}))
    save_sign_outs()
