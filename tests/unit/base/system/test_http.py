import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.system import http


class Echo(BaseHTTPRequestHandler):
    """Answers with the path and the credentials that it got; /to?URL redirects, and /loop does so for ever."""

    def do_GET(self):
        parts = urlsplit(self.path)
        self.send_response({"/to": 302, "/loop": 302, "/gone": 404}.get(parts.path, 200))
        self.send_header("Location", parts.query or "/loop")
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())


@pytest.fixture
def url(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_login_is_sent_and_follows_no_redirect(url):
    private = url.replace("://", "://me:p%40ss@")
    assert http.Network().fetch(f"{private}/a")[2:] == (b"/a Basic bWU6cEBzcw==", f"{url}/a")
    assert http.Network().fetch(f"{private}/to?/a").body == b"/a None"
    assert http.Network().fetch(f"{url}/to?/a", {"Authorization": "Bearer k"}).body == b"/a None"


def test_the_users_proxy_is_taken_but_never_to_an_engine(url, monkeypatch):
    assert http.Network({"HTTP_PROXY": url}).fetch(f"{url}/a").body == f"{url}/a None".encode()
    monkeypatch.setenv("http_proxy", url)
    assert http.Network({"NO_PROXY": "127.0.0.1"}).fetch(f"{url}/a").body == b"/a None"
    assert http.ask(f"{url}/a", "k", 5).body == b"/a Bearer k"
    assert http.ask(f"{url}/to?/a", "k", 5).status == 302


def test_a_file_can_be_named_by_the_user_but_not_by_a_server(url, tmp_path):
    (tmp_path / "key").write_text("mine")
    assert http.download((tmp_path / "key").as_uri()) == b"mine"
    with pytest.raises(http.Unreachable, match="not an HTTP address"):
        http.download(f"{url}/to?{(tmp_path / 'key').as_uri()}")


@pytest.mark.parametrize(("path", "cause"), [("/gone", "status 404"), ("/loop", "without end")])
def test_a_download_that_brings_no_file_says_why(url, path, cause):
    with pytest.raises(http.Unreachable, match=cause):
        http.download(url + path)


def test_a_key_that_cannot_be_sent_is_not_quoted(url):
    with pytest.raises(http.Unreachable) as failure:
        http.ask(url, "SECRET\nx", 5)
    assert "SECRET" not in str(failure.value)
