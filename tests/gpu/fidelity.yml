---
# Puts one of the suite's engines to accept_fidelity, once for each set of prompts. test_fidelity.py runs this.
- name: Record or compare fingerprints
  hosts: gpu
  become: true
  gather_facts: false
  tasks:
    - name: Ask once for each set
      hearth.sglang.accept_fidelity:
        url: "{{ gpu_suite_engine.url }}"
        model: "{{ gpu_suite_engine.model }}"
        api_key: "{{ gpu_suite_engine.key }}"
        reference: "{{ gpu_suite_references }}-{{ item }}.json"
        record: "{{ gpu_suite_record }}"
        seed: "{{ item + gpu_suite_first_seed }}"
        blocking: false
      loop: "{{ gpu_suite_sets }}"
      register: gpu_suite_found

    - name: Bring back the results
      ansible.builtin.copy:
        dest: "{{ gpu_suite_answer }}"
        mode: "0600"
        content: "{{ gpu_suite_found.results | to_json }}"
      delegate_to: localhost
      become: false
