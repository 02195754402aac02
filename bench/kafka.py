"""The same minute from its first message on Kafka to both stores, with the broker on the same cores."""

import json
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from bench.measuring import FLOWS, HOSTS, RUNS, counted_bytes, is_booked, judge, lines_of, scratch_books, show
from tests.support.needs import eventually
from wanledger.core.backends import Kafka
from wanledger.lab.broker import Broker
from wanledger.streams.kafka import Sender

PEER_FLOWS = 50_000


@contextmanager
def local_broker():
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        yield broker.address, Path(folder)


def kafka_table(address):
    prefix = f"b{uuid.uuid4().hex[:8]}"
    return f'[kafka]\nbrokers = ["{address}"]\nprefix = "{prefix}"\npartitions = 4\nsession_timeout = "60s"\n'


def publish(books, lines):
    """As the sensors would, compressed and by host."""
    sender, prefix = Sender(books.config.kafka), books.config.kafka.prefix
    for number, line in enumerate(lines):
        topic = "reports" if b'"report"' in line[:20] else "counters" if b'"counter"' in line[:20] else "logs.cashy"
        sender.send(f"{prefix}.{topic}", line, key=str(number))
    sender.confirm(60)


def await_books(books, total, windows=1):
    # With the stores kept open, asking costs the workers little.
    while not is_booked(books, total, windows):
        assert all(running.process.poll() is None for running in books._started), books._started[0].log
        time.sleep(0.5)


def plain_faust(address, folder):
    flows = [flow for line in lines_of()[: PEER_FLOWS // FLOWS + 10] for flow in json.loads(line).get("flows", ())]
    sender = Sender(Kafka((address,), partitions=1))
    for flow in flows[:PEER_FLOWS]:
        sender.send("plain-flows", json.dumps(flow).encode())
    sender.confirm()
    command = [sys.executable, "-P", Path(__file__).with_name("plain_faust.py"), address, str(PEER_FLOWS), folder]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout.split()[-1])


def main():
    total, ours, sizes = counted_bytes(lines_of()), [], []
    with local_broker() as (address, folder):
        for _ in range(RUNS):
            with scratch_books(kafka_table(address)) as books:
                up = books.start("up").ready()
                eventually(lambda: bool(up.events("assigned")))  # noqa: B023
                start = time.perf_counter()
                publish(books, lines_of())
                await_books(books, total)
                ours.append(time.perf_counter() - start)
                sizes.append(sum(p.stat().st_size for p in folder.glob(f"log/{books.config.kafka.prefix}*/*.log")))
        theirs = show(f"a plain Faust job, on {PEER_FLOWS:,} flows, once", [plain_faust(address, folder)], "flows/s", 0)
    judge("times the plain job", HOSTS * FLOWS / show("wanledger", ours, "s") / theirs, at_least=20)
    show("Kafka, input and routed topics", [size / HOSTS / FLOWS for size in sizes], "bytes a flow", 1)
