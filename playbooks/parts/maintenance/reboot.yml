---
- name: Reboot the host
  ansible.builtin.reboot:
    msg: Rebooting for maintenance
    reboot_timeout: "{{ _maintenance_asked.reboot_timeout }}"
