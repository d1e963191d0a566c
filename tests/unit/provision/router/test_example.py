"""The closing curl line names what the router's certificate names."""

import subprocess

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.example import arguments_for

URL = "https://gpu1:8443/v1/models"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("DNS:other,DNS:GPU1", [URL]),
        ("DNS:llm.example.test", ["--connect-to", "::gpu1:8443", "https://llm.example.test:8443/v1/models"]),
        ("DNS:*.example.test", ["--connect-to", "::gpu1:8443", "https://any.example.test:8443/v1/models"]),
        ("IP:127.0.0.1", ["--connect-to", "::gpu1:8443", "https://127.0.0.1:8443/v1/models"]),
        ("", ["--connect-to", "::gpu1:8443", "https://common:8443/v1/models"]),
    ],
)
def test_curl_is_given_a_name_in_the_certificate_and_trusts_a_private_one(tmp_path, names, expected):
    certificate, request = str(tmp_path / "c.pem"), "openssl req -x509 -newkey ed25519 -nodes -subj /CN=common"
    extension = ["-addext", f"subjectAltName={names}"] if names else []
    command = [*request.split(), *extension, "-keyout", tmp_path / "k.pem", "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    assert arguments_for(certificate, URL) == ["--cacert", certificate, *expected]


def test_a_certificate_that_cannot_be_read_leaves_the_plain_url(tmp_path):
    assert arguments_for(str(tmp_path / "gone.pem"), URL) == [URL]
