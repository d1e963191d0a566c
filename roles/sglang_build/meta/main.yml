---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Build one immutable SGLang engine
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
