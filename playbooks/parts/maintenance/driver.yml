---
- name: Change the driver while the batch is out of service
  ansible.builtin.import_tasks: batch.yml
  vars: {_maintenance_for_driver: true}
  tags: [always]

- name: Prepare what had to wait for the driver
  when: _maintenance_back.goes_on | default(false)
  block:
    - name: Check the GPUs with the driver in place
      ansible.builtin.include_role: {name: hearth.sglang.preflight, rolespec_validate: false, apply: {tags: [always]}}
      vars: {preflight_driver_done: true}
      tags: [always]

    - name: Install, download and build
      ansible.builtin.include_tasks: ../prepare.yml
      vars: {_prepare_resumed: true} # the hosts have agreed already
      tags: [always]
  rescue:
    - name: Leave the failure to the report
      ansible.builtin.import_tasks: ../leave.yml
      tags: [always]

- name: Go on only if the whole batch is back # noqa: run-once[task]
  hearth.sglang.maintenance:
    operation: close_batch
  run_once: true
  tags: [always]
