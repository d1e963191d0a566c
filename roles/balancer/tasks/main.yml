---
- name: Set up the balancer, and see which hosts it reaches
  hearth.sglang.balancer:
