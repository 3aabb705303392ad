"""Outside programs and files that some tests need."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
PEERS = ROOT / "tests" / "peers"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sealspan"


def require(program):
    """The path of a program. Without it a test is skipped, except in CI, which must run them all."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


@cache
def go_build(folder, package="."):
    """Build a program from a module in tests/peers, and return its path. Go caches the work."""
    binary = CACHE / "bin" / (folder if package == "." else package.rpartition("/")[2])
    subprocess.run([require("go"), "build", "-o", binary, package], cwd=PEERS / folder, check=True)
    return binary


def vectors(name):
    folder = ROOT.parent / "shared" / "vectors" / name
    if not folder.is_dir():
        pytest.skip(f"the public test vectors are not at ../shared/vectors/{name}")
    return folder
