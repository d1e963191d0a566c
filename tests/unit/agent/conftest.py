import pytest

from tests.unit.agent.filled import Host, isolate


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A host whose three roots are one folder, and on which nothing has been set up."""
    isolate(monkeypatch, tmp_path)
    return Host(tmp_path, one_root=True)


@pytest.fixture
def host(bare):
    return bare.fill()
