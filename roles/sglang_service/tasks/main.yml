---
- name: Set up what every unit relies on
  ansible.builtin.import_tasks: guard.yml

- name: Check the new releases
  ansible.builtin.import_tasks: check.yml

- name: Lay down the units
  ansible.builtin.import_tasks: units.yml
