---
# Written by `make docs` from the argument specs. Edit those, not this file.
sglang_build_engine: {}
sglang_build_refresh: false
sglang_build_index_url: ""
sglang_build_find_links: []
sglang_build_environment: {}
sglang_build_constraints: []
sglang_build_export_to: ""
sglang_build_export_packages: []
sglang_build_cache_dir: ""
sglang_build_cuda_home: ""
sglang_build_max_jobs: 0
