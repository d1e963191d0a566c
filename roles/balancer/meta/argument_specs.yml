---
argument_specs:
  main:
    short_description: Run one address in front of several hosts
    description:
      - Runs C(hearth-balancer.service), a second instance of the router, that keeps each conversation on one host.
      - It takes the hosts, their keys and their limits from the inventory, and asks each host for its aliases.
    author: The hearth.sglang maintainers (!UNKNOWN)
    options:
      balancer_group:
        description: The inventory group of the hosts behind the balancer.
        type: str
        default: gpu
      balancer_listen:
        description: >-
          The IP address to listen on. Empty takes the hosts' C(router_listen), if that is not one host's own address.
        type: str
        default: ""
      balancer_port:
        description: The port that callers use.
        type: int
        default: 8080
      balancer_tls_certificate:
        description: >-
          Path on the balancer of a PEM certificate chain. Empty takes the path in the hosts' C(router_tls_certificate),
          so the balancer speaks HTTPS whenever a router does. A renewed file is taken up within seconds.
        type: str
        default: ""
      balancer_tls_key:
        description: Path on the balancer of the certificate's PEM key, without a passphrase.
        type: str
        default: ""
      balancer_tls_ca:
        description: >-
          Path on the balancer of a PEM file with the authorities that signed the routers' certificates. Empty trusts
          the system's authorities and the balancer's own certificate.
        type: str
        default: ""
      balancer_max_large_requests:
        description: >-
          Requests with a body over 1 MiB that may be in flight at once, for all hosts together. Further ones get 429.
        type: int
        default: 64
      balancer_metrics_port:
        description: The port for Prometheus; 0 leaves it closed. It asks for no key and serves metrics only.
        type: int
        default: 0
      balancer_metrics_listen:
        description: The IP address of the metrics port.
        type: str
        default: 127.0.0.1
