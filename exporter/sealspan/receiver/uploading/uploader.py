"""One round of publishing: new objects first, then the index, then deletions."""

import logging
import time

import msgspec
from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from sealspan import disk
from sealspan.config import ConfigError
from sealspan.config.fleet import FleetConfig
from sealspan.errors import SealspanError
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.journal.reader import JournalReader
from sealspan.lake.fleet.bucket import Bucket
from sealspan.lake.fleet.index import INDEX_NAME, INDEX_VERSION, ShardIndex
from sealspan.lake.manifest import Manifest, pinned
from sealspan.layout import Layout
from sealspan.receiver.uploading.conflicts import ConflictError, HistoryCheck
from sealspan.receiver.uploading.contents import Upload, awaits_spans, journal_uploads, lake_uploads
from sealspan.receiver.uploading.lost_spans import LostSpans
from sealspan.shards import shard_directory

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60
OVERDUE_SECONDS = 300
RELIST_SECONDS = 600
FLUSH_WAIT_SECONDS = 5
"""A flush that takes longer is stuck, and must not keep the journal out of the bucket."""

UPLOADED_BYTES = Counter("sealspan_fleet_uploaded_bytes", "Bytes sent to the fleet's bucket.")
FAILURES = Counter("sealspan_fleet_upload_failures", "Rounds of publishing that failed and will be tried again.")
PUBLISHED_RECORDS = Gauge("sealspan_fleet_published_records", "Records under the checkpoint in the fleet's bucket.")
CONFLICT = Gauge("sealspan_fleet_conflict", "1 if nothing can be published until an operator steps in.")
LAG = Gauge("sealspan_fleet_lag_seconds", "Time since the bucket was last known to match the store, or since start.")


class Uploader:
    def __init__(self, layout: Layout, config: FleetConfig) -> None:
        self._layout, self._config, self._files = layout, config, JournalFiles(layout.journal)
        origin = self._files.checkpoint().origin
        if config.shards and origin not in config.shards:
            raise ConfigError(f"fleet.shards does not list this journal's origin, which is {origin}")
        self._first_key = str(JournalReader(layout.journal).history.keys[0][1])
        self._bucket = Bucket.at(config.location).within(shard_directory(origin))
        self._note = layout.root / "fleet-conflict"
        self._published: tuple[ShardIndex, str] | None = None
        self._present: set[str] = set()
        self._listed_at = self._matched_at = time.monotonic()
        LAG.set_function(lambda: time.monotonic() - self._matched_at)

    def check_before_start(self) -> None:
        """Refuse to take spans that could never be published. A bucket that cannot be asked is passed over."""
        bucket = Bucket.at(str(self._bucket), is_patient=False)
        try:
            HistoryCheck(bucket, JournalReader(self._layout.journal), self._note).run()
        except SealspanError as error:
            if disk.exists(self._note):
                noted = f"{self._note} notes a conflict with the bucket, which cannot be asked now ({error})"
                held = error.finding if isinstance(error, ConflictError) else noted
                raise SealspanError(
                    f"this shard could never publish what it takes: {held}. "
                    "Restore a newer backup, or go on under a new origin: see 'After a restore' in docs/fleet.md"
                ) from None
            log.warning("starting without knowing what the fleet's bucket holds: %s", error)

    def run(self) -> None:
        started = time.monotonic()
        try:
            while not self._publish(may_wait=time.monotonic() < started + FLUSH_WAIT_SECONDS):
                time.sleep(0.02)
        except Exception as error:
            self._published = None  # What reached the bucket is unknown.
            FAILURES.inc()
            if isinstance(error, ConflictError):
                CONFLICT.set(1)
            raise
        CONFLICT.set(0)
        self._matched_at = started

    def _publish(self, *, may_wait: bool) -> bool:
        """False if a flush, erasure or pruning came in between, so that the files need not fit together."""
        marks = self._files.lifecycle_marks()
        with pinned(self._layout.lake) as manifest:  # Read first, so that the checkpoint covers its seals.
            try:
                journal = JournalReader(self._layout.journal)
                if may_wait and awaits_spans(journal, manifest):
                    return False
                uploads = list(journal_uploads(self._layout, journal))
                index = self._index(manifest, journal.checkpoint, uploads)
                if self._is_published(index):
                    return True
                old_tag = self._claim(journal, manifest)
                self._upload([*uploads, *lake_uploads(self._layout, manifest)])
            except FileNotFoundError, SealspanError:
                if self._files.lifecycle_marks() == marks:
                    raise
        if self._files.lifecycle_marks() != marks:
            return False
        self._published = index, self._bucket.swap(INDEX_NAME, msgspec.json.encode(index), old_tag)
        PUBLISHED_RECORDS.set(journal.size)
        self._delete_unused(index)
        return True

    def _index(self, manifest: Manifest, checkpoint: Checkpoint, uploads: list[Upload]) -> ShardIndex:
        now = int(time.time())
        return ShardIndex(
            version=INDEX_VERSION,
            checkpoint=str(checkpoint),
            first_key=self._first_key,
            expected=self._config.shards,
            published_at=now,
            overdue_at=now + int(self._config.interval.total_seconds()) + OVERDUE_SECONDS,
            manifest=manifest,
            objects={upload.path: upload.name for upload in uploads},
        )

    def _is_published(self, index: ShardIndex) -> bool:
        if not self._published:
            return False
        last = self._published[0]
        is_recent = abs(index.published_at - last.published_at) < HEARTBEAT_SECONDS
        return is_recent and last == replace(index, published_at=last.published_at, overdue_at=last.overdue_at)

    def _claim(self, journal: JournalReader, manifest: Manifest) -> str | None:
        """Make sure that the place is this journal's, and learn what is there. Return the index's tag."""
        found = HistoryCheck(self._bucket, journal, self._note).run()
        is_as_left = (found.index, found.tag) == self._published
        if not is_as_left or time.monotonic() > self._listed_at + RELIST_SECONDS:
            self._present, self._listed_at = set(self._bucket.tags()), time.monotonic()
        if found.tag:  # Deleting the index is how an operator gives up what is there.
            lost = LostSpans(self._bucket, self._layout.lake, manifest, journal.history)
            if name := lost.in_files(found.index.manifest) if found.index else lost.in_objects(self._present):
                raise ConflictError(self._bucket, f"spans that this store has lost ({name})")
            if not found.index:
                log.warning("%s%s is damaged, and is written afresh", self._bucket, INDEX_NAME)
        return found.tag

    def _upload(self, uploads: list[Upload]) -> None:
        for upload in uploads:
            if upload.name not in self._present:
                self._bucket.put(upload.name, content := upload.read())
                self._present.add(upload.name)
                UPLOADED_BYTES.inc(len(content))

    def _delete_unused(self, index: ShardIndex) -> None:
        # Merged files stay as long as they do in the store, for readers such as Spark. Erasure leaves none there.
        retired = (f"lake/{path}" for path in index.manifest.retired)
        for name in self._present - {INDEX_NAME, *index.objects.values(), *index.lake_objects(), *retired}:
            if name.startswith(("journal/", "lake/", "witnessed/")):
                self._bucket.delete(name)
                self._present.remove(name)
