import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.adapters import obstacles

STORES = [{"hicache-storage-backend": "file"}, {"enable-lmcache": True}]


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("version", ["0.5.11", "0.5.23.dev4+g1a2b3c", "0.0.0.dev1", None])
def test_adapters_get_no_shared_store_on_a_build_that_may_mix_their_pages(store, version):
    assert [each["level"] for each in obstacles({"enable-lora": True, **store}, version)] == ["error"]
    assert list(obstacles(store, version)) == list(obstacles({"enable-lora": True}, version)) == []


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("version", ["0.5.23", "1.0.1", "7.0.0.dev1"])
def test_a_later_build_keeps_them_apart(store, version):
    assert list(obstacles({"enable-lora": True, **store}, version)) == []
