"""What a caller gets from the live service, through the router and OpenAI's own client. on_host.py calls this."""

import json
import subprocess

from on_host import live, read, state_dir

# For the build's Python, which has the client.
CALLER = """
import json, sys, openai
given = json.load(sys.stdin)
client = openai.OpenAI(base_url=given["url"], api_key=given["key"], max_retries=0, timeout=600)
replies = {name: client.chat.completions.create(**body) for name, body in given["requests"].items()}
print(json.dumps({name: reply.choices[0].message.model_dump() for name, reply in replies.items()}))
"""


def as_a_caller(requests):
    """The message of each reply, by the request's name, and the flags that the service was given."""
    release, router = live(), state_dir() / "router"
    addresses = read(router / "addresses.json")
    url = f"http://127.0.0.1:{(addresses['local'] or addresses['public'])[1]}/v1"
    given = json.dumps({"url": url, "key": read(router / "local-key.json")["key"], "requests": requests})
    words = [*release["python"], "-B", "-c", CALLER]
    done = subprocess.run(
        words, input=given, env={"PATH": "/usr/bin:/bin"}, stdout=subprocess.PIPE, text=True, check=True
    )
    return {"args": release["args"], "replies": json.loads(done.stdout.splitlines()[-1])}
