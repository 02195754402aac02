"""The `wanledger` command."""

import os
import sys

import typer

from ..core.errors import UsageError, WanledgerError
from ..core.secrets import redact
from . import books, config, demo, ingest, poll, query, sensor, up

_EXTRAS = {
    "aiokafka": "kafka",
    "chdb": "embedded",
    "clickhouse_connect": "pipeline",
    "faust": "kafka",
    "gufo": "snmp",
    "numpy": "pipeline",
    "pyarrow": "pipeline",
    "pyiceberg": "pipeline",
}

app = typer.Typer(
    help="Books every WAN byte, once, to the user, program and workflow that caused it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    up.up,
    sensor.sensor,
    poll.poll,
    ingest.ingest,
    query.query,
    books.verify,
    books.maintain,
    books.rebook,
    books.rebuild,
):
    app.command()(command)
app.add_typer(config.app, name="config")


def _run() -> None:
    try:
        app()
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get((error.name or "").partition(".")[0]):
            raise UsageError(f"this needs {error.name}: install wanledger with its [{extra}] or [all] extra") from None
        raise


def main() -> None:
    try:
        _run()
    except WanledgerError as error:
        print(f"wanledger: {redact(str(error))}", file=sys.stderr)
        sys.exit(error.status)
    except BrokenPipeError:
        # The reader has left, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
