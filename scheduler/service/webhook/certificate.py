"""A replica's serving certificate. It is its own authority, and its key never leaves the process."""

import ipaddress
import math
import ssl
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SWITCH_AFTER_SECONDS = 6.0  # For every API server and replica to have read a new certificate.
_BACKDATED_SECONDS = 86400  # The API server's clock may be behind ours.


class Certificates:
    """The one that is served, and the one before or after it. A new one is trusted for a while before it is served."""

    def __init__(self, hosts: Sequence[str], lifetime: float, now: float) -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._hosts = hosts
        self._lifetime = lifetime
        self._certificates: list[bytes] = []
        self._unserved_key: bytes | None = None
        self._trusted_at = math.inf
        self._issue(now)
        self._serve()

    @property
    def bundle(self) -> bytes:
        return b"".join(self._certificates)

    def renew_if_due(self, now: float) -> None:
        if self._unserved_key is None and now > expiry(self.bundle) - self._lifetime * 2 / 3:
            self._issue(now)

    def note_trusted(self, now: float) -> bool:
        """The configuration holds `bundle`. Returns whether the new certificate is served from now on."""
        self._trusted_at = min(self._trusted_at, now)
        if switches := self._unserved_key is not None and now >= self._trusted_at + SWITCH_AFTER_SECONDS:
            self._serve()
        return switches

    def _issue(self, now: float) -> None:
        key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"podberth-{serial:x}")])
        start, end = (datetime.fromtimestamp(at, UTC) for at in (now - _BACKDATED_SECONDS, now + self._lifetime))
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), serial, start, end)
            .add_extension(x509.SubjectAlternativeName(map(_general_name, self._hosts)), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(key, hashes.SHA256())
        )
        self._certificates = [*self._certificates[-1:], certificate.public_bytes(serialization.Encoding.PEM)]
        self._trusted_at = math.inf
        self._unserved_key = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def _serve(self) -> None:
        assert self._unserved_key
        with tempfile.TemporaryDirectory() as private:  # `ssl` reads keys from files only.
            (chain := Path(private, "webhook.pem")).write_bytes(self._certificates[-1] + self._unserved_key)
            self.tls.load_cert_chain(chain)
        self._unserved_key = None


@lru_cache(maxsize=32)
def expiry(bundle: bytes) -> float:
    """Of the certificate that lasts longest, in Unix seconds. 0 for a bundle that cannot be read."""
    try:
        return max(it.not_valid_after_utc.timestamp() for it in x509.load_pem_x509_certificates(bundle))
    except ValueError:
        return 0


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
