---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Run the gates on what is live, or on any OpenAI-compatible server
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
