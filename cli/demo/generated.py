"""The demo where the lab cannot run: generated records, booked by the real pipeline."""

import tempfile
from pathlib import Path

from ...core.records import encode
from ...lab.fleet import CONFIG, Fleet
from .commands import Commands, Span


def book_generated_incident(commands: Commands) -> Span:
    fleet = Fleet()
    with tempfile.TemporaryDirectory() as scratch, commands.configured(CONFIG, "", Path(scratch)) as config:
        since, window = int(fleet.start.timestamp()), config.window_seconds
        span = Span(since, since + fleet.windows * window, window)
        commands.run("ingest", "-", stdin=b"\n".join(map(encode, fleet.records())))
        if config.kafka:
            with commands.up():
                commands.await_start()
                commands.await_books(config, span, fleet.hosts)
    return span
