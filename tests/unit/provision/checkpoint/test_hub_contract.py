"""The double, and our reading of a file list, against replies recorded from the real hub."""

import http.client
import json
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import sources

from tests.doubles.hub import Hub, make_model

RECORDED = json.loads((Path(__file__).parent / "recorded/smollm2-135m.json").read_text())
REPLIES = RECORDED["replies"]


def shape(value):
    if isinstance(value, dict):
        return str(sorted((key, shape(each)) for key, each in value.items()))
    if isinstance(value, list):
        return str(sorted({shape(each) for each in value}))
    return type(value).__name__


@pytest.mark.parametrize("name", REPLIES)
def test_the_double_answers_as_the_hub_did(tmp_path, name):
    real = REPLIES[name]
    folder = make_model(tmp_path / RECORDED["repo"], shards=1)
    (folder / "config.json").write_text(REPLIES["small"]["text"])
    with Hub(tmp_path) as hub:
        connection = http.client.HTTPConnection(hub.url.removeprefix("http://"), timeout=30)
        path = real["path"].replace(RECORDED["commit"], hub.commit(RECORDED["repo"]))
        connection.request(real["method"], path, headers=real["request_headers"])
        reply = connection.getresponse()
        body = reply.read()
        connection.close()
    assert reply.status == real["status"]
    assert all(header in reply.headers for header in real["headers"])
    if "json" in real:
        assert shape(json.loads(body)) == shape(real["json"])
    if name == "small":
        assert body.decode() == real["text"]
        assert reply.headers["ETag"].strip('"') in [row["oid"] for row in REPLIES["tree"]["json"]]
    if name == "range":
        assert reply.headers["Content-Range"].split("/")[0] == real["headers"]["content-range"].split("/")[0]


def test_the_real_list_gives_the_hashes_that_we_compute():
    files = {row["path"]: sources._listed(row) for row in REPLIES["tree"]["json"]}
    hasher = files["config.json"].hasher()
    hasher.update(REPLIES["small"]["text"].encode())
    assert hasher.hexdigest() == files["config.json"].hash
    assert f'"{files["model.safetensors"].hash}"' == REPLIES["head"]["headers"]["etag"]
    assert all(file.has_hash for file in files.values())
