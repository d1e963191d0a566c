---
# Removes what no kept generation needs.
- name: Free the disk
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Prune
      ansible.builtin.import_role: {name: hearth.sglang.promote, tasks_from: prune, rolespec_validate: false}
