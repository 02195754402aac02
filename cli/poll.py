"""`wanledger poll`"""

import sys
from contextlib import closing
from typing import Annotated

import typer

from ..core.errors import UsageError
from ..core.logs import start_logging
from ..core.secrets import redact
from .options import DEFAULT_DATA, ConfigOption, DataOption, ListenOption, find_config, long_running

_USUAL_PORT = 9472


def poll(
    once: Annotated[bool, typer.Option("--once", help="Read each port once. The status is 1 if any failed.")] = False,
    to_stdout: Annotated[bool, typer.Option("--print", help="Write the records to standard output.")] = False,
    config: ConfigOption = None,
    data: DataOption = DEFAULT_DATA,
    listen: ListenOption = None,
) -> None:
    """Read the counters of the links' ports by SNMP."""
    from ..sensors.poller import device_pollers, poll_once, run_pollers
    from ..streams.publishers import open_publisher

    settings = find_config(config, data)
    start_logging()
    with closing(open_publisher(settings, data, to_stdout=to_stdout)) as publisher:
        if not device_pollers(settings, publisher):
            raise UsageError("nothing to poll: no link has a port on a device with an snmp table under [devices]")
        if not once:
            with long_running(listen, _USUAL_PORT) as stop:
                run_pollers(settings, publisher, stop)
        elif problems := poll_once(settings, publisher):
            for problem in problems:
                print(f"wanledger: {redact(problem)}", file=sys.stderr)
            raise typer.Exit(1)
