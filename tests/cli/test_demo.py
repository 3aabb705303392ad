import os
import subprocess

from tests.support.receiver import SEALSPAN, cli, query


def test_the_demo_plays_the_release_and_leaves_a_store_to_explore(tmp_path):
    # Settings that would send it astray, if it took any notice of them.
    ambient = {"OTEL_SDK_DISABLED": "true", "SEALSPAN_ENDPOINT": "not an address", "SEALSPAN_CONFIG": "absent.toml"}
    command = [*SEALSPAN, "demo", "--data", tmp_path / "store"]
    demo = subprocess.run(command, env=os.environ | ambient, capture_output=True, text=True, timeout=150)

    assert (demo.returncode, demo.stderr) == (0, "")
    for shown in ("2 requests with 1 idempotency key", "$ sealspan why act_", "unverified_context", "chain: valid"):
        assert shown in demo.stdout
    rows = query(tmp_path / "store", "select tool_chain, attempts, state, refusal from actions order by started_at")
    assert [tuple(row.values()) for row in rows] == [
        (["release", "deploy"], 2, "completed", None),
        (["release", "migrate"], 0, "refused", "revoked"),
        (["release", "scale"], 0, "refused", "operation_changed"),
        (["release", "purge_cache"], 2, "completed", None),
        (["add_webhook"], 1, "completed", None),
    ]


def test_the_demo_keeps_out_of_a_real_store(tmp_path):
    (tmp_path / "journal").mkdir()
    result = cli("demo", "--data", tmp_path)
    assert (result.exit_code, [path.name for path in tmp_path.iterdir()]) == (2, ["journal"])
    assert "new directory" in result.stderr
