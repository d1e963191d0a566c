---
argument_specs:
  main:
    short_description: Download and verify a model at one commit
    description:
      - Keeps one model in the host's store, and leaves its C(path) and C(commit) in C(checkpoint_result).
      - The entries C(start) and C(wait) fetch the services' models. The variables from O(checkpoint_verify) on apply.
    options:
      checkpoint_repo:
        description: The model's name on the hub, as C(org/name). Only for the role alone.
        type: str
        default: ""
      checkpoint_revision:
        description: A commit, branch or tag. A branch or tag is resolved once. Only for the role alone.
        type: str
        default: main
      checkpoint_path:
        description: A model folder that is on the host already, in place of a name. Only for the role alone.
        type: str
        default: ""
      checkpoint_store:
        description: The store. Empty means C(checkpoints) under C(hearth_state_dir). Only for the role alone.
        type: str
        default: ""
      checkpoint_timeout:
        description: Seconds that the whole download may take. Only for the role alone.
        type: int
        default: 86400
      checkpoint_refresh:
        description: Resolve the branch again. Only for the role alone; C(site.yml) has C(hearth_update_pins).
        type: bool
        default: false
      checkpoint_verify:
        description: V(quick) compares sizes and times with the manifest. V(full) hashes every file. Both repair.
        type: str
        choices: [quick, full]
        default: quick
      checkpoint_endpoint:
        description: The hub's URL. Empty means the host's E(HF_ENDPOINT), and then C(https://huggingface.co).
        type: str
        default: ""
      checkpoint_token:
        description: For gated and private models; keep it in a vault. Empty means the host's E(HF_TOKEN).
        type: str
        default: ""
        no_log: true
      checkpoint_mirrors:
        description:
          Other hosts' stores, each an absolute path or an HTTP URL, and Hugging Face caches on the host.
          They are tried in order, before the hub.
        type: list
        elements: str
        default: []
      checkpoint_stall_timeout:
        description: Seconds of silence, or of less than 1 kB/s, after which a connection is dropped and tried again.
        type: float
        default: 60
      checkpoint_retries:
        description: How often to try again after failures in a row. Pauses double from half a second up to 30.
        type: int
        default: 5
      checkpoint_connections:
        description: How many files to download at once.
        type: int
        default: 8
      checkpoint_proxy:
        description: An HTTP proxy's URL. Empty means the host's E(https_proxy) and E(http_proxy).
        type: str
        default: ""
        no_log: true
      checkpoint_no_proxy:
        description: Hosts to reach directly, separated by commas. Empty means the host's E(no_proxy).
        type: str
        default: ""
      checkpoint_ca_file:
        description: A PEM file on the host, trusted as well as the system's CAs.
        type: str
        default: ""
  start:
    short_description: Start downloading the models that sglang_services names, and return at once
  wait:
    short_description: Wait for the downloads, and fail as soon as a build or a download fails
