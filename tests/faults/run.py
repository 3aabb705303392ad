"""Injects a fault at each point of a store's life, and checks the store after each.

    python -m tests.faults.run [--sample N] [--seed S]

strace kills a real process, or fails its call with EIO or ENOSPC, at every write, sync, rename, unlink,
truncate and mkdir. Power loss is simulated before every sync.
"""

import argparse
import ctypes
import logging
import mmap
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import sealspan.evidence.store_check
import sealspan.receiver.lifecycle.selection  # noqa: F401  Loaded once, not in every child.
from tests.faults import scenario
from tests.faults.power_loss import watching

CALLS = "write,pwrite64,fsync,fdatasync,ftruncate,?rename,?renameat,?renameat2,?unlink,?unlinkat,?mkdir,?mkdirat"
EFFECTS = ("signal=KILL", "error=EIO", "error=ENOSPC")
PARTIAL_LOSSES = 2
_PR_SET_PTRACER, _ANY = 0x59616D61, ctypes.c_ulong(-1)


def in_child(work):
    """Fork, so that each run is a process of its own without the time to start Python."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def traced_run(folder, *options):
    """Play the scenario under strace. Return its exit code, the steps that it finished, and strace's log."""
    shared = mmap.mmap(-1, 2)  # Whether strace has attached, and the steps finished: no system call is needed.

    def play():
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, _ANY, 0, 0, 0)
        while not shared[0]:
            time.sleep(0.002)
        scenario.play(folder / "data", partial(shared.__setitem__, 1))

    pid, log = in_child(play), folder / "strace.log"
    command = ["strace", "-p", str(pid), "-o", log, "-s0", "-e", f"trace={CALLS}", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        attached = "attached" in (message := strace.stderr.readline())
        shared[0] = 1
        code = exit_code(pid)
    assert attached, message
    return code, shared[1], log.read_text()


def injected(call, number, effect, folder):
    code, done, log = traced_run(folder, "-e", f"inject={call}:{effect}:when={number}")
    if effect == "signal=KILL":
        assert code == -9, "the process was not killed"
    else:
        assert "(INJECTED)" in log, "the fault was not injected"
        assert (code, done) == (0, len(scenario.STEPS)), "the store did not recover by itself"
    scenario.check(folder / "data", done)


def system_call_faults():
    with tempfile.TemporaryDirectory() as folder:
        code, _, log = traced_run(Path(folder))
    assert code == 0
    counts = Counter(line.partition("(")[0] for line in log.splitlines() if "(" in line)
    return {
        f"{effect} at {call} {number}": partial(injected, call, number, effect)
        for call, count in sorted(counts.items())
        for number in range(1, count + 1)
        for effect in EFFECTS
    }


def power_loss(point, variant, folder):
    class PowerLost(BaseException):
        pass

    done, syncs, disks = [0], iter(range(1, 10**6)), []

    def before_sync(disk):
        if disks or next(syncs) == point:
            disks.append(disk)
            raise PowerLost

    (folder / "disk").mkdir()
    try:
        with watching(folder / "disk", before_sync):
            scenario.play(folder / "disk" / "data", done.append)
    except PowerLost:
        disks[0].lay_out(folder / "after", random.Random(point * 100 + variant) if variant else None)
    assert disks, "the power did not fail"
    scenario.check(folder / "after" / "data", done[-1])


def power_loss_faults(syncs):
    return {
        f"power loss {variant} at sync {point}": partial(power_loss, point, variant)
        for point in range(1, syncs + 1)
        for variant in range(1 + PARTIAL_LOSSES)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, help="run only this many, chosen at random")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="run only those whose name holds this")
    options = parser.parse_args()
    logging.disable()
    faults = system_call_faults()
    faults |= power_loss_faults(sum(name.startswith("signal") and "sync" in name for name in faults))
    names = [name for name in faults if options.only in name]
    if options.sample:
        names = random.Random(options.seed).sample(names, options.sample)
    failed = 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            if exit_code(in_child(partial(faults[name], Path(folder)))):
                failed += 1
                print(f"FAILED: {name}", flush=True)
    print(dict(Counter(name.partition(" at ")[0].rstrip(" 0123456789") for name in names)))
    print(f"{len(names)} faults injected, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
