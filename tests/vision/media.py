"""What a caller's image URL reaches in real SGLang with the shield. Both servers are on loopback."""

import base64
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import pictures

from tests.rig.cpu_engine import forward
from tests.vision.replay import MODEL

ALLOWED = "127.0.0.2"
INLINE = pictures.Canvas().part()["image_url"]["url"]
PNG = base64.b64decode(INLINE.partition(",")[2])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        target = self.path.partition("?to=")[2]
        self.send_response(302 if target else 200)
        self.send_header("Location", target)
        self.end_headers()
        self.wfile.write(PNG)


def serve(address):
    server = ThreadingHTTPServer((address, 0), Handler)
    server.asked, server.url = 0, f"http://{address}:{server.server_port}/a.png"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def ask(port, url, **fields):
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What colour is it?"}]
    body = {"model": MODEL, "messages": [{"role": "user", "content": content}], "max_tokens": 4, "temperature": 0}
    reply = forward(port, "/v1/chat/completions", json.dumps({**body, **fields}))
    print(url[:60], fields, reply["status"], reply["body"][:200])
    return reply


def check_the_shield(port):
    allowed, private = serve(ALLOWED), serve("127.0.0.1")
    good = [json.loads(ask(port, url)["body"]) for url in (INLINE, INLINE.partition(",")[2], allowed.url)]
    assert len({(each["choices"][0]["message"]["content"], each["usage"]["prompt_tokens"]) for each in good}) == 1
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        file.write(PNG), file.flush()
        for url in (file.name, f"file://{file.name}", private.url, f"{allowed.url}?to={private.url}"):
            assert [ask(port, url, stream=stream)["status"] for stream in (False, True)] == [400, 400]
    assert private.asked == 0
