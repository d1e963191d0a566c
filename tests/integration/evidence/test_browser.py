"""The pages, as real Chromium builds them."""

import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api

from tests.unit.proof.evidence.sample import MODEL_OUTPUT, SECRET, attempt

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


class Dom(HTMLParser):
    def __init__(self, page, profile):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        browser = shutil.which("chromium") or shutil.which("chromium-browser")
        assert browser, "Install chromium (tests/apt-packages.txt)."
        options = ["--headless", "--disable-gpu", "--disable-quic", *QUIET, f"--user-data-dir={profile}", "--dump-dom"]
        if os.geteuid() == 0:
            options.append("--no-sandbox")
        done = subprocess.run([browser, *options, page.as_uri()], capture_output=True, check=True, timeout=120)
        self.feed(done.stdout.decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", ["report.html", "public/report.html", "fleet.html"])
def test_the_page_is_whole_loads_nothing_and_keeps_text_as_text(tmp_path, name):
    api.write(tmp_path / "evidence", attempt(2, "committed", 70))
    folder = api.write(tmp_path / "evidence", attempt(), [SECRET])
    host = {"host": "a", "outcome": 'failed" onclick="x', "message": MODEL_OUTPUT, "attempt": api.public(attempt())}
    (folder / "fleet.html").write_text(api.fleet_report([host]))
    dom = Dom(folder / name, tmp_path / "profile")
    assert not dom.tags & {"script", "img", "link", "b"}
    assert not dom.attributes & {"src", "href", "onerror", "onclick"}
    assert (dom.texts.count("found"), dom.texts.count("missed")) == (8, 1)
    assert "systemctl start hearth-rollback" in dom.texts
    assert any('<script>document.title="ran"' in text for text in dom.texts) == (name != "public/report.html")
    assert ("42.9% slower" in dom.texts) == (name != "fleet.html")
