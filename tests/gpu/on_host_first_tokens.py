"""What the stages that time first requests do on the GPU host. on_host.py calls these."""

import base64
import json
import secrets
import shutil
import struct
import time
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor

from on_host import NO_PROXY, access, committed, live, read, state_dir

SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
TOOLS = [{"type": "function", "function": {"name": "set_age", "parameters": SCHEMA}}]
GREEDY, NUCLEUS = {"temperature": 0}, {"temperature": 0.6, "top_p": 0.95}
# Each kind is some requests that are sent at once. `words` is the length of the prompt.
KINDS = {
    "greedy": [GREEDY],
    "defaults": [{}],
    "top-p": [NUCLEUS],
    "top-k": [{"top_k": 40}],
    "min-p": [{"min_p": 0.1}],
    "all filters": [{**NUCLEUS, "top_k": 40, "min_p": 0.1}],
    "seed": [{"seed": 7}],
    "greedy beside sampled": [GREEDY, NUCLEUS, {"min_p": 0.1}],
    "frequency penalty": [{"frequency_penalty": 0.5}],
    "presence penalty": [{"presence_penalty": 1.5}],
    "repetition penalty": [{"repetition_penalty": 1.05}],
    "penalties in a batch": [GREEDY, *[{"repetition_penalty": 1.05}] * 4],
    "logit bias": [{"logit_bias": {"13": 2}}],
    "log-probabilities": [{"logprobs": True, "top_logprobs": 20}, GREEDY],
    "any JSON": [{"response_format": {"type": "json_object"}}],
    "a schema in a batch": [
        {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
    ]
    * 5,
    "tools": [{"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "required"}],
    "several replies": [{"n": 3}],
    "a long prompt": [{"words": 6000}],
    "a wide batch": [NUCLEUS] * 100,
}


def forget_kernels():
    """Those of the suite's own releases, of which none runs."""
    for path in state_dir().glob("releases/gpu-suite-*/release.json") if committed()["number"] else []:
        shutil.rmtree(read(path)["caches"][0], ignore_errors=True)


def _seconds(fields):
    """To the end of a reply of three tokens, so that a kernel that only decoding needs counts too."""
    url, model, key = access(live())
    fields = dict(fields)
    text = f"{secrets.token_hex(4)} {'hill ' * fields.pop('words', 10)}Ann is 31. How old is she?"
    body = {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 3, **fields}
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/chat/completions", json.dumps(body).encode(), headers)
    began = time.monotonic()
    NO_PROXY.open(request, timeout=600).read()
    return time.monotonic() - began


def _picture():
    """A PNG of noise, of another size than the warm-up's."""
    width, height, content = 1024, 768, b"\x89PNG\r\n\x1a\n"
    pixels = zlib.compress(b"".join(b"\0" + secrets.token_bytes(width) for _row in range(height)))
    for chunk in (b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0), b"IDAT" + pixels, b"IEND"):
        content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(content).decode()}"}}


def first_picture():
    """The seconds of a request with a picture, and of one with another."""
    asked = [[_picture(), {"type": "text", "text": "What is this?"}] for _ in range(2)]
    return [round(_seconds({"messages": [{"role": "user", "content": each}]}), 3) for each in asked]


def first_tokens():
    """For each kind, its slowest request's seconds the first time and the second."""
    found = {}
    for name, requests in KINDS.items():
        with ThreadPoolExecutor(len(requests)) as pool:
            found[name] = [round(max(pool.map(_seconds, requests)), 3) for _ in range(2)]
    return found
