"""`wanledger sensor`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from .options import DEFAULT_DATA, ConfigOption, DataOption, ListenOption, find_config, long_running

_USUAL_PORT = 9471


def sensor(
    cgroup: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Watch only this cgroup. By default the whole host.")
    ] = None,
    to_stdout: Annotated[bool, typer.Option("--print", help="Write the reports to standard output.")] = False,
    config: ConfigOption = None,
    data: DataOption = DEFAULT_DATA,
    listen: ListenOption = None,
) -> None:
    """Count this host's traffic by user, program and workflow: one report a window."""
    from ..sensors.host import run_sensor
    from ..sensors.requirements import check_host, watched_cgroup
    from ..sensors.windows import Clock
    from ..streams.publishers import open_publisher

    settings = find_config(config, data, required=False)
    watched = watched_cgroup(cgroup)
    check_host()
    with (
        long_running(listen, _USUAL_PORT) as stop,
        closing(open_publisher(settings, data, to_stdout=to_stdout)) as publisher,
    ):
        run_sensor(settings, watched, publisher, stop, Clock())
