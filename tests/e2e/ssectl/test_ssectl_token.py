"""ssectl token and ssectl revoke."""

import jwt
import pytest

from support import DEADLINE, spawn
from support.features.tokens import ALGORITHMS, private_pem, signing_key

SECRET = "0123456789abcdef" * 4


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_an_independent_library_verifies_a_minted_token(make_broker, folder, alg):
    path = folder / "key"
    if not alg.startswith("HS"):
        key = signing_key(alg, "main")
        path.write_text(private_pem(key))
        arguments, verifier = ["--private-key", path], key.public_key()
        if alg not in ("RS256", "ES256", "ES384", "ES512", "EdDSA"):
            arguments += ["--alg", alg]
    else:
        path.write_text(SECRET + "\r\n")
        arguments, verifier = ["--secret-file", path, "--alg", alg], SECRET
    token = make_broker().ssectl("token", 'a"b', *arguments, "--subscribe", "a/*", "--subscribe", "b",
                                 "--publish", "c", "--for", "5m", "--kid", "k").stdout.strip()
    claims = jwt.decode(token, verifier, algorithms=[alg])
    assert claims["sub"] == 'a"b' and claims["exp"] - claims["iat"] == 300
    assert claims["sse"] == {"subscribe": ["a/*", "b"], "publish": ["c"]}
    assert jwt.get_unverified_header(token)["kid"] == "k"


def test_token_refuses_a_key_that_the_broker_would_not_take(make_broker, folder):
    broker = make_broker()
    (folder / "short").write_text("hunter2\n")
    for arguments, words in ((["--secret-file", folder / "short"], "at least 32 bytes"),
                             (["--secret-file", broker.ca_file], "use --private-key"),
                             (["--private-key", broker.ca_file], "no private key"),
                             (["--config", broker.config_file], "has no secret")):
        result = broker.ssectl("token", *arguments)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


# With a second worker, tail could reconnect to it during the revocation, and be counted twice.
@pytest.mark.config({"workers": 1, "retry": "20ms", "auth": {"issuer": "us", "audience": "sse", "keys": [
    {"alg": "HS384", "kid": "k", "secret": SECRET}]}})
def test_a_token_from_the_configuration_works_until_it_is_revoked(broker):
    assert broker.subscribe("a").status == 401
    token_file = broker.folder / "token"
    minted = broker.ssectl("token", "user-1", "--config", broker.config_file, "--subscribe", "a")
    token_file.write_text(minted.stdout)
    with spawn(broker.ssectl_command("tail", "a", "--token-file", token_file)) as tail:
        broker.wait_live(1)
        assert "user-1" in broker.ssectl("streams").stdout
        assert broker.ssectl("revoke", "user-1", "--for", "1m").stdout == "revoked; closed 1 stream\n"
        assert tail.wait(DEADLINE) == 1
