"""Gates over HTTPS."""

import ssl
import subprocess

from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates.catalog import run_gate

from tests.doubles.engine_double.core import Engine
from tests.doubles.engine_double.web import Server
from tests.unit.proof.gates.rig import serving


def test_a_certificate_is_trusted_only_through_ca_file(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    command = ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = Server(Engine(["--port", "0", "--served-model-name", "demo"]))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server) as plain:
        url = plain.replace("http:", "https:")
        trusted = run_gate("health", Target(url, "demo", ca_file=str(certificate)))
        unknown = run_gate("health", Target(url, "demo"))
    assert trusted["passed"], trusted["msg"]
    assert "TLS failed" in unknown["msg"]
