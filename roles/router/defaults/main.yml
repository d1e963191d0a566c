---
# Written by `make docs` from the argument specs. Edit those, not this file.
router_listen: 127.0.0.1
router_port: 8000
router_api_keys: []
router_admin_keys: []
router_cors_origins: []
router_allow_open: false
router_tls_certificate: ""
router_tls_key: ""
router_local_port: 8099
router_max_body_mb: 100
router_max_requests: 1024
router_max_large_requests: 64
router_max_requests_per_key: 0
router_timeout: 3600
router_hold_timeout: 300
router_max_held_requests: 256
router_max_held_large_requests: 16
router_metrics_port: 0
router_metrics_listen: 127.0.0.1
router_access_log: false
router_nginx_repository: https://nginx.org
router_nginx_key_fingerprint: ""
