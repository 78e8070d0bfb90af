"""A throwaway certificate authority: a root, an intermediate, and server certificates."""

import datetime
import functools
import ipaddress
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
LOOPBACK_NAMES = x509.SubjectAlternativeName([
    x509.DNSName("localhost"),
    x509.IPAddress(ipaddress.ip_address("127.0.0.1")),
    x509.IPAddress(ipaddress.ip_address("::1")),
])


def _certify(name, extension, issuer=None, key=None, days=1):
    """A (certificate, key) pair, signed by the pair `issuer` or else by itself."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer_name, issuer_key = (issuer[0].subject, issuer[1]) if issuer else (subject, key)
    now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(),
                                      x509.random_serial_number(), now - day, now + days * day)
    return builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256()), key


class Authority:
    """Clients trust the root alone, so a server is verified only if it sends its whole chain."""

    def __init__(self):
        may_sign = x509.BasicConstraints(ca=True, path_length=None)
        root = _certify("test root", may_sign)
        self._intermediate = _certify("test intermediate", may_sign, root)
        self.root_pem = root[0].public_bytes(PEM).decode()

    def issue(self, folder, name="localhost", key=None, hosts=None, days=1):
        """Writes NAME.crt and NAME.key, for `hosts` or loopback. Returns a listener's `tls`."""
        names = x509.SubjectAlternativeName(map(x509.DNSName, hosts)) if hosts else LOOPBACK_NAMES
        certificate, key = _certify(name, names, self._intermediate, key, days)
        chain_file, key_file = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
        chain_file.write_bytes(certificate.public_bytes(PEM)
                               + self._intermediate[0].public_bytes(PEM))
        key_file.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                               serialization.NoEncryption()))
        return {"cert": str(chain_file), "key": str(key_file)}

    def client_context(self, *alpn):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.root_pem)
        if alpn:
            context.set_alpn_protocols(alpn)
        return context


@functools.cache
def default_authority():
    """The authority that brokers get their certificates from, and that clients trust."""
    return Authority()
