"""Loads TLS certificates and keys. OpenSSL says only "PEM lib", so this finds the cause."""

import re
import ssl
from pathlib import Path

from drivenorm.errors import UserError

_MOST_BYTES = 2**20
_LABEL = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----")
_MISMATCHES = ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED")


def client_context(
    role: str, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext:
    """`role` is the start of the settings' names, as in `cloud_ca`."""
    context = _trusting(f"{role}_ca", ca)
    load_identity(context, role, cert, key)
    return context


def load_identity(context: ssl.SSLContext, role: str, cert: Path | None, key: Path | None) -> None:
    """Without `key`, the certificate's file holds the key too."""
    if not cert:
        if key:
            raise UserError(f"{role}_key needs {role}_cert")
        return
    try:
        context.load_cert_chain(cert, key, password=lambda: "")  # or OpenSSL would prompt for one
    except OSError as error:
        _trusting(f"{role}_cert", cert)
        raise UserError(_why_no_identity(role, cert, key, error)) from None


def _trusting(setting: str, path: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=path)
    except OSError:
        if path is None:
            raise
        cause = _why_not("CERTIFICATE", _read(setting, path))
        raise UserError(f"{setting}: {path} {cause}") from None


def _why_no_identity(role: str, cert: Path, key: Path | None, error: OSError) -> str:
    setting, path = (f"{role}_key", key) if key else (f"{role}_cert", cert)
    reason, content = getattr(error, "reason", None) or "", _read(setting, path)
    if reason.endswith(("TOO_SMALL", "TOO_WEAK")):
        return f"{role}_cert: {cert} has too short a key or too weak a signature: issue a new one"
    if reason in _MISMATCHES:
        cause = f"holds a key that does not belong to the first certificate in {cert}"
    elif b"ENCRYPTED" in content:
        cause = "holds a key with a passphrase: remove that with `openssl pkey -in OLD -out NEW`"
    elif not key and b"PRIVATE KEY" not in content:
        cause = f"holds no private key: set {role}_key"
    else:
        cause = _why_not("PRIVATE KEY", content)
    return f"{setting}: {path} {cause}"


def _why_not(wanted: str, content: bytes) -> str:
    labels, name = [label.decode() for label in _LABEL.findall(content)], wanted.lower()
    if any(label.endswith(wanted) for label in labels):
        return f"holds a {name} that is damaged or not plain PEM: copy or export it again"
    if labels:
        return f"holds no {name}, but a PEM block of type {labels[0]}"
    if not content.strip():
        return "is empty"
    if content[:1] == b"\x30" and content[1:2] >= b"\x80":  # an ASN.1 sequence
        return "seems to be DER or PKCS#12: convert it to PEM with openssl"
    return f"holds no {name} in PEM, which starts with a line -----BEGIN {wanted}-----"


def _read(setting: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError as error:
        raise UserError(f"{setting}: cannot read {path}: {error.strerror}") from None
