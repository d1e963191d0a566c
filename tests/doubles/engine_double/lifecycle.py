"""Starting, joining other nodes, and draining."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from . import words
from .core import Engine, log
from .web import Server

SIOCGIFADDR = 0x8915


def _load(seconds: float) -> None:
    started = time.monotonic()
    while (spent := time.monotonic() - started) < seconds:
        log(f"{words.SHARDS}: {100 * spent / seconds:.0f}% Completed")
        time.sleep(min(0.5, seconds - spent))


def _read_weights(folder: Path) -> None:
    for path in sorted(folder.glob("*.safetensors")):
        with open(path, "rb", buffering=0) as stream:
            while stream.read(1 << 20):
                pass


def _allocate_host_cache(engine: Engine) -> None:
    size, ranks = engine.settings["hicache_size"], engine.settings["tp_size"] // engine.settings["nnodes"]
    for _rank in range(ranks if size else 0):
        log(words.HOST_POOL.format("kv", 4 * engine.device_tokens, f"{size:.2f}"))
        if "cache_twice" in engine.faults:
            log(words.STATE_POOL.format(f"{size:.2f}", 64, "layer_first"))


def _gloo_address() -> str:
    """Where Gloo listens: on the interface that it is given, or else at the address of the host's name."""
    interface = os.environ.get("GLOO_SOCKET_IFNAME")
    if interface:
        with socket.socket() as probe:
            return socket.inet_ntoa(fcntl.ioctl(probe, SIOCGIFADDR, interface.encode().ljust(40, b"\0"))[20:24])
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        return "127.0.0.1"


def _keep_store(store: socket.socket, offered: object) -> None:
    """Like PyTorch's, it listens for as long as rank 0 lives, and bears with a client that says nothing."""

    def answer(client: socket.socket) -> None:
        with client, suppress(OSError):
            while client.recv(1):
                client.sendall(json.dumps(offered).encode())

    while True:
        threading.Thread(target=answer, args=(store.accept()[0],), daemon=True).start()


def _rendezvous(engine: Engine) -> list[socket.socket]:
    """Meet the other nodes, then connect at the address that rank 0 offers, for as long as both ends live."""
    host, _colon, port = engine.settings["dist_init_addr"].rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    log(words.CONNECTING)
    if not engine.settings["node_rank"]:
        store = socket.create_server(("", int(port)), family=family)
        with socket.create_server((_gloo_address(), 0)) as gloo:
            threading.Thread(target=_keep_store, args=(store, gloo.getsockname()), daemon=True).start()
            return [gloo.accept()[0] for _node in range(engine.settings["nnodes"] - 1)]
    while True:
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout=2) as store:
                store.sendall(b"?")
                offered = json.loads(store.recv(100))
            break
        except (OSError, ValueError):
            time.sleep(0.1)
    try:
        return [socket.create_connection(offered, timeout=2)]
    except OSError as error:
        sys.exit(f"RuntimeError: Gloo connectFullMesh failed: {error.strerror}, remote=[{offered[0]}]:{offered[1]}")


def _die_with(peer: socket.socket, engine: Engine) -> None:
    peer.settimeout(None)
    try:
        peer.recv(1)
    finally:
        if not engine.draining:
            log(words.CRASH.format("RuntimeError: Connection closed by peer"))
            os._exit(1)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        engine = Engine(sys.argv[1:] if argv is None else argv)
    except (OSError, ValueError) as error:
        sys.exit(f"sglang serve: error: {error}")
    log(words.SETTINGS.format(engine.settings))  # keys and all, as SGLang does before 1.0.1
    if "hang_on_start" in engine.faults:
        threading.Event().wait()
    log(words.LOADING.format("78.00"))
    _load(float(os.environ.get("DOUBLE_START_SECONDS", "0")))
    if os.environ.get("DOUBLE_READS_WEIGHTS"):
        _read_weights(Path(engine.settings["model_path"]))
    log(words.LOADED)
    if "crash_on_start" in engine.faults:
        log(words.CRASH.format("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"))
        sys.exit(1)
    _allocate_host_cache(engine)
    if "needs_real_weights" in engine.faults and engine.settings.get("load_format") == "dummy":
        sys.exit("KeyError: 'weight_scale_2'")
    if engine.settings["mem_fraction_static"] < 0.01:
        print(f"RuntimeError: {words.NO_ROOM}", flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    engine.ready = bool(engine.settings["node_rank"])
    try:
        server = Server(engine)
    except OSError as error:
        sys.exit(f"error while attempting to bind on port {engine.settings['port']}: {error.strerror.lower()}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for peer in _rendezvous(engine) if engine.settings["nnodes"] > 1 else ():
        threading.Thread(target=_die_with, args=(peer, engine), daemon=True).start()

    def drain(_signal: int, _frame: object) -> None:
        if "ignore_sigterm" not in engine.faults:
            engine.draining = True

    signal.signal(signal.SIGTERM, drain)
    engine.ready = True
    log(f"Uvicorn running on http://{engine.settings['host']}:{server.server_address[1]}")
    log(words.READY)
    # Like SGLang, it takes new requests while it drains.
    while not engine.draining or engine.counts["in_flight"]:
        time.sleep(0.1)
    log(words.DRAINING.format(0))
    if "kills_itself" in engine.faults:
        os.kill(os.getpid(), signal.SIGKILL)
    return 0
