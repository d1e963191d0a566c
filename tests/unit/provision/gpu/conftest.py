from contextlib import closing

import pytest

from tests.doubles.gpu.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with closing(Rig(tmp_path, monkeypatch)) as made:
        yield made
