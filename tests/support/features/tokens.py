"""Keys and tokens made by python3-jwt and python3-cryptography, not by the broker's code."""

import functools
import time

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

RSA_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_GENERATORS = {**dict.fromkeys(RSA_ALGORITHMS, lambda: rsa.generate_private_key(65537, 2048)),
               "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
               "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
               "ES512": lambda: ec.generate_private_key(ec.SECP521R1()),
               "EdDSA": ed25519.Ed25519PrivateKey.generate,
               "Ed25519": ed25519.Ed25519PrivateKey.generate,
               "Ed448": ed448.Ed448PrivateKey.generate}
ALGORITHMS = ("HS256", "HS384", "HS512", *_GENERATORS)

# python3-jwt has EdDSA only under its older name.
for _name in ("Ed25519", "Ed448"):
    jwt.register_algorithm(_name, jwt.algorithms.OKPAlgorithm())


@functools.cache
def signing_key(alg, name):
    """A secret or a private key; the same one for the same arguments."""
    if alg in _GENERATORS:
        return _GENERATORS[alg]()
    return f"{name} {alg} ".ljust(int(alg[2:]) // 8, "x")


def public_pem(private_key, form=serialization.PublicFormat.SubjectPublicKeyInfo):
    return private_key.public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def key_setting(alg="HS256", name="main", folder=None, **fields):
    """An entry for auth.keys. A public key is written into `folder`."""
    if alg not in _GENERATORS:
        return {"alg": alg, "secret": signing_key(alg, name), **fields}
    path = folder / f"{name}-{alg}.pem"
    path.write_text(public_pem(signing_key(alg, name)))
    return {"alg": alg, "public_key_file": str(path), **fields}


def mint(subscribe=(), publish=(), *, alg="HS256", key=None, header=None, **claims):
    """Good for ten minutes under key_setting(alg). A claim whose value is None is left out."""
    claims = {"exp": int(time.time()) + 600,
              "sse": {"subscribe": list(subscribe), "publish": list(publish)}, **claims}
    return jwt.encode({name: value for name, value in claims.items() if value is not None},
                      key or signing_key(alg, "main"), alg, header)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def private_pem(key, encryption=serialization.NoEncryption()):
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                             encryption).decode()


def subscribe_status(broker, token, *topics, **options):
    """The HTTP status of a subscription with this token, to topic "a" by default."""
    subscriber = broker.subscribe(*topics or ["a"], token=token, **options)
    subscriber.close()
    return subscriber.status


def retry_with_later_expiry(attempt):
    """Calls attempt(exp) with a time just ahead, and returns its first true result. On a loaded
    machine the token may expire too soon to be used, so each further attempt gets more time."""
    for seconds in 0.25, 1, 4:
        if result := attempt(time.time() + seconds):
            return result
    raise AssertionError(f"even a token that lasts {seconds} s could not be used")
