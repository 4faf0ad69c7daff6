"""oidc-provider-mock, served on loopback."""

from contextlib import contextmanager
from datetime import timedelta
from operator import attrgetter, itemgetter
from threading import Thread
from time import time
from types import SimpleNamespace

import flask
import oidc_provider_mock
import pytest
from authlib.oauth2.rfc6749 import OAuth2Request
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server

TOKEN_SECONDS = 1


def _adapt_to_authlib(patch):
    """Version 0.3.4 uses names that Authlib 1.10 has dropped. These pass its own values on under the new ones."""

    def claims(grant, client):
        config = grant.get_jwt_config(None)
        return {"iss": config["iss"], "exp": int(time()) + config["exp"]}

    for name in "redirect_uri", "data":
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", claims)
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda grant, _: grant.get_jwt_config(None)["key"])
    patch.setattr(OpenIDCode, "get_client_algorithm", lambda grant, _: grant.get_jwt_config(None)["alg"], raising=False)


@contextmanager
def running(accounts, redirect_uri):
    """Gives its `url` and the registered `client`. Setting `fault` makes it "down", or see a "wrong secret"."""
    users = [oidc_provider_mock.User(sub=sub, claims=claims) for sub, claims in accounts.items()]
    lifetime = timedelta(seconds=TOKEN_SECONDS)
    app = oidc_provider_mock.app(require_client_registration=True, access_token_max_age=lifetime, user_claims=users)
    app.wsgi_app, provider = app.wsgi_app.app, SimpleNamespace(fault=None)  # without its debugger

    @app.before_request
    def fail():
        if provider.fault == "down":
            flask.abort(503)
        if provider.fault == "wrong secret":
            flask.request.environ.pop("HTTP_AUTHORIZATION", None)

    client = app.test_client().post("/oauth2/clients", json={"redirect_uris": [redirect_uri]}).json
    server = make_server("127.0.0.1", 0, app, threaded=True)
    provider.url, provider.client = (
        f"http://127.0.0.1:{server.server_port}",
        itemgetter("client_id", "client_secret")(client),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        _adapt_to_authlib(patch)
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            server.shutdown()
