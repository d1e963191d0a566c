---
# Written by `make docs` from the argument specs. Edit those, not this file.
acceptance_services: []
acceptance_url: ""
acceptance_model: ""
acceptance_api_key: ""
acceptance_gates: [health, tool_calls, retrieval, json, coding, speed]
