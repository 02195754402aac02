"""`wanledger demo`."""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...core.text import printable
from ..console import console
from ..options import CONFIG_NAME, DataOption

_EXAMPLE = (
    "SELECT user, workflow, source, sum(bytes) AS moved FROM attribution GROUP BY ALL ORDER BY moved DESC LIMIT 9"
)


def demo(
    kafka: Annotated[bool, typer.Option("--kafka", help="Carry the records through a local Kafka broker.")] = False,
    nfs: Annotated[bool, typer.Option("--nfs", help="Play the incident over NFS, in a QEMU guest.")] = False,
    serve: Annotated[bool, typer.Option("--console", help="Go on serving the console until stopped.")] = False,
    data: DataOption = Path("wanledger-demo"),
    config_file: Annotated[Path | None, typer.Option("--config", hidden=True)] = None,
) -> None:
    """Show the whole product on this machine, in about a minute. With root it runs on real packets."""
    from ...lab.hosts import LabError
    from .commands import Commands, say
    from .folder import clear, demo_folder
    from .live import play_in_lab
    from .recorded import book_generated_incident, play_in_guest
    from .summary import print_summary

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if config_file:
        say(f"The demo writes its own configuration, so {config_file} is not used.")
    with demo_folder(data):
        commands = Commands(data, kafka)
        try:
            span = play_in_guest(commands) if nfs else play_in_lab(commands)
        except LabError as reason:
            if nfs:
                raise
            say(f"No real packets here ({reason}).\nBooking a generated incident instead.")
            clear(data)
            span = book_generated_incident(commands)
        verdict = commands.run("verify").splitlines()[-1]
        print_summary(data, span)
    print(f"wanledger verify: {verdict}.\n\nSee the books in the console, or ask them yourself:")
    print(f"  {printable(_command(data, 'console'))}\n  {printable(_command(data, 'query', _EXAMPLE))}", flush=True)
    if serve:
        console(None, data / CONFIG_NAME, data)


def _command(data: Path, name: str, *arguments: str) -> str:
    started_as = Path(sys.argv[0])
    if started_as.suffix == ".py":
        program = [sys.executable, "-m", "wanledger.cli"]
    elif shutil.which("wanledger") == str(started_as):
        program = ["wanledger"]
    else:
        program = [str(started_as.relative_to(Path.cwd()) if Path.cwd() in started_as.parents[1:] else started_as)]
    config = ["--config", str(data / CONFIG_NAME)] if "WANLEDGER_CONFIG" in os.environ else []
    as_root = ["sudo"] if "SUDO_USER" in os.environ else []
    return shlex.join([*as_root, *program, name, "--data", str(data), *config, *arguments])
