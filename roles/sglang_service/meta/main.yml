---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Set up the guard, check each new release and write its unit
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
