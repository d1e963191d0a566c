---
- name: Run your tasks
  when: _maintenance_asked.tasks | length > 0
  block:
    - name: Gather facts for your tasks
      ansible.builtin.setup:

    - name: Include your tasks
      ansible.builtin.include_tasks: "{{ _maintenance_asked.tasks }}"

- name: Reboot the host
  ansible.builtin.reboot:
    msg: Rebooting for maintenance
    reboot_timeout: "{{ _maintenance_asked.reboot_timeout }}"
  when: _maintenance_asked.reboot
