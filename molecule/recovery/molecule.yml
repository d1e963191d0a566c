---
# What the host does with no controller: a download, a drain, the watchdog and a boot.
# Its playbooks run with Ansible's default settings, as after an install from Galaxy.
platforms:
  - name: one
ansible:
  playbooks:
    prepare: ../shared/dress.yml
scenario:
  test_sequence: [destroy, create, prepare, verify, destroy]
