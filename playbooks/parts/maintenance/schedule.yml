---
- name: Look at the fleet
  ansible.builtin.import_tasks: look.yml

- name: Order the maintenance so that each alias keeps a host # noqa: run-once[task]
  hearth.sglang.maintenance:
    operation: schedule
    looks: "{{ _maintenance_looks.results }}"
  run_once: true
