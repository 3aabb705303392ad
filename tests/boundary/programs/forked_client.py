"""Uses one client before a fork, in the child, and in the parent again."""

import importlib
import os
import sys

library, url = sys.argv[1:]
ours = importlib.import_module(f"sealspan.boundary.{library}")
client = ours.recorded_session() if library == "requests" else ours.recorded_client()

client.post(url)
if (child := os.fork()) == 0:
    client.post(url)
    client.post(url)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
client.post(url)
