---
# How tests/gpu/card.py reaches the host, over whatever connection the inventory gives.
- name: Ask the GPU host
  hosts: gpu
  become: true
  gather_facts: false
  tasks:
    - name: Insist on one host
      ansible.builtin.assert:
        that: ansible_play_hosts_all | length == 1
        fail_msg: The suite takes one host. Choose it with OPTIONS="--limit NAME".

    - name: Deliver the suite's programs
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ gpu_suite_folder }}/"
        mode: "0644"
        directory_mode: "0755"
      loop: "{{ gpu_suite_deliver }}"

    - name: Call one of them
      ansible.builtin.command:
        argv: [python3, -B, "{{ gpu_suite_folder }}/on_host.py"]
        stdin: "{{ gpu_suite_question | b64encode }}"
      register: gpu_suite_asked
      changed_when: false

    - name: Bring back the answer, and what the inventory says about the suite
      ansible.builtin.copy:
        dest: "{{ gpu_suite_answer }}"
        mode: "0600"
        content: "{{ reply | to_json }}"
      vars:
        reply:
          answer: "{{ gpu_suite_asked.stdout | from_json }}"
          service: "{{ gpu_suite_service | default({}) }}"
          embedding: "{{ gpu_suite_embedding | default({}) }}"
          folders: "{{ gpu_suite_folders | default({}) }}"
          full_size: "{{ gpu_suite_full_size | default({}) }}"
      delegate_to: localhost
      become: false
