---
# Written by `make docs` from the argument specs. Edit those, not this file.
balancer_group: gpu
balancer_listen: ""
balancer_port: 8080
balancer_tls_certificate: ""
balancer_tls_key: ""
balancer_tls_ca: ""
balancer_max_large_requests: 64
balancer_metrics_port: 0
balancer_metrics_listen: 127.0.0.1
