---
# Variables that belong to no one role, in the form of a role's argument spec.
argument_specs:
  main:
    short_description: Settings of the whole host
    options:
      allow_downtime:
        description: >-
          Allow an outage: a release that must stop before its replacement is ready, a live alias that is removed or
          parked, or the maintenance of an alias's last host. The plan announces it.
        type: bool
        default: false
      hearth_update_pins:
        description: >-
          Move each branch and tag that the services name to its newest commit, and take the default version, locks,
          patches and recipes that the collection has now. Pass it with C(-e) for one run.
        type: bool
        default: false
      hearth_update_gpu_pins:
        description: >-
          Tie each GPU index to the card that has it now, for example after you have replaced a card. Pass it with C(-e)
          for one run.
        type: bool
        default: false
      hearth_opt_dir:
        description: >-
          The folder for engines and for this collection's own code on the host. Choose it before the first run.
        type: str
        default: /opt/hearth
      hearth_state_dir:
        description: >-
          The folder for models, releases, the host's history and its evidence. Choose it before the first run.
        type: str
        default: /var/lib/hearth
      hearth_cache_dir:
        description: The folder for compiled kernels and the KV cache's disk tier. Choose it before the first run.
        type: str
        default: /var/cache/hearth
      lock_version:
        description: The version of SGLang that C(lock.yml) locks. Pass it with C(-e).
        type: str
        default: ""
      lock_packages:
        description: Further requirements for C(lock.yml), or bounds on what SGLang needs, such as C(kernels<0.13).
        type: list
        elements: str
        default: []
      lock_file:
        description: >-
          The file that C(lock.yml) writes, absolute or relative to the inventory. It is C(sglang-VERSION.txt) if this is
          empty.
        type: str
        default: ""
      maintenance_tasks:
        description: >-
          A file of your own tasks, which C(maintenance.yml) runs as root on each host while it is out of service. A
          relative path is looked for in the working directory, and then beside the inventory.
        type: str
        default: ""
      maintenance_reboot:
        description: Have C(maintenance.yml) reboot each host, after your tasks.
        type: bool
        default: false
      maintenance_reboot_timeout:
        description: The seconds that C(maintenance.yml) waits for a rebooted host to answer.
        type: int
        default: 1200
      maintenance_state:
        description: >-
          Where C(maintenance.yml) leaves a host. With V(out) it stays out of service, until a run with V(in) proves it
          and puts it back. V(unchanged) puts back every host but those. Pass it with C(-e).
        type: str
        choices: [unchanged, out, in]
        default: unchanged
      status_fail_on_drift:
        description: Have C(status.yml) fail for each host that has drift.
        type: bool
        default: false
      restart_service:
        description: The service that C(restart.yml) restarts. It can be left out when only one is started. Pass it with C(-e).
        type: str
        default: ""
      uninstall_confirm:
        description: Without this, C(uninstall.yml) only shows what it would remove. Pass it with C(-e).
        type: bool
        default: false
      uninstall_weights:
        description: Have C(uninstall.yml) remove the downloaded checkpoints too. A model folder of your own always stays.
        type: bool
        default: false
      uninstall_evidence:
        description: Have C(uninstall.yml) remove the host's evidence too.
        type: bool
        default: false
      uninstall_driver:
        description: Have C(uninstall.yml) remove the NVIDIA driver too, if the collection installed it.
        type: bool
        default: false
