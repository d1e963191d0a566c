"""Every request goes to a server on loopback. 127.0.0.2 plays the public internet."""

import asyncio
import base64
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.shield import fetch, media

PICTURE = "data:image/png;base64," + base64.b64encode(b"picture").decode()
is_public = fetch.is_public


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        _path, redirects, target = self.path.partition("?to=")
        self.send_response(302 if redirects else 404 if "missing" in self.path else 200)
        self.send_header("Location", unquote(target) or self.path)
        self.send_header("Content-Type", "image/png")
        self.end_headers()
        self.wfile.write(b"picture")

    def log_message(self, *_words):
        pass


def serving(address, port=0):
    with ThreadingHTTPServer((address, port), Handler) as server:
        server.asked, server.url = [], f"http://{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def private():
    yield from serving("127.0.0.1")


@pytest.fixture
def public(private):
    yield from serving("127.0.0.2", private.server_port)


@pytest.fixture(autouse=True)
def world(monkeypatch):
    monkeypatch.setattr(fetch, "is_public", lambda address: address == "127.0.0.2" or is_public(address))
    monkeypatch.setattr(socket, "getaddrinfo", socket.getaddrinfo)  # which puts it back afterwards
    monkeypatch.setenv("no_proxy", "*")


def inline(source, **rules):
    return media.inline(source, "image", {"private": [], "only": [], "most_bytes": 0, **rules})


def test_a_public_url_becomes_inline_data_also_after_a_redirect(public):
    assert inline(f"{public.url}/a.png") == inline(f"{public.url}/?to=/a.png") == PICTURE


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "0.0.0.0", "[::ffff:127.0.0.1]", "127.0.0.2@127.0.0.1"]
)
def test_the_hosts_own_network_is_never_asked(public, private, host):
    url = f"http://{host}:{private.server_port}/a.png"
    for source in (url, f"{public.url}/?to={url}"):
        with pytest.raises(ValueError, match="not public"):
            inline(source)
    assert private.asked == []


def test_a_name_cannot_change_its_address_after_the_check(public, private, monkeypatch):
    answers, look_up = iter(["127.0.0.2"]), fetch._look_up
    monkeypatch.setattr(
        fetch, "_look_up", lambda _name, *rest, **keys: look_up(next(answers, "127.0.0.1"), *rest, **keys)
    )
    assert inline(f"http://shifty.invalid:{private.server_port}/a.png") == PICTURE
    assert (public.asked, private.asked) == (["/a.png"], [])


def test_a_proxy_is_used_but_not_for_a_private_address(public, private, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", private.url)
    assert inline(f"{public.url}/a.png") == PICTURE
    with pytest.raises(ValueError, match="not public"):
        inline(f"{private.url}/b.png")
    assert private.asked == [f"{public.url}/a.png"]


@pytest.mark.parametrize(
    "rules", [{"private": ["localhost"]}, {"private": ["127.0.0.0/31", "::1/128"]}, {"only": ["localhost"]}]
)
def test_a_service_can_allow_a_private_host(private, rules):
    assert inline(f"http://localhost:{private.server_port}/a.png", **rules) == PICTURE


def test_sglangs_own_limits_still_hold(public):
    with pytest.raises(ValueError, match="not allowed"):
        inline(public.url, only=["elsewhere.invalid"])
    with pytest.raises(ValueError, match="larger than 6 bytes"):
        inline(public.url, most_bytes=6)


@pytest.mark.parametrize(
    ("path", "said"), [("/missing", "404"), ("/?to=", "redirects"), ("/?to=file:///a", "only from")]
)
def test_a_bad_url_is_the_callers_mistake(public, path, said):
    with pytest.raises(ValueError, match=said):
        inline(public.url + path)


@pytest.mark.parametrize("source", ["/srv/a.png", "file:///srv/a", "a.png", " http://a", "FILE:///a", "concat:a|b", ""])
def test_a_file_cannot_be_named(source):
    with pytest.raises(ValueError, match="Files of the server"):
        inline(source)


def test_a_path_that_is_also_base64_is_only_data():
    assert inline("/srv/picture") == "data:image/unknown;base64,/srv/picture"


@pytest.mark.parametrize(
    "address",
    [
        *("10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "224.0.0.1", "240.0.0.1", "::1", "::"),
        *("fd00::1", "fe80::1", "fec0::1", "ff0e::1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_what_is_not_public(address):
    assert not is_public(address)


def test_what_is_public():
    assert all(map(is_public, ("93.184.215.14", "2606:2800:21f::1", "64:ff9b::93.184.215.14")))


@dataclass
class Item:
    url: str
    detail: str = "low"


def processed(*words, **keys):
    class Processor:
        async def process_mm_data_async(self, image_data, request_obj=None, *args, **kwargs):
            return image_data, request_obj, kwargs

    module = SimpleNamespace(get_mm_processor=Processor)
    media.guard({"private": [], "only": [], "most_bytes": 0}, module)
    return asyncio.run(module.get_mm_processor().process_mm_data_async(*words, **keys))


def test_a_processor_gets_only_inline_data_in_the_shape_that_it_was_given(public):
    images = [Item(public.url), {"url": public.url, "format": "x"}, [PICTURE, b"bytes"]]
    request = SimpleNamespace(image_data=images, video_data=public.url, audio_data=None)
    given, request, rest = processed(image_data=images, request_obj=request, input_text="/srv/a.png")
    assert given == request.image_data == [Item(PICTURE), {"url": PICTURE, "format": "x"}, [PICTURE, b"bytes"]]
    assert request.video_data.startswith("data:video/") and rest == {"input_text": "/srv/a.png"}
    assert len(public.asked) == 3


@pytest.mark.parametrize("kind", ["audio", "video"])
@pytest.mark.parametrize(
    "text", [b"#EXTM3U\n#EXTINF:1,\n/srv/a.ts", b"ID3" + bytes(9000) + b"ffconcat version 1.0\nfile a"]
)
def test_nor_can_a_playlist_name_one(kind, text):
    encoded = base64.b64encode(text).decode()
    for source in (encoded, f"data:{kind}/mp4;base64,{encoded}"):
        with pytest.raises(ValueError, match="is a playlist"):
            processed(None, **{f"{kind}_data": [source]})


@pytest.mark.parametrize("kind", media.KINDS)
def test_each_kind_is_checked_wherever_it_stands(kind):
    named = {f"{kind}_data": [Item(["/srv/a.b"])]}
    for keys in (named, {"request_obj": SimpleNamespace(**named)}):
        with pytest.raises(ValueError, match=f"The {kind} must be"):
            processed(**{"image_data": None, **keys})
