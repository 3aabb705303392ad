"""A store that is written and published one step at a time, in this process."""

import json
import shutil

from sealspan.config import load_config
from sealspan.errors import SealspanError
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Draft
from sealspan.layout import Layout
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.publishing import publishing_jobs
from tests.support.otlp import open_store
from tests.support.receiver import cli

DIRECTORY = '[publish]\ndirectory = "outside"\n'


class Writer:
    def __init__(self, folder, *config):
        self.folder, self.data, self.outside = folder, folder / "data", folder / "outside" / "checkpoint"
        self.layout = Layout(self.data)
        self.configure(*config)

    def configure(self, *config):
        self.config_file = self.folder / "sealspan.toml"
        self.config_file.write_text("".join(config))
        self.config = load_config(self.config_file)

    @property
    def journal(self):
        return JournalReader(self.layout.journal)

    def open(self):
        return open_store(self.data, self.config)

    def write(self, count=1):
        """Start, append and stop. Gives the journal's size."""
        with self.open() as store:
            store.append_records([Draft("action", {"evidence": "declared"})] * count)
        return self.journal.size

    def order(self, order):
        with self.open() as store:
            return carry_out(store, order)

    def publish(self):
        """One round of each destination. Gives the errors by the jobs' names."""
        errors = {}
        for job in publishing_jobs(self.layout, self.config):
            try:
                job.run()
            except (OSError, SealspanError) as error:
                errors[job.name.removeprefix("publishing to ")] = error
        return errors

    def back_up(self):
        shutil.copytree(self.data, self.folder / "backup")

    def restore(self):
        shutil.rmtree(self.data)
        shutil.copytree(self.folder / "backup", self.data)


def verify(target, *options):
    """The verdict's lines by name, with the exit status under `exit`."""
    result = cli("verify", target, "--format", "json", *options)
    assert result.exit_code in (0, 1), result.stderr
    return {**json.loads(result.stdout), "exit": result.exit_code}


def witness_flags(*witnesses):
    return [word for witness in witnesses for word in ("--witness", witness.key_file)]
