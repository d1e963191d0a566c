"""What the tests of builds share."""

import contextlib
import json
import os
import re
import socket
import subprocess
import time
import urllib.request
import zipfile

from ansible_collections.hearth.sglang.plugins.module_utils.base.files import write_atomic
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import uv

from tests.doubles import wheelhouse

READ_VERSIONS = ("0.5.11", "0.5.23", "1.0.1")  # those whose source the collection is held to


def patch(mark="patched", was="stock"):
    return {"name": mark, "content": wheelhouse.patch(mark, was)}


def mark_of(record):
    said = subprocess.run([record["command"][0], "version"], capture_output=True, text=True, check=True).stdout
    return said.split()[-1]


def published(name):
    """One of SGLang's files from the package index, kept between runs."""
    kept = wheelhouse.cached(name)
    if not kept.exists():
        write_atomic(kept, uv.take(name, f"{uv.index_url({}).rstrip('/')}/sglang/", {}))
    return kept


def wheel(version):
    return zipfile.ZipFile(published(f"sglang-{version}-cp311-cp311-manylinux_2_34_x86_64.whl"))


def stem(pattern):
    """The longest text that a pattern of SGLang's log lines takes as it stands."""
    return max(re.split(r"\(\?:.*\)|\\.|\[.*?\]|[.*+?^$()]", pattern), key=len)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(process, port):
    """Run what `launch` returned; yield the name that it serves and the process."""
    with subprocess.Popen(process["argv"], env={**os.environ, **process["env"]}) as engine:
        try:
            yield _served_name(engine, port), engine
        finally:
            engine.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                engine.wait(30)
            if process["stop_post"]:
                subprocess.run(process["stop_post"], check=True)
            engine.kill()


def _served_name(engine, port):
    deadline = time.monotonic() + 60
    while engine.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/models") as reply:
            return json.load(reply)["data"][0]["id"]
        time.sleep(0.1)
    raise AssertionError(f"The engine did not answer; its status is {engine.poll()}.")
