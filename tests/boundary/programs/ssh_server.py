"""An SSH server that logs each command and runs it in a real shell. Takes the folder with its keys; prints its port."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE

import asyncssh

FOLDER = Path(sys.argv[1])


async def copy(source, sink):
    with contextlib.suppress(OSError, asyncssh.Error):
        while chunk := await source.read(65536):
            sink.write(chunk)
            await sink.drain()


async def feed(process, shell):
    await copy(process.stdin, shell.stdin)
    shell.stdin.close()


async def serve_command(process):
    with (FOLDER / "commands.jsonl").open("a") as log:
        print(json.dumps({"account": process.get_extra_info("username"), "command": process.command}), file=log)
    if process.command == "vanish":
        process.get_extra_info("connection").abort()
        return
    shell = await asyncio.create_subprocess_shell(
        process.command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=FOLDER, start_new_session=True
    )
    await asyncio.gather(feed(process, shell), copy(shell.stdout, process.stdout), copy(shell.stderr, process.stderr))
    if (status := await shell.wait()) < 0:
        process.exit_with_signal(signal.Signals(-status).name.removeprefix("SIG"))
    else:
        process.exit(status)


async def main():
    server = await asyncssh.listen(
        "127.0.0.1",
        0,
        server_host_keys=[FOLDER / "host_key"],
        authorized_client_keys=os.fspath(FOLDER / "client_key.pub"),
        process_factory=serve_command,
        encoding=None,
    )
    print(server.get_port(), flush=True)
    await server.wait_closed()


asyncio.run(main())
