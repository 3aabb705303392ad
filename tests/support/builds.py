"""Fetches the Node and Java libraries of the programs in tests/peers, outside the source tree."""

import shutil
import subprocess
from functools import cache

from tests.support.tools import CACHE, PEERS, require

_DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"


@cache
def node_program(folder):
    """The command that runs the folder's main.mjs."""
    node, npm = require("node"), require("npm")
    copy = shutil.copytree(PEERS / folder, CACHE / folder, dirs_exist_ok=True)
    subprocess.run(
        [npm, "install", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=copy, check=True
    )
    return [node, copy / "main.mjs"]


@cache
def java_classpath(folder):
    """The libraries that the folder's pom.xml names."""
    listing = CACHE / f"{folder}.classpath"
    goal = [f"{_DEPENDENCY_PLUGIN}:build-classpath", f"-Dmdep.outputFile={listing}", "-Dmdep.regenerateFile"]
    subprocess.run([require("mvn"), "--batch-mode", "--quiet", *goal], cwd=PEERS / folder, check=True)
    return listing.read_text()
