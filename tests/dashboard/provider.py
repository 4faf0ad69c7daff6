"""A small OpenID Connect provider on loopback, which signs in whoever the test says."""

import json
import secrets
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT, SECRET = "heartgraph", "client-secret"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(2048, {"kid": "only"})
        self.claims = {}
        """What the next ID token says, on top of a valid one's claims."""
        self.nonces = {}

    def metadata(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "jwks_uri": f"{self.url}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
        }

    def id_token(self, code):
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT, "sub": "account-1", "iat": now, "exp": now + 3600}
        claims |= {"nonce": self.nonces.pop(code), "email_verified": True} | self.claims
        return jwt.encode({"alg": "RS256", "kid": "only"}, claims, self.key)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            query, code = dict(parse_qsl(url.query)), secrets.token_hex()
            provider.nonces[code] = query["nonce"]
            self.reply(302, Location=f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}")
        elif url.path == "/keys":
            self.reply(200, {"keys": [provider.key.as_dict(private=False)]})
        else:
            self.reply(200, provider.metadata())

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.headers["Authorization"] == f"Basic {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}":
            token = self.server.id_token(form["code"])
            self.reply(200, {"access_token": "unused", "token_type": "Bearer", "id_token": token})
        else:
            self.reply(401, {"error": "invalid_client"})

    def reply(self, status, content=None, **headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def running():
    with Provider() as provider:
        Thread(target=provider.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
