"""The keys behind tokens: their files, key sets, kid, rotation, and those that are refused."""

import base64
import json
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, rsa
from jwt.algorithms import OKPAlgorithm, RSAAlgorithm

from support import default_authority
from support.features.refusals import assert_check_fails
from support.features.tokens import (ALGORITHMS, RSA_ALGORITHMS, key_setting, mint, private_pem,
                                     public_pem, signing_key)

PKCS1 = serialization.PublicFormat.PKCS1


def admits(broker, **options):
    """Asks several times, so that every worker is likely to answer."""
    token = mint(["a"], **options)
    statuses = {broker.subscribe("a", token=token).status for _ in range(4)}
    assert statuses in ({200}, {401})
    return statuses == {200}


def rsa_jwk(key, **fields):
    return {**json.loads(RSAAlgorithm.to_jwk(key.public_key())), **fields}


def ec_jwk(key, **fields):
    point, bits = key.public_key().public_numbers(), key.curve.key_size
    x, y = (base64.b64encode(value.to_bytes((bits + 7) // 8, "big")).decode()  # padded, as some do
            for value in (point.x, point.y))
    return {"kty": "EC", "crv": f"P-{bits}", "x": x, "y": y, **fields}


def test_keys_rotate_by_reload_and_open_streams_stay(start_broker):
    old, new = key_setting(kid="old"), key_setting(name="new", kid="new")
    by_new = {"key": signing_key("HS256", "new")}
    broker = start_broker({"auth.keys": [old]})
    token = mint(["a"])
    subscribers = [broker.subscribe("a", token=token) for _ in range(4)]
    assert not admits(broker, **by_new)

    broker.reload({"auth.keys": [old, new]})
    assert admits(broker) and admits(broker, **by_new)
    assert admits(broker, **by_new, header={"kid": "new"})
    assert not admits(broker, **by_new, header={"kid": "old"})
    assert not admits(broker, **by_new, header={"kid": "unknown"})

    assert {broker.subscribe("a", token=token).status for _ in range(4)} == {200}
    broker.reload({"auth.keys": [new]})
    assert {broker.subscribe("a", token=token).status for _ in range(4)} == {401}
    broker.publish("a", "x")
    assert [subscriber.data(1) for subscriber in subscribers] == [["x"]] * 4


def test_a_sandboxed_worker_can_start_openssl_when_a_reload_adds_keys(start_broker, folder):
    broker = start_broker(listeners=["plain"])
    broker.reload({"auth.keys": [key_setting(alg, folder=folder) for alg in ALGORITHMS]})
    assert all(admits(broker, alg=alg) for alg in ALGORITHMS)
    assert broker.subscribe("a").status == 401


def test_a_key_set_gives_its_signing_keys_and_skips_the_rest(start_broker, folder):
    for_encryption, edwards = signing_key("RS256", "other"), ed448.Ed448PrivateKey.generate()
    keys = [rsa_jwk(for_encryption, use="enc"), rsa_jwk(for_encryption, alg="RSA-OAEP"),
            rsa_jwk(for_encryption, alg="PS256"), rsa_jwk(for_encryption, key_ops=["wrapKey"]),
            {"kty": "EC", "crv": "P-384", "x": "AA", "y": "AA"}, {"kty": "future"},
            rsa_jwk(signing_key("RS256", "main"), kid="r", use="sig", x5c=["AA=="], x5t="AA"),
            ec_jwk(signing_key("ES256", "main"), kid="e", alg="ES256"),
            json.loads(OKPAlgorithm.to_jwk(signing_key("EdDSA", "main").public_key())),
            json.loads(OKPAlgorithm.to_jwk(edwards.public_key())),
            {"kty": "oct", "alg": "HS384",
             "k": base64.urlsafe_b64encode(signing_key("HS384", "main").encode()).decode()}]
    path = folder / "jwks.json"
    path.write_text(json.dumps({"keys": keys}, indent=1), encoding="utf-8-sig", newline="\r\n")
    broker = start_broker({"auth.jwks_file": str(path)})
    assert broker.subscribe("a").status == 401
    assert all(admits(broker, alg=alg) for alg in ("RS256", "ES256", "EdDSA", "HS384"))
    assert admits(broker, alg="EdDSA", key=edwards, header={"kid": "any"})
    assert admits(broker, alg="RS256", header={"kid": "r"})
    assert not admits(broker, alg="RS256", header={"kid": "e"})
    assert not admits(broker, alg="RS256", key=for_encryption)

    path.write_text(json.dumps({"keys": [rsa_jwk(for_encryption)]}))
    broker.reload()
    assert admits(broker, alg="RS256", key=for_encryption) and not admits(broker, alg="RS256")


def test_unusable_keys_in_a_set_are_skipped_and_logged_once(start_broker, folder):
    weak, good = rsa.generate_private_key(65537, 1024), ec_jwk(signing_key("ES384", "main"))
    keys = [rsa_jwk(weak, kid="weak"), {**good, "y": good["x"], "kid": "damaged"}, "text",
            {**good, "crv": "secp256k1", "kid": "other-curve"}, {**good, "alg": "ES256"},
            good, ec_jwk(signing_key("ES512", "main"))]
    (folder / "jwks.json").write_text(json.dumps({"keys": keys}))
    broker = start_broker({"auth.jwks_file": str(folder / "jwks.json")})
    assert admits(broker, alg="ES384") and admits(broker, alg="ES512")
    assert not admits(broker, alg="RS256", key=weak)
    assert broker.log.count("skipping keys[") == 5
    assert "keys[0] (kid weak), which is too weak" in broker.log
    result = broker.run("--check")
    assert result.returncode == 0 and "keys[1] (kid damaged)" in result.stderr


def test_an_rsa_key_in_a_set_verifies_its_alg_or_without_one_any_rsa_alg(start_broker, folder):
    named, unnamed = signing_key("RS256", "main"), signing_key("RS256", "other")
    (folder / "jwks.json").write_text(
        json.dumps({"keys": [rsa_jwk(named, alg="PS384"), rsa_jwk(unnamed)]}))
    broker = start_broker({"auth.jwks_file": str(folder / "jwks.json")})
    assert [alg for alg in RSA_ALGORITHMS if admits(broker, alg=alg, key=named)] == ["PS384"]
    assert all(admits(broker, alg=alg, key=unnamed) for alg in RSA_ALGORITHMS)


def test_an_edwards_key_verifies_under_both_of_its_names(start_broker, folder):
    names = ("EdDSA", "Ed25519")
    broker = start_broker({"auth.keys": [key_setting(alg, folder=folder) for alg in names]})
    for configured in names:
        key = signing_key(configured, "main")
        assert all(admits(broker, alg=alg, key=key) for alg in names)
        assert not admits(broker, alg="Ed448", key=key)


def test_key_files_may_have_a_bom_crlf_or_newline_or_be_certificates(start_broker, folder):
    (folder / "secret").write_text(signing_key("HS256", "main") + "\n")
    (folder / "rsa.pem").write_text(public_pem(signing_key("RS256", "main"), PKCS1),
                                    encoding="utf-8-sig", newline="\r\n")
    issued = default_authority().issue(folder)
    certified = serialization.load_pem_private_key(Path(issued["key"]).read_bytes(), None)
    broker = start_broker({"auth.keys": [{"alg": "HS256", "secret_file": "../secret"},
                                         {"alg": "RS256", "public_key_file": "../rsa.pem"},
                                         {"alg": "ES256", "public_key_file": issued["cert"]}]})
    assert admits(broker) and admits(broker, alg="RS256")
    assert admits(broker, alg="ES256", key=certified)


def test_check_refuses_weak_and_mistaken_keys(make_broker):
    broker = make_broker()
    good_rsa = signing_key("RS256", "main")
    for alg, field, content, cause in [
            ("HS256", "secret_file", "x" * 31 + "\n", "32"),
            ("HS512", "secret_file", "x" * 63, "64"),
            ("HS256", "secret_file", public_pem(good_rsa), "PEM"),
            ("RS256", "public_key_file", public_pem(rsa.generate_private_key(65537, 1024)), "2048"),
            ("RS256", "public_key_file", private_pem(good_rsa), "private key"),
            ("RS256", "public_key_file", public_pem(signing_key("ES256", "main")), "not an RSA"),
            ("ES256", "public_key_file", public_pem(ec.generate_private_key(ec.SECP384R1())), "P-256"),
            ("EdDSA", "public_key_file", public_pem(good_rsa), "Ed25519"),
            ("EdDSA", "public_key_file", "ssh-ed25519 AAAA", "PEM public key")]:
        (broker.folder / "key").write_text(content)
        broker.configure({"auth.keys": [{"alg": alg, field: "key"}]})
        assert_check_fails(broker, "auth.keys[0]", cause)


def test_check_refuses_a_key_set_that_is_damaged_weak_or_useless(make_broker):
    broker = make_broker({"auth.jwks_file": "jwks.json"})
    good = ec_jwk(signing_key("ES256", "main"))
    for content, cause in [
            ('{"keys":\n[', "line 2"), (json.dumps(good), "not a key set"),
            (json.dumps({"keys": [{**good, "use": "enc"}]}), "no signing key"),
            (json.dumps({"keys": [{**good, "y": good["x"]}]}), "a point on its curve"),
            (json.dumps({"keys": [good] * 257}), "keys[256] is one too many"),
            (json.dumps({"keys": [{"kty": "oct", "k": "c2hvcnQ"}]}), "too short"),
            (json.dumps({"keys": [rsa_jwk(signing_key("RS256", "main"), e="AQ")]}), "exponent")]:
        (broker.folder / "jwks.json").write_text(content)
        assert_check_fails(broker, "auth.jwks_file", cause)
