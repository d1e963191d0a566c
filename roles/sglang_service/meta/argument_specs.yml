---
argument_specs:
  main:
    short_description: Set up the guard, check each new release and write its unit
    description:
      - Writes the units and starts no engine. It stores these limits on the host, which needs them when alone.
      - Times are in seconds. Changing one restarts no engine.
    options:
      # Ansible checks the keys of an entry only under `elements: dict`, which is left out of these two. The
      # collection's own check takes every way of writing them, and names all mistakes at once.
      sglang_services:
        description: The services of this host. Each has a C(name), and a C(recipe) or a C(model).
        type: list
        options:
          name:
            description: Up to 48 lower-case letters, digits, C(-) and C(_). The service's systemd unit is C(sglang-NAME).
            required: true
          recipe:
            description: The name of a recipe, or the path of its file.
          aliases:
            description: >-
              The names that callers put in C(model); by default, the service's name. No two started services can have
              the same alias. For several replicas, give one service a C(dp-size).
            type: list
          gpus:
            description: >-
              Indexes (C([0, 1]), C(0,1), C("0-7")), UUIDs, or C(all), which is the default if nothing else names a GPU.
              C(2) means the card with index 2, not two cards.
            type: raw
          gpu_share:
            description: The part of each of its cards that the service may use, above 0 and up to 1.
            type: float
            default: 1
          nodes:
            description: The inventory hosts that run this one model together, with rank 0 first. Other hosts ignore the service.
            type: list
          rendezvous_port:
            description: The port on rank 0 to which the other nodes connect. By default it is one from 20000 to 29980, which a running service keeps.
            type: int
          state:
            description: C(stopped) parks the service, which stays installed but does not run and claims no card.
            choices: [started, stopped]
            default: started
          allow_downtime:
            description: Lets a change stop this service before its replacement is ready, park it, or drop one of its aliases.
            type: bool
            default: false
          standby:
            description: >-
              Puts a replaced release to sleep instead of stopping it, so that a rollback takes seconds. Setting it
              changes the flags, and it helps from the next change on.
            type: bool
            default: false
          media_hosts:
            description: The private hosts and networks from which callers' media may come.
            type: list
          ignore_fit:
            description: Goes on even if the memory estimate says that the model cannot fit.
            type: bool
            default: false
          model:
            description: >-
              C(org/name), the model's address on huggingface.co, or an absolute folder on the host. The service or its
              recipe must give one. GGUF files are not supported.
          revision:
            description: A branch, tag or commit. A service that names another C(model) does not inherit its recipe's revision.
            default: main
          draft:
            description: A draft model for speculative decoding. Write it like C(model), or as C({model, revision}).
            type: raw
          adapters:
            description: LoRA adapters by name. Write each like C(model), or as C({model, revision}). Each name becomes an alias.
            type: dict
          served_name:
            description: The name that the engine itself answers to. By default it is the model's.
          kind:
            description: What the service answers with. The flag C(is-embedding) also makes it C(embedding).
            choices: [chat, embedding, rerank]
            default: chat
          device:
            description: What the engine computes on.
            choices: [cuda, cpu]
            default: cuda
          engine:
            description: >-
              Which SGLang to run; by default, 0.5.23. Give exactly one of C(version), C(git), C(path) and C(image). If
              yours differs from the recipe's, the recipe's C(ref) and C(lock) no longer apply.
            type: dict
            options:
              version:
                description: A released version, installed from its wheel.
              git:
                description: A repository's URL, or its path on the host. SGLang's Rust extensions are not built.
              path:
                description: A working tree on the host, including its uncommitted edits.
              image:
                description: A container image, by tag or digest.
              ref:
                description: For C(git), a branch, tag, full commit or C(pull/N).
                default: main
              kernels:
                description: For C(git) or C(path). Compiling runs one job for each 8 GiB of free memory.
                choices: [prebuilt, compiled]
                default: prebuilt
              runtime:
                description: What runs an C(image). Podman is installed if it is missing.
                choices: [podman, docker]
                default: podman
              python:
                description: >-
                  A minor version such as C("3.12"), or an interpreter's path on the host. By default the host's Python
                  is used if every package has a wheel for it, and otherwise 3.12 from dnf or uv. Not for an image.
              lock:
                description: >-
                  A requirements file on the controller that pins every package; any hashes in it are checked. A version
                  uses its shipped lock by default, and C(false) means no lock. With C(true), a C(ref) such as
                  C(v0.5.23) gets that version's lock and default patch, and any other ref gets neither. Not for an image.
                type: raw
              packages:
                description: Further requirements. They are installed last, and may replace locked ones. Not for an image.
                type: list
              patches:
                description: >-
                  Shipped patches by name, and your own by path. They are added to the recipe's, and C([]) removes them
                  all. Shipped patches are applied first.
                type: list
              without_patches:
                description: Inherited patches to leave out.
                type: list
              check_flags_on_host:
                description: >-
                  Makes a flag or variable that the controller objects to only a note, and leaves a pasted command's
                  shortened flags as they are. The build on the host still checks every flag.
                type: bool
                default: false
          args:
            description: SGLang's flags, or a whole pasted command. C(enable-metrics) is on by default.
            type: raw
          files:
            description: Text files on the controller, by flag. Each is copied to the host, and the flag gets its path there.
            type: dict
          env:
            description: The engine's environment variables. An unquoted boolean becomes C(1) or C(0).
            type: dict
          secrets:
            description: The names of variables and flags whose values are secrets, besides those that look like one.
            type: list
          needs:
            description: The least hardware that will do.
            type: dict
            options:
              compute_capability:
                description: Of each card, as nvidia-smi writes it.
              gpu_memory_gb:
                description: Of each card, or of the service's share of it.
                type: float
              host_memory_gb:
                description: Of the host. It decides whether two releases can run together.
                type: float
              shared_memory_gb:
                description: The size of C(/dev/shm).
                type: float
              quantization:
                description: A format that the cards must be able to run, such as C(fp8), C(int4) or C(nvfp4).
          cache:
            description: >-
              The hierarchical KV cache, which is on if the host has a budget. Write C(true), C(false), or a fixed share
              as C({host_memory_gb, disk_gb}).
            type: raw
          resolved:
            description: Settings that the running engine must report, each with a value or a list of values.
            type: dict
          gates:
            description: The checks that a release must pass, by name, each with its options.
            type: dict
      sglang_adopt:
        description: Servers that were there before, declared as the first generation.
        type: list
        options:
          name:
            description: A name like a service's.
            required: true
          unit:
            description: Its systemd unit. Give this or C(container).
          container:
            description: The name of its container.
          runtime:
            description: What runs the container.
            choices: [docker, podman]
            default: docker
          port:
            description: Where it answers on the host's loopback address. It can be the same as C(router_port).
            type: int
            required: true
          served_name:
            description: The model's name at that port.
            required: true
          aliases:
            description: The names that callers put in C(model); by default, its name. The services that replace it can have the same.
            type: list
          gpus:
            description: Its cards, written as for a service. The services that replace it can have the same.
            type: raw
            required: true
          api_key_file:
            description: A file on the host that holds its key.
          kind:
            description: What it answers with.
            choices: [chat, embedding, rerank]
            default: chat
      sglang_idle_gpus:
        description: GPUs that must stay empty, as indexes, ranges or UUIDs.
        type: raw
      sglang_cache_host_memory_gb:
        description: >-
          Host memory for the hierarchical KV cache of the whole host, in GB (10^9 bytes) or with a unit. It turns the
          cache on for each GPU service that does not decline it, and is divided among them and then among their ranks.
        type: raw
      sglang_cache_disk_gb:
        description: Adds a disk tier of this size to the hierarchical KV cache, divided in the same way.
        type: raw
      sglang_recipe_paths:
        description: >-
          Folders searched for recipes first. After them come C(recipes/) beside the inventory's file, beside the playbook
          and beside the inventory's folder, and then the shipped recipes.
        type: list
        elements: path
      sglang_node_address:
        description: >-
          The address at which the other nodes of a multi-node service reach this host. Without it, C(ansible_host),
          or else the host's name.
        type: str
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
  guard:
    short_description: Set up the account sglang and the guard
  check:
    short_description: Put each new release through SGLang's own checks, once its engine is built
  rehearse:
    short_description: Start each service with dummy weights while its model downloads
  units:
    short_description: Write each service's systemd unit, and start no engine
