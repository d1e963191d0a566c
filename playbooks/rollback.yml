---
# Returns to an earlier generation, without the network.
- name: Find what to take back
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Name this rollback # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: open
      run_once: true

    - name: Read the host
      block:
        - name: Read the host's generations
          hearth.sglang.host:
            operation: overview
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

    - name: Choose what each host undoes # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: aim_rollback
      run_once: true
      register: _hearth_aim

    - name: End here if there is no other host to keep in step with
      ansible.builtin.meta: end_play
      when: _hearth_aim.check is undefined

    - name: Check every host before any acts
      block:
        - name: Ask where the host would go
          hearth.sglang.host:
            operation: check_rollback
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

    - name: Put the hosts in order # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: schedule_rollback
      run_once: true

- name: Roll back
  ansible.builtin.import_playbook: parts/rollback.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
