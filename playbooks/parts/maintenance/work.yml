---
- name: Run your tasks
  when: _maintenance_asked.tasks | length > 0
  block:
    - name: Gather facts for your tasks
      ansible.builtin.setup:

    - name: Include your tasks
      ansible.builtin.include_tasks: "{{ _maintenance_asked.tasks }}"

- name: Reboot if asked
  ansible.builtin.include_tasks: reboot.yml
  when: _maintenance_asked.reboot
