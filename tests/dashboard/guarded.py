"""What the tests of sign-in share."""

import json

ALLOWED = "kim@example.org"
OID = "0f0e0d0c-aaaa-4bbb-8ccc-000000000001"
CONTENT = "Stays kept"
"""Words that the data-quality page shows only to somebody who was let in."""


def secrets(log, server="http://127.0.0.1", provider="http://127.0.0.1", client=("heartgraph", "unused")):
    auth = {
        "redirect_uri": f"{server}/oauth2callback",
        "cookie_secret": "a secret of thirty-two characters",
        "client_id": client[0],
        "client_secret": client[1],
        "server_metadata_url": f"{provider}/.well-known/openid-configuration",
    }
    return {"auth": auth, "access": {"allowed": [ALLOWED, f"oid:{OID}"], "log": str(log)}}


def logged(log):
    lines = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return [(line["email"], line["what"], line["subject_id"]) for line in lines]
