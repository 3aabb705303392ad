"""Forks and starts subprocesses while other threads are in the middle of actions. Prints each action's id."""

import os
import subprocess
import sys
import threading

from sealspan.boundary import Executor, action_id_of
from sealspan.boundary.requests import recorded_session

executor, done = Executor(), threading.Event()


def act():
    with recorded_session(executor) as session:
        os.write(1, f"{action_id_of(session.post(sys.argv[1], timeout=30))}\n".encode())


def keep_acting():
    while not done.is_set():
        act()


act()
threads = [threading.Thread(target=keep_acting) for _ in range(2)]
for thread in threads:
    thread.start()
try:
    for _ in range(10):
        if (child := os.fork()) == 0:
            act()
            os._exit(0)
        subprocess.run(["true"], check=True, preexec_fn=os.getpid)
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
assert not {"duckdb", "pyarrow", "grpc", "httpx", "httpx2", "asyncssh", "mcp"} & sys.modules.keys()
