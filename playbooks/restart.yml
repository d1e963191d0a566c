---
# Gives a service a new process of the same release, and proves it.
- name: Find where the service runs
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Name this restart # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: open
      run_once: true

    - name: Read the host
      block:
        - name: Read the host's services
          hearth.sglang.host:
            operation: services
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

    - name: Put the hosts in order # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: schedule_restart
      run_once: true
      register: _hearth_order

- name: Restart
  hosts: "{{ lookup('hearth.sglang.batches', 'promote').hosts }}"
  serial: "{{ lookup('hearth.sglang.batches', 'promote').sizes }}"
  strategy: ansible.builtin.host_pinned
  gather_facts: false
  become: true
  vars: {_promote_restart_service: "{{ _hearth_order.service }}"}
  tasks:
    - name: Restart the service
      block:
        - name: Drain, restart and prove it
          ansible.builtin.import_role: {name: hearth.sglang.promote, tasks_from: restart, rolespec_validate: false}
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
