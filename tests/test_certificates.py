import ssl

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from drivenorm.errors import UserError
from drivenorm.mqtt.broker import cloud_broker, local_broker
from drivenorm.settings import Settings
from support.processes import refusal


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    own = authority.issue_cert("car")
    cert, key = own.cert_chain_pems[0].bytes(), own.private_key_pem.bytes()
    files = {
        "cert": cert,
        "key": key,
        "both": key + cert,
        "other": authority.private_key_pem.bytes(),
        "rsa": trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes(),
        "locked": pem.load_pem_private_key(key, None).private_bytes(
            pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(b"sesame")
        ),
        "der": ssl.PEM_cert_to_DER_cert(cert.decode()),
        "cut cert": cert[:200],
        "cut key": key[:100],
        "empty": b"",
        "text": b"<html>",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.mark.parametrize(("role", "broker"), [("cloud", cloud_broker), ("broker", local_broker)])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ca": "absent"}, "ca: cannot read .*No such file"),
        ({"ca": "key"}, "ca: .* no certificate, but .* PRIVATE KEY"),
        ({"ca": "der"}, "ca: .* DER"),
        ({"ca": "empty"}, "ca: .* is empty"),
        ({"ca": "text"}, "ca: .* no certificate in PEM"),
        ({"cert": "key", "key": "cert"}, "cert: .* no certificate, but"),
        ({"cert": "cut cert", "key": "key"}, "cert: .* damaged"),
        ({"cert": "cert"}, "cert: .* no private key: set"),
        ({"key": "key"}, "key needs"),
        ({"cert": "cert", "key": "absent"}, "key: cannot read"),
        ({"cert": "cert", "key": "cert"}, "key: .* no private key, but .* CERTIFICATE"),
        ({"cert": "cert", "key": "cut key"}, "key: .* damaged"),
        ({"cert": "cert", "key": "other"}, "key: .* does not belong"),
        ({"cert": "cert", "key": "rsa"}, "key: .* does not belong"),
        ({"cert": "cert", "key": "locked"}, "key: .* passphrase"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(folder, role, broker, files, message):
    given = {f"{role}_{kind}": folder / name for kind, name in files.items()}
    with pytest.raises(UserError, match=f"^{role}_{message}"):
        broker(Settings(**{role: "mqtts://127.0.0.1"}, **given))


def test_one_file_may_hold_both(folder):
    assert cloud_broker(
        Settings(cloud="mqtts://127.0.0.1", cloud_cert=folder / "both")
    ).tls_context()


def test_the_dashboard_names_the_cause_too(folder, tmp_path):
    files = "--set", f"dashboard_cert={folder}/cert", "--set", f"dashboard_key={folder}/locked"
    assert "holds a key with a passphrase" in refusal("dashboard", "--state", tmp_path, *files)
