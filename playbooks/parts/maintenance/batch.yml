---
# The hosts of a batch keep in step, so no rank of a model is touched while another still has requests.
- name: Look at the fleet again
  ansible.builtin.import_tasks: look.yml

- name: Check that this batch may begin # noqa: run-once[task]
  hearth.sglang.maintenance:
    operation: admit
    looks: "{{ _maintenance_looks.results }}"
  run_once: true
  register: _maintenance_batch

- name: Leave it alone otherwise
  ansible.builtin.meta: end_batch
  when: not _maintenance_batch.admitted

- name: Maintain the host
  block:
    - name: Take the host out of service
      hearth.sglang.maintenance:
        operation: take_out
      register: _maintenance_out

    - name: Do the work
      ansible.builtin.include_tasks: work.yml
      when: not _maintenance_for_driver

    - name: Change the driver
      ansible.builtin.include_role: {name: hearth.sglang.nvidia_driver}
      when: _maintenance_for_driver

    - name: Wait until the services are up
      hearth.sglang.maintenance:
        operation: bring_up
        reboot_may_pend: "{{ _maintenance_for_driver }}"
      when: not _maintenance_out.stays_out

    - name: Prove the services
      hearth.sglang.maintenance:
        operation: prove
      when: not _maintenance_out.stays_out

    - name: Put the host back, unless it is to stay out
      hearth.sglang.maintenance:
        operation: put_back
        driver: "{{ nvidia_driver_result if _maintenance_for_driver else none }}"
      register: _maintenance_back
  rescue:
    - name: Record which task failed
      hearth.sglang.maintenance:
        operation: give_up
        task: "{{ ansible_failed_task.name | default(ansible_failed_task.action, true) }}"
        message: "{{ 'It has no_log.' if ansible_failed_task.no_log else ansible_failed_result.msg | default('') }}"

    - name: Leave the failure to the report
      ansible.builtin.import_tasks: ../leave.yml
