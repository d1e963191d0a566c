---
namespace: hearth
name: sglang
version: 0.3.0
readme: README.md
authors:
  - The hearth.sglang maintainers
description: Turn a bare NVIDIA machine into a proven SGLang server, change it safely, and roll it back.
license:
  - Apache-2.0
# Galaxy requires an address. This reserved name stands in until the collection has a public one.
repository: https://hearth.example/sglang
tags: [linux, infrastructure, gpu, nvidia, llm, sglang]
build_ignore:
  - .*
  - benchmarks
  - collections
  - dist
  - evidence
  - inventories/demo
  - molecule
  - tests
  - tools
  - ansible.cfg
  - constraints-dev.txt
  - Makefile
  - pyproject.toml
  - requirements-dev.txt
