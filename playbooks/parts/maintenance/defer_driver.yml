---
- name: Leave the driver, and all that follows it, until the host's turn
  hearth.sglang.maintenance:
    operation: read_for_driver
  register: preflight_result

- name: Put the hosts in order
  ansible.builtin.import_tasks: schedule.yml
