---
# Takes hosts out of service a batch at a time, runs your tasks, reboots, and puts each back once it is proven.
- name: Plan the maintenance
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Name this maintenance # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: open
      run_once: true

    - name: Read the host
      block:
        - name: Check that the host can be taken out of service
          hearth.sglang.maintenance:
            operation: read_upkeep
          register: _maintenance_asked
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

    - name: Put the hosts in order
      ansible.builtin.import_tasks: parts/maintenance/schedule.yml

- name: Maintain
  hosts: "{{ lookup('hearth.sglang.batches', 'maintenance').hosts }}"
  serial: "{{ lookup('hearth.sglang.batches', 'maintenance').sizes }}"
  gather_facts: false
  become: true
  tasks:
    - name: Take this batch through its maintenance
      ansible.builtin.import_tasks: parts/maintenance/batch.yml
      vars: {_maintenance_for_driver: false}

    - name: Go on only if the whole batch is back # noqa: run-once[task]
      hearth.sglang.maintenance:
        operation: close_batch
      run_once: true

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
