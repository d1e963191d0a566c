"""Servers for the gates' tests, in this process."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.hearth.sglang.plugins.module_utils.model.target import Target

from tests.doubles.engine_double.core import Engine
from tests.doubles.engine_double.web import Server

KEY = "sk-a-very-private-key"


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def double(*faults, flags=("--context-length", "8192", "--max-total-tokens", "8192"), pace=0.0, **declared):
    """Yields a Target and the engine behind it."""
    argv = ["--port", "0", "--served-model-name", "demo", "--model-path", "/models/demo", "--api-key", KEY, *flags]
    engine = Engine([*argv, "--fault", ",".join(faults)])
    engine.token_seconds = pace
    with serving(Server(engine)) as url:
        yield Target(url, **{"model": "demo", "api_key": KEY, **declared}), engine


def canned(answer):
    """A server whose every reply is `answer(handler)`, a status, headers and a JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *args):
            pass

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def relaying(answer):
    """`answer(path, body)` gives a reply's `status`, `type` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))) or None)
            self.send_response(reply["status"])
            self.send_header("Content-Type", reply["type"])
            self.end_headers()
            self.wfile.write(reply["body"].encode())

        do_POST = do_GET

        def log_message(self, *args):
            pass

    return serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler))


def failures(result):
    return {case["name"]: case["cause"] for case in result["cases"] if not case["passed"]}


def limits(result):
    return [case["name"] for case in result["cases"] if case["limit"]]
