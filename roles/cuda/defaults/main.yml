---
# Written by `make docs` from the argument specs. Edit those, not this file.
cuda_manage: true
cuda_version: "13.0"
cuda_source: auto
cuda_home: ""
cuda_architectures: []
cuda_system_packages: true
cuda_index_url: ""
cuda_find_links: []
cuda_environment: {}
