---
# Written by `make docs` from the argument specs. Edit those, not this file.
checkpoint_repo: ""
checkpoint_revision: main
checkpoint_path: ""
checkpoint_store: ""
checkpoint_timeout: 86400
checkpoint_refresh: false
checkpoint_verify: quick
checkpoint_endpoint: ""
checkpoint_token: ""
checkpoint_mirrors: []
checkpoint_stall_timeout: 60
checkpoint_retries: 5
checkpoint_connections: 8
checkpoint_proxy: ""
checkpoint_no_proxy: ""
checkpoint_ca_file: ""
