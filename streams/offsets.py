"""Which offsets may be committed.

Faust's own bookkeeping can commit past a record that was never stored: around a rebalance it acknowledges messages
that it skips, and takes a jump in offsets for a gap in the log. So it is turned off. Here an offset is committed only
when each message before it has been seen and stored, and a jump is read again with a plain consumer.
"""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, KafkaError, KafkaException, TopicPartition

from ..core.backends import Kafka
from ..core.errors import UnavailableError
from .kafka import client_settings

log = logging.getLogger(__name__)

_PATIENCE = 10

Partition = tuple[str, int]


class Message(NamedTuple):
    partition: Partition
    offset: int
    value: bytes
    headers: dict[str, bytes]
    # Unix seconds, if the broker stamped it.
    appended_at: float | None

    @property
    def origin(self) -> str:
        return f"{self.partition[0]}[{self.partition[1]}]@{self.offset}"


class Offsets:
    """One job's partitions, during one generation of the consumer group."""

    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.expected: dict[Partition, int] = {}
        self._held: dict[Partition, Counter[int]] = defaultdict(Counter)
        self._committed: dict[Partition, int] = {}

    def hold(self, partition: Partition, offset: int) -> None:
        self._held[partition][offset] += 1
        self.expected[partition] = offset + 1

    def release(self, places: Iterable[tuple[Partition, int]]) -> None:
        for partition, offset in places:
            held = self._held[partition]
            held[offset] -= 1
            if not held[offset]:
                del held[offset]

    def to_commit(self) -> dict[Partition, int]:
        safe = {partition: min([expected, *self._held[partition]]) for partition, expected in self.expected.items()}
        return {partition: offset for partition, offset in safe.items() if self._committed.get(partition) != offset}

    def committed(self, offsets: dict[Partition, int]) -> None:
        self._committed |= offsets


class GapReader:
    """Reads the log directly. It never joins the group, and never commits."""

    def __init__(self, kafka: Kafka, group: str) -> None:
        settings = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True, "log_level": 0}
        as_faust_reads = {"auto.offset.reset": "earliest", "isolation.level": "read_uncommitted"}
        self._consumer = Consumer(client_settings(kafka) | settings | as_faust_reads)
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._consumer.close()

    def before(self, message: Message, expected: int | None) -> list[Message]:
        """The messages from `expected`, or else from the group's committed offset, up to this one."""
        with self._lock:
            try:
                if expected is None:
                    expected = self._consumer.committed([TopicPartition(*message.partition)], _PATIENCE)[0].offset
                return self._read(message.partition, max(expected, 0), message.offset)
            except KafkaException as error:
                raise UnavailableError(f"Kafka: {error.args[0].str()}") from None

    def _read(self, partition: Partition, start: int, stop: int) -> list[Message]:
        found: list[Message] = []
        if start >= stop:
            return found
        oldest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), _PATIENCE)
        if 0 < start < oldest:
            log.error("Kafka deleted messages unread", extra={"partition": partition, "messages": oldest - start})
        self._consumer.assign([TopicPartition(*partition, max(start, oldest))])
        try:
            while message := self._consumer.poll(_PATIENCE):
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                offset = message.offset() or 0
                if offset >= stop:
                    return found
                if not error:
                    headers = dict(cast(list[tuple[str, bytes]], message.headers() or []))
                    kind, stamp = message.timestamp()
                    appended_at = stamp / 1000 if kind == TIMESTAMP_LOG_APPEND_TIME else None
                    found.append(Message(partition, offset, message.value() or b"", headers, appended_at))
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        finally:
            self._consumer.unassign()
