---
# What an inventory needs on a host that tests/rig/machine.py has dressed.
sglang_build_find_links: [/srv/wheels]
checkpoint_endpoint: http://127.0.0.1:8090
cuda_manage: false
router_listen: 0.0.0.0
router_metrics_port: 9400
router_api_keys: [client-key-5c1e0b7d9a]
sglang_service_all_reduce_timeout: 0 # the double's environment has no torch
sglang_service_lease: 15
sglang_service_drain_notice: 1
