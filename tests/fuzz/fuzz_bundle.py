"""Coverage-guided fuzzing of the bundle verifier: python -m tests.fuzz.fuzz_bundle -max_total_time=60

An input is a whole zip, or a member's number and new content, packed with matching digests as a forger would.
It gets a verdict or a refusal, never a crash, and no changed record or checkpoint passes.
"""

import tempfile
import zipfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sealspan.journal", "sealspan.evidence"]):
    from sealspan.evidence.bundle.archive import SUMS, ArchiveWriter, NotABundleError
    from sealspan.evidence.bundle.format import CHECKPOINT, RECORDS
    from sealspan.evidence.bundle.verify import verify_bundle
    from sealspan.evidence.outside import OutsideTrust
    from sealspan.evidence.trust import Trust
    from sealspan.journal.witness.policy import Quorum

from tests.fuzz.running import fuzz
from tests.support.otlp import action, build_store, request, span
from tests.support.outsiders import SmallWitness
from tests.support.publishing import Writer
from tests.support.receiver import cli


def check(path, members, trust, data):
    if not data:
        return
    changed = None
    if data.startswith(b"PK"):
        path.write_bytes(data)
    else:
        changed = list(members)[data[0] % len(members)]
        with path.open("wb") as file, closing(ArchiveWriter(file, compress=False)) as archive:
            for name, content in (members | {changed: data[1:]}).items():
                archive.add(name, [content])
            archive.finish()
    with suppress(NotABundleError):
        verdict = verify_bundle(path, trust)
        if dict(verdict.fields())["result"] == "verified" and changed and changed.endswith((CHECKPOINT, RECORDS)):
            assert data[1:] == members[changed]


def main(folder):
    path = folder / "bundle.zip"
    with SmallWitness(folder) as witness:
        writer = Writer(folder, witness.config)
        build_store(writer.data, request(span(id=1), action("deploy", parent=1), action("other", trace=2)))
        witness.trust(key := writer.journal.history.key)
        writer.publish()
    writer.configure()
    writer.write()
    assert cli("export", "--data", writer.data, "--action", "deploy", "-o", path).exit_code == 0
    trust = Trust(keys=(key,), outside=OutsideTrust(Quorum(1, [witness.key])))
    assert not verify_bundle(path, trust).failure
    with zipfile.ZipFile(path) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist() if name != SUMS}
    seeds = [path.read_bytes(), *(bytes([number]) + content for number, content in enumerate(members.values()))]
    fuzz(partial(check, path, members, trust), seeds, max_len=8192)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
