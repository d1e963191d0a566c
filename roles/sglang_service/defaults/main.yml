---
# Written by `make docs` from the argument specs. Edit those, not this file.
sglang_service_start_timeout: 3600
sglang_service_stall_timeout: 300
sglang_service_drain_notice: 10
sglang_service_drain_timeout: 300
sglang_service_rollback_drain_timeout: 20
sglang_service_stop_timeout: 60
sglang_service_all_reduce_timeout: 120
sglang_service_rehearse: true
sglang_service_lease: 60
sglang_service_watchdog_interval: 30
sglang_service_watchdog_timeout: 120
sglang_service_watchdog_failures: 3
sglang_service_standby_seconds: 86400
sglang_service_standby_ranks: false
sglang_service_hold_cold_starts: false
sglang_service_read_ahead: true
sglang_service_notify_command: []
