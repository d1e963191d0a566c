---
# Written by `make docs` from the argument specs. Edit those, not this file.
promote_approval: none
promote_approval_expiry: 3600
promote_approve: ""
promote_reason: ""
promote_accept_slower: ""
promote_accept_shift: ""
promote_reinstall: false
promote_allow_empty: false
promote_require_way_back: true
promote_canary: 1
promote_batch_size: 25%
promote_skip_dead_cards: false
promote_undo_on_failure: false
promote_rollback_service: ""
promote_rollback_change: ""
promote_rollback_gates: true
promote_keep_generations: 2
promote_prune_fetched: false
promote_report_dir: evidence
