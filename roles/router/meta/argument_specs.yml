---
argument_specs:
  main:
    short_description: Run the router in front of a host's engines
    description:
      - Runs an nginx instance of its own, C(hearth-router.service), that routes each request by its C(model).
      - The routes belong to the host's generation. Until one is committed, the router answers 503.
    author: The hearth.sglang maintainers (!UNKNOWN)
    options:
      router_listen:
        description: >-
          The IP address to listen on. C(0.0.0.0) is every IPv4 address, and C(::) every address of both kinds.
        type: str
        default: 127.0.0.1
      router_port:
        description: The port that callers use. Changing an address or a port restarts the router.
        type: int
        default: 8000
      router_api_keys:
        description: >-
          The keys that callers may use; empty lets everyone in. An entry is a key, or a mapping with C(name) and
          C(key), and optionally the C(aliases) that it may use and its own C(max_requests) in flight.
        type: list
        elements: raw
        default: []
        no_log: true
      router_admin_keys:
        description: >-
          The keys that open each engine's own routes, at C(/services/NAME/), with full control over it. Empty leaves
          them closed. None may be a caller's key.
        type: list
        elements: str
        default: []
        no_log: true
      router_cors_origins:
        description: The web origins whose pages may call the router, as C(https://chat.example.com).
        type: list
        elements: str
        default: []
      router_allow_open:
        description: With no key, allow listening beyond loopback, and answer to any host name and web page.
        type: bool
        default: false
      router_tls_certificate:
        description: >-
          Path on the host of a PEM certificate chain. With it, the port speaks HTTPS only. The guard takes up a
          renewed file within seconds.
        type: str
        default: ""
      router_tls_key:
        description: Path on the host of the certificate's PEM key, without a passphrase.
        type: str
        default: ""
      router_local_port:
        description: >-
          The plain port on 127.0.0.1 through which the host's own gates reach the router. It is used only with TLS, or
          while an adopted server has C(router_port).
        type: int
        default: 8099
      router_max_body_mb:
        description: The largest request body, in MiB. A larger one gets 413.
        type: int
        default: 100
      router_max_requests:
        description: Inference requests in flight at once. Further ones get 429.
        type: int
        default: 1024
      router_max_large_requests:
        description: >-
          How many of those may have a body over 1 MiB. Each holds up to four times its size in memory until it ends.
        type: int
        default: 64
      router_max_requests_per_key:
        description: Inference requests in flight for a key that has no limit of its own; 0 sets no limit.
        type: int
        default: 0
      router_timeout:
        description: Seconds for which an engine may send nothing before the caller gets 504.
        type: int
        default: 3600
      router_hold_timeout:
        description: >-
          Seconds for which a caller of a held alias waits for its engine before it gets 503; 0 holds nobody.
        type: int
        default: 300
      router_max_held_requests:
        description: >-
          Callers that may be held at once, up to half of the requests in flight. Further ones get 503.
        type: int
        default: 256
      router_max_held_large_requests:
        description: >-
          How many of those may have a body of 1 MB or more, up to half of the large requests in flight.
        type: int
        default: 16
      router_metrics_port:
        description: The port for Prometheus; 0 leaves it closed. It asks for no key and serves metrics only.
        type: int
        default: 0
      router_metrics_listen:
        description: The IP address of the metrics port.
        type: str
        default: 127.0.0.1
      router_access_log:
        description: Log a line for each request to the journal, without keys or bodies.
        type: bool
        default: false
      router_nginx_repository:
        description: >-
          Where nginx and njs come from on Ubuntu 22.04 and RHEL 9, which do not package njs. nginx.org, a mirror of it,
          or empty to add no package source.
        type: str
        default: https://nginx.org
      router_nginx_key_fingerprint:
        description: >-
          The full fingerprint of the key of a mirror that signs for itself. Empty trusts only nginx.org's keys.
        type: str
        default: ""
