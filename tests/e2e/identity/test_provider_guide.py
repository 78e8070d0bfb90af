"""Runs docs/guides/identity-provider.md, with tokens in each provider's shape and a real provider."""

import contextlib
import json
import re
import time
import urllib.request
from urllib.parse import urlencode

import jwt
import pytest

from support import REPO, LineReader, node_command, reserve_port, spawn
from support.features.guides import run, snippets
from support.features.tokens import key_setting, mint, signing_key, subscribe_status
from support.servers.identity_provider import IdentityProvider

pytestmark = pytest.mark.plain_only

SETTINGS, *ENTRIES = (code for language, code in snippets("identity-provider.md")
                      if language == "json")
USER = "5b0c9f0e-6f3a-4c55-9d1e-0d6c1f6f7a10"

# In the guide's order: the claims apart from iss, exp and iat, and a topic for each template.
SHAPES = {
    "Keycloak": ({"aud": ["api", "account"], "sub": USER, "typ": "Bearer", "azp": "web", "acr": "1",
                  "realm_access": {"roles": ["offline_access", "editor"]}, "scope": "openid",
                  "resource_access": {"account": {"roles": ["view-profile"]}}},
                 [f"user/{USER}/a", "role/editor/a"]),
    "Auth0": ({"aud": ["https://api.example.com", "https://shop.eu.auth0.com/userinfo"],
               "sub": "auth0|42", "azp": "web", "scope": "openid", "org_id": "org_9ybs",
               "permissions": ["read:news"], "https://example.com/teams": ["red"]},
              ["user/auth0|42/a", "org/org_9ybs/a", "team/red/a"]),
    "Supabase": ({"aud": "authenticated", "sub": USER, "role": "authenticated", "aal": "aal1",
                  "phone": "", "is_anonymous": False, "user_metadata": {"org_id": "other"},
                  "app_metadata": {"provider": "email", "org_id": 7},
                  "amr": [{"method": "password", "timestamp": 1700000000}]},
                 [f"user/{USER}/a", "org/7/a"]),
    "Cognito": ({"aud": "your-app-client-id", "sub": USER, "token_use": "id",
                 "cognito:username": "ann", "cognito:groups": ["staff"], "auth_time": 1700000000},
                [f"user/{USER}/a", "group/staff/a"]),
    "Entra": ({"aud": "your-api-client-id", "sub": "HKZpfaHyWadeOouYlitjrI-KffTm222X5rrV3xDqfKQ",
               "oid": USER, "tid": "your-tenant-id", "ver": "2.0", "roles": ["Reader"],
               "nbf": 1700000000, "scp": "access_as_user"},
              [f"user/{USER}/a", "role/Reader/a"]),
    "Firebase": ({"aud": "your-project", "sub": "Xk2fQ", "user_id": "Xk2fQ", "auth_time": 1700000000,
                  "firebase": {"identities": {}, "sign_in_provider": "password"}},
                 ["user/Xk2fQ/a"]),
}


def test_each_providers_entry_accepts_tokens_in_its_shape(start_broker):
    with contextlib.ExitStack() as servers:
        providers, entries = [], []
        for name, code in zip(SHAPES, ENTRIES, strict=True):
            provider = servers.enter_context(IdentityProvider("ES256" if name == "Supabase" else "RS256"))
            entry = json.loads(code)
            for key in entry.keys() & {"issuer", "jwks_url"}:
                entry[key] = re.sub(r"^https://[^/]+", provider.url, entry[key])
            provider.issuer = entry["issuer"]
            providers.append(provider)
            entries.append(entry)
        broker = start_broker({"auth.issuers": entries})
        tokens = [provider.token(iat=int(time.time()), **claims)
                  for provider, (claims, _) in zip(providers, SHAPES.values())]
        for token, (name, (_, topics)) in zip(tokens, SHAPES.items()):
            assert subscribe_status(broker, token, *topics) == 200, name
            assert subscribe_status(broker, token, "org/other/a") == 403, name

    legacy = {**entries[2], "jwks_url": None, "keys": [key_setting()]}
    broker.reload({"auth.issuers": [legacy]})
    claims, topics = SHAPES["Supabase"]
    assert subscribe_status(broker, mint(iss=legacy["issuer"], sse=None, **claims), *topics) == 200


OIDC_PROVIDER = """
import Provider from "oidc-provider";
const [port, key] = process.argv.slice(1);
new Provider(`http://127.0.0.1:${port}`, {
  jwks: {keys: [JSON.parse(key)]},
  clients: [{client_id: "ann", client_secret: "secret", grant_types: ["client_credentials"],
             redirect_uris: [], response_types: [], token_endpoint_auth_method: "client_secret_post"}],
  extraTokenClaims: () => ({org_id: "acme"}),
  features: {
    clientCredentials: {enabled: true},
    resourceIndicators: {
      defaultResource: () => "urn:api",
      getResourceServerInfo: () => ({scope: "", audience: "api", accessTokenFormat: "jwt"}),
    },
  },
}).listen(port, "127.0.0.1", () => console.log("listening"));
"""


@contextlib.contextmanager
def token_from_oidc_provider(port, kid):
    key = {**json.loads(jwt.algorithms.RSAAlgorithm.to_jwk(signing_key("RS256", kid))), "kid": kid}
    del key["key_ops"]
    with spawn(node_command(OIDC_PROVIDER, str(port), json.dumps(key)),
               cwd=REPO / "tests/node") as process:
        lines = LineReader(process.stdout)
        while lines.line() != "listening":
            pass
        form = urlencode({"grant_type": "client_credentials", "client_id": "ann",
                          "client_secret": "secret"}).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/token", form) as response:
            yield json.load(response)["access_token"]


def test_a_real_providers_tokens_work_across_its_key_rotation(start_broker):
    port = reserve_port("127.0.0.1")
    settings = json.loads(SETTINGS.replace("https://id.example.com", f"http://127.0.0.1:{port}"))
    command = dict(snippets("identity-provider.md"))["sh"]
    with token_from_oidc_provider(port, "first") as old:
        broker = start_broker(settings)
        run("sh", command, BROKER=broker.url(), TOKEN=old, SUBJECT="ann").check_returncode()
    assert run("sh", command, BROKER=broker.url(), TOKEN=old, SUBJECT="bob").returncode != 0
    with token_from_oidc_provider(port, "second") as new:
        subscriber = broker.subscribe("user/ann/inbox", "org/acme/news", token=new)
    broker.publish("org/acme/news", "hello")
    assert subscriber.data(1) == ["hello"]
    assert subscribe_status(broker, old, "user/ann/inbox") == 401
