"""The configuration of a router that leaves its port to an adopted server."""

import re

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import adopted_port, packages
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.config import render_config
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.places import Places
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.settings import Settings
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router.sources import read_sources


@pytest.mark.parametrize("listen", ["127.0.0.1", "0.0.0.0", "::"])
@pytest.mark.parametrize("tls", [{}, {"tls_certificate": "/a.pem", "tls_key": "/b.pem"}])
def test_it_listens_on_loopback_alone_and_comes_back_as_it_was(tmp_path, listen, tls):
    settings, path = Settings(listen, 800, metrics_port=8001, sources=read_sources(), **tls), tmp_path / "nginx.conf"
    whole = render_config(Places.of(Layout()), settings, packages.expected(), "stamp")
    lent = adopted_port.on_loopback_only(whole, settings.public, settings.spare)
    assert re.findall(r"listen (\S+:\d+)", re.sub("#.*", "", lent)) == ["127.0.0.1:8099", "127.0.0.1:8001"]
    assert adopted_port.back(lent) == whole
    for text, port in ((lent, 800), (whole, None)):
        path.write_text(text)
        assert adopted_port.lent_port(path) == port
