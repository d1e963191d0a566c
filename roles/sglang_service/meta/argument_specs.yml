---
argument_specs:
  main:
    short_description: Each release's unit, the service account, and the guard that restores and watches releases
    description:
      - Writes the units and starts no engine. It stores these limits on the host, which needs them when alone.
      - Times are in seconds. Changing one restarts no engine.
    options:
      sglang_service_start_timeout:
        description: The seconds that an engine may take to start, even if it keeps making progress.
        type: float
        default: 3600
      sglang_service_stall_timeout:
        description: A start has failed if the engine does not log, compute or read for this many seconds.
        type: float
        default: 300
      sglang_service_drain_notice:
        description: The seconds that a load balancer needs to notice that the host's C(/health) fails.
        type: float
        default: 10
      sglang_service_drain_timeout:
        description: The seconds that running requests get to finish before their release is stopped.
        type: float
        default: 300
      sglang_service_rollback_drain_timeout:
        description: >-
          The seconds that running requests get in a rollback, if this is less than the usual time. An engine that
          produces no tokens is not waited for.
        type: float
        default: 20
      sglang_service_stop_timeout:
        description: >-
          The seconds that an engine gets to end before systemd kills it, and again to free its port and GPU memory.
        type: float
        default: 60
      sglang_service_all_reduce_timeout:
        description: >-
          The seconds allowed for the check that a release's GPUs can exchange data, which precedes its first start.
          With 0, the check is left out.
        type: float
        default: 120
      sglang_service_rehearse:
        description: Whether to start a release with dummy weights while its real ones download, if its cards are free.
        type: bool
        default: true
      sglang_service_lease:
        description: >-
          If the controller sends nothing for this many seconds during a change, the host goes back to its committed
          generation.
        type: float
        default: 60
      sglang_service_watchdog_interval:
        description: >-
          The seconds between the guard's checks of the engines. With 0, it notices only that systemd has given up on
          one.
        type: float
        default: 30
      sglang_service_watchdog_timeout:
        description: The seconds that the guard waits for the answer to one test request.
        type: float
        default: 120
      sglang_service_watchdog_failures:
        description: >-
          The guard restarts an engine when this many test requests in a row have failed and it has produced no token
          for anyone.
        type: int
        default: 3
      sglang_service_standby_seconds:
        description: >-
          The seconds for which a replaced release stays ready for a rollback, in a service with C(standby).
        type: float
        default: 86400
      sglang_service_standby_ranks:
        description: Let a release on several GPUs sleep too. SGLang warns that this can hang.
        type: bool
        default: false
      sglang_service_hold_cold_starts:
        description: >-
          Keep callers waiting while an engine loads, for up to C(router_hold_timeout), instead of answering 503.
        type: bool
        default: false
      sglang_service_read_ahead:
        description: Read a release's weights into the page cache before the release that it replaces stops.
        type: bool
        default: true
      sglang_service_notify_command:
        description: >-
          A program and its arguments, run as root when the host acts by itself. It gets E(HEARTH_EVENT) (C(restored),
          C(restore_failed), C(restarted) or C(gave_up)), E(HEARTH_MESSAGE) and E(HEARTH_GENERATION).
        type: list
        elements: str
        default: []
