"""Runs a check under atheris, from a corpus of sound inputs that is thrown away afterwards."""

import sys
import tempfile
from pathlib import Path

import atheris


def fuzz(check, seeds, max_len):
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, f"-max_len={max_len}", corpus], check)
        atheris.Fuzz()
