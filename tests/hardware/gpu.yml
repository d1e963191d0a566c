---
# Checks the GPU modules on a real card, and records what they saw. See docs/develop/hardware-tests.md.
- name: Check a real GPU
  hosts: gpu
  become: true
  gather_facts: false
  vars:
    scratch: /var/tmp/hearth-gpu-check
    hearth_opt_dir: "{{ scratch }}/opt"
    hearth_state_dir: "{{ scratch }}/state"
    hearth_cache_dir: "{{ scratch }}/cache"
    cuda_source: existing
    cuda_system_packages: false
    hold_memory: |
      import ctypes as c, os, sys, time
      cuda, context, pointer = c.CDLL("libcuda.so.1"), c.c_void_p(), c.c_uint64()
      assert not cuda.cuInit(0) and not cuda.cuCtxCreate_v2(c.byref(context), 0, 0)
      assert not cuda.cuMemAlloc_v2(c.byref(pointer), c.c_size_t(2**30))
      open(sys.argv[1], "w").write("%d holds" % os.getpid())
      while os.path.exists(sys.argv[1]):
          time.sleep(0.1)
      time.sleep(5)
    queries:
      cards: >-
        --query-gpu=index,uuid,name,pci.bus_id,memory.total,memory.used,compute_cap,driver_version,mig.mode.current,utilization.gpu
        --format=csv,noheader,nounits
      holders: --query-compute-apps=gpu_uuid,pid,used_memory,process_name --format=csv,noheader,nounits
      units: --query-gpu=index,uuid,memory.total,utilization.gpu --format=csv
      holder_units: --query-compute-apps=gpu_uuid,pid,used_memory,process_name --format=csv
      unknown: --query-gpu=bogus --format=csv,noheader,nounits
      list: -L
      topology: topo -m
  tasks:
    - name: Check the card
      block:
        - name: Read the idle card
          hearth.sglang.gpu_facts:
          register: idle

        - name: Install the toolkit's prerequisites, and prove it
          ansible.builtin.include_role:
            name: hearth.sglang.cuda

        - name: Read the stored proof
          hearth.sglang.cuda_proof:
            version: "{{ cuda_version | default('13.0') }}"
            source: "{{ cuda_source }}"
            layout: { opt: "{{ hearth_opt_dir }}", state: "{{ hearth_state_dir }}", cache: "{{ hearth_cache_dir }}" }
          register: proof

        - name: Hold a gibibyte
          ansible.builtin.command:
            argv: [/usr/bin/python3, -c, "{{ hold_memory }}", "{{ scratch }}/holder"]
          environment:
            CUDA_VISIBLE_DEVICES: "{{ idle.ansible_facts.hearth_gpu.gpus[0].uuid }}"
          async: 120
          poll: 0
          changed_when: false

        - name: Wait until it is held
          ansible.builtin.wait_for:
            path: "{{ scratch }}/holder"
            search_regex: holds
            timeout: 60

        - name: Read the held card
          hearth.sglang.gpu_facts:
          register: held

        - name: Record nvidia-smi's own words
          ansible.builtin.command: nvidia-smi {{ item }}
          loop: "{{ queries.values() | list }}"
          register: smi
          changed_when: false
          failed_when: false

        - name: Give up on the held card
          hearth.sglang.gpu_wait:
            gpus: [0]
            timeout: 1
          register: refused
          failed_when: "'is held by python3' not in refused.msg | default('')"

        - name: Tell the holder to end in five seconds
          ansible.builtin.file:
            path: "{{ scratch }}/holder"
            state: absent

        - name: Wait for the memory
          hearth.sglang.gpu_wait:
            gpus: [0]
          register: waited

        - name: Read the freed card
          hearth.sglang.gpu_facts:
            probe: false
          register: freed

        - name: Judge
          ansible.builtin.assert:
            that:
              - idle.ansible_facts.hearth_gpu.state == "working"
              - idle.ansible_facts.hearth_gpu.gpus[0].allocation == "passed"
              - held.ansible_facts.hearth_gpu.gpus[0].holders[0].memory > 2 ** 30
              - freed.ansible_facts.hearth_gpu.gpus[0].holders == []
              - proof.ran_on is string and proof is not changed
              - waited.elapsed > 1

        - name: Write the record, with the cards' UUIDs replaced
          ansible.builtin.copy:
            dest: "{{ record }}"
            mode: "0644"
            content: >-
              {{ seen | to_nice_json | regex_replace('GPU-[0-9a-f-]{36}', 'GPU-00000000-0000-0000-0000-000000000000') }}
          vars:
            seen:
              ansible: "{{ ansible_version.full }}"
              date: "{{ now(utc=true, fmt='%Y-%m-%d') }}"
              idle: "{{ idle.ansible_facts.hearth_gpu }}"
              held: "{{ held.ansible_facts.hearth_gpu }}"
              freed: "{{ freed.ansible_facts.hearth_gpu }}"
              proof: "{{ proof }}"
              wait_refused: "{{ refused.msg }}"
              wait_elapsed: "{{ waited.elapsed }}"
              nvidia_smi: >-
                {{ dict(queries | zip(smi.results | map('dict2items')
                | map('selectattr', 'key', 'in', ['cmd', 'rc', 'stdout']) | map('items2dict'))) }}
          delegate_to: localhost
          become: false
          when: record is defined
      always:
        - name: Remove the scratch folder
          ansible.builtin.file:
            path: "{{ scratch }}"
            state: absent
