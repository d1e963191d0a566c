---
# Written by `make docs` from the argument specs. Edit those, not this file.
nvidia_driver_manage: true
nvidia_driver_version: ""
nvidia_driver_minimum_version: "580"
nvidia_driver_flavour: auto
nvidia_driver_fabric_manager: auto
nvidia_driver_persistence: true
nvidia_driver_allow_live_change: false
nvidia_driver_reboot: false
nvidia_driver_reboot_timeout: 1200
nvidia_driver_timeout: 3600
nvidia_driver_repository_url: https://developer.download.nvidia.com/compute/cuda/repos
nvidia_driver_container_toolkit: false
nvidia_driver_container_repository_url: https://nvidia.github.io/libnvidia-container
nvidia_driver_key_url: ""
nvidia_driver_key_fingerprint: ""
