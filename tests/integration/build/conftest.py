import http.server
import ssl
import subprocess
import threading

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import uv

from tests.doubles import wheelhouse


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    return wheelhouse.make(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(scope="session")
def program(wheels, tmp_path_factory):
    return uv.ensure_uv(Layout(opt=tmp_path_factory.mktemp("uv")), {"find_links": [wheels]})


@pytest.fixture
def layout(tmp_path, program):
    """Roots that have uv already, which saves unpacking it for each test."""
    (tmp_path / "opt" / "uv").mkdir(parents=True)
    (tmp_path / "opt" / "uv" / uv.VERSION).symlink_to(program.parent)
    return Layout(opt=tmp_path / "opt", state=tmp_path / "state", cache=tmp_path / "cache")


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A private CA's file, and the key and certificate that it signed for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-subj /CN=server -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for words in ("-subj /CN=ca -keyout ca.key -out ca.pem", f"{leaf} -CA ca.pem -CAkey ca.key -keyout key -out cert"):
        subprocess.run(f"{request} {words}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture
def serve(certificate):
    """Start a server on loopback. `answer(request)` gives status, headers and body; `seen` lists the paths asked."""
    servers = []

    def start(answer, tls=False):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append(self.path)
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.with_name("cert"), certificate.with_name("key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
