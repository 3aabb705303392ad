"""What cannot be read is never taken for what is not there."""

import errno
import os
import re
import resource
import subprocess
import sys

import pytest

from sealspan import disk
from sealspan.journal import keys
from sealspan.receiver.wal import logs_in
from tests.support.otlp import action, request
from tests.support.receiver import Receiver
from tests.support.tools import ROOT, require


def unprivileged(*arguments, input=None):
    """Run a command that file modes bind, even if the tests run as root."""
    prefix = [] if os.geteuid() else [require("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    command = [*prefix, sys.executable, "-m", "sealspan", *arguments]
    return subprocess.run(command, input=input, capture_output=True, text=True, timeout=60)


@pytest.fixture
def store(tmp_path):
    with Receiver(tmp_path) as receiver:
        receiver.export(request(action("act_1")))
    yield receiver.data
    subprocess.run(["chmod", "-R", "u+rwX", tmp_path], check=True)


def test_patterns_match_level_by_level(tmp_path):
    for name in ("a/2.x", "a/1.x", "a/3.y", "a/deep/4.x", "5.x"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "round").symlink_to(tmp_path)
    assert disk.matching(tmp_path, "*/*.x") == [tmp_path / "a/1.x", tmp_path / "a/2.x"]
    assert disk.matching(tmp_path / "absent", "*") == []
    assert [path.name for path in disk.files_under(tmp_path)] == ["5.x", "1.x", "2.x", "3.y", "4.x"]


def test_logs_are_not_overlooked_for_lack_of_descriptors(tmp_path):
    (tmp_path / "000000000001.wal").touch()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            logs_in(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert raised.value.errno == errno.EMFILE


def test_a_key_that_cannot_be_reached_is_not_replaced(tmp_path):
    (path := tmp_path / "signing.digest.key").symlink_to(path)
    with pytest.raises(OSError, match="symbolic links"):
        keys.digest_key_beside(tmp_path / "signing.key")
    assert path.is_symlink()


@pytest.mark.parametrize("command", [["verify"], ["actions"], ["sql", "select 1"], ["checkpoint"]])
def test_a_closed_store_is_not_called_missing(store, command):
    store.chmod(0)
    result = unprivileged(*command, "--data", store)
    assert (result.returncode, "Permission denied" in result.stderr) == (2, True)


def test_an_analyst_needs_only_the_lake(store):
    for name in ("journal", "wal", "keys"):
        (store / name).chmod(0)
    store.chmod(0o100)
    result = unprivileged("sql", "select count(*) as n from spans", "--format", "csv", "--data", store)
    assert (result.stdout.split(), result.stderr) == (["n", "1"], "")
    for command in (["actions"], ["findings"], ["why", "act_1"]):
        result = unprivileged(*command, "--data", store)
        assert (result.returncode, "denied" in result.stderr) == (0, False)


def test_a_backup_leaves_out_nothing_but_lost_and_found(store, tmp_path):
    (store / "lost+found").mkdir(0)
    assert unprivileged("backup", "--data", store, tmp_path / "first").returncode == 0
    (store / "keys").chmod(0o100)
    result = unprivileged("backup", "--data", store, tmp_path / "second")
    assert (result.returncode, result.stderr) == (2, f"error: {store}/keys: Permission denied\n")


def test_a_search_names_a_linked_file_that_it_cannot_reach(store, tmp_path):
    (tmp_path / "closed").mkdir(0)
    (store / "linked").symlink_to(tmp_path / "closed" / "file")
    result = unprivileged("scan", "--data", store, input="needle-in-a-store\n")
    assert (result.returncode, "linked: Permission denied" in result.stderr) == (2, True)


def test_the_source_asks_pathlib_only_for_a_progress_bar():
    lenient = re.compile(r"\.(exists|is_file|is_dir)\(\)|\.r?glob\(")
    assert [path.name for path in (ROOT / "exporter").rglob("*.py") if lenient.search(path.read_text())] == [
        "import_.py"
    ]
