---
argument_specs:
  main:
    short_description: Build one immutable SGLang engine
    description:
      - Makes an environment from a wheel version, a git commit or a working tree, or pulls an image, and applies patches.
      - The entries C(start) and C(wait) build the services' engines.
      - Registers C(sglang_build_result), which holds what the module M(hearth.sglang.sglang_build) returns.
    options:
      sglang_build_engine:
        description: What to build when the role runs alone, written as a service's C(engine). If empty, the default version.
        type: dict
        default: {}
      sglang_build_refresh:
        description: When the role runs alone, resolve a branch or tag again and move its pin.
        type: bool
        default: false
      sglang_build_index_url:
        description: A Python package index to use in place of PyPI.
        type: str
        default: ""
      sglang_build_find_links:
        description: Folders on the host, or pages, that hold wheels. Without O(sglang_build_index_url), no index is asked.
        type: list
        elements: str
        default: []
      sglang_build_environment:
        description: Variables for every download of a build, such as C(https_proxy), C(no_proxy) and C(SSL_CERT_FILE).
        type: dict
        default: {}
      sglang_build_constraints:
        description: Versions that a new build must have, each C(name==version), such as another host's list of packages.
        type: list
        elements: str
        default: []
      sglang_build_export_to:
        description: A folder on the host to fill with the build's wheels, for other hosts' O(sglang_build_find_links).
        type: str
        default: ""
      sglang_build_export_packages:
        description: Further requirements to put in that folder, with their dependencies.
        type: list
        elements: str
        default: []
      sglang_build_cache_dir:
        description: uv's cache. Builds share their files with it only on the same file system. If empty, beside them.
        type: str
        default: ""
      sglang_build_cuda_home:
        description: The CUDA toolkit for compiled kernels. If empty, the newest CUDA 13 under C(/usr/local).
        type: str
        default: ""
      sglang_build_max_jobs:
        description: Compiler jobs for compiled kernels. With V(0), one for each 8 GiB of free memory.
        type: int
        default: 0
  start:
    short_description: Start building the engines that sglang_services names, and return at once
  wait:
    short_description: Wait for the builds, and fail as soon as a build or a download fails
