"""The commands that check and look after the stored books: `verify`, `rebook`, `rebuild` and `maintain`."""

import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import UsageError
from ..core.units import Duration
from ..core.windows import FOREVER, SECOND, microseconds, show_time
from .options import DEFAULT_DATA, ConfigOption, DataOption, find_config
from .progress import show_progress

if TYPE_CHECKING:
    from ..streams.pipeline import Pipeline

_TIMES = "RFC 3339, a UTC date, Unix seconds, or an age like 2h"
SinceOption = Annotated[str | None, typer.Option(metavar="TIME", help=f"The first window: {_TIMES}.")]
UntilOption = Annotated[str | None, typer.Option(metavar="TIME", help="The end, which is not included.")]


def verify(
    since: SinceOption = None,
    until: UntilOption = None,
    wait: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for work that is under way.")] = 20,
    config_file: ConfigOption = None,
    data: DataOption = DEFAULT_DATA,
) -> None:
    """Check that Iceberg, ClickHouse and a fresh reconciliation of the stored records agree."""
    from ..streams.verify import verify

    start, stop = _range(since, until)
    with _open(config_file, data) as pipeline:
        pipeline.prepare()
        verdict = verify(pipeline, start, stop, wait)
    for check in verdict.checks:
        print(check)
    for work in verdict.unfinished:
        print(f"BEHIND  {work}; `wanledger up` or `wanledger maintain` finishes it")
    print(f"the books agree, over {verdict.windows:,} windows" if verdict.clean else "the books do not agree")
    raise typer.Exit(0 if verdict.clean else 1)


def rebook(
    since: SinceOption = None,
    until: UntilOption = None,
    config_file: ConfigOption = None,
    data: DataOption = DEFAULT_DATA,
) -> None:
    """Apply the present sites, links and services to the past, by adding corrections."""
    from ..store.schemas import ATTRIBUTION

    start, stop = _range(since, until)
    with _open(config_file, data) as pipeline:
        pipeline.prepare()
        windows = pipeline.rebook(start, stop)
        pipeline.load()
        if start < (horizon := pipeline.lake.view(ATTRIBUTION).horizon):
            print(f"the books before {show_time(horizon)} are past their retention, and stay as they are")
    print(f"rebooked {windows:,} windows")


def rebuild(config_file: ConfigOption = None, data: DataOption = DEFAULT_DATA) -> None:
    """Fill ClickHouse afresh from Iceberg. Queries are answered meanwhile."""
    with _open(config_file, data) as pipeline:
        for table, rows in pipeline.rebuild().items():
            print(f"{table}: {rows:,} rows")


def maintain(config_file: ConfigOption = None, data: DataOption = DEFAULT_DATA) -> None:
    """Roll up, apply retention, merge small files and delete unused ones. `up` does this on a schedule."""
    from ..streams.maintain import maintain

    with _open(config_file, data) as pipeline:
        pipeline.prepare()
        pipeline.catch_up()
        done = maintain(pipeline, time.time())
    print(
        f"expired {done.rows_expired:,} rows, merged away {done.files_merged:,} files, deleted {done.files_deleted:,}"
    )


def _open(config_file: Path | None, data: Path) -> "Pipeline":
    from ..streams.pipeline import Pipeline

    config = find_config(config_file, data)
    if not config.iceberg and not (data / "iceberg").exists():
        raise UsageError(f"there are no books in {data}: give --data DIR")
    return Pipeline(config, data, show_progress)


def _range(since: str | None, until: str | None) -> tuple[int, int]:
    start = 0 if since is None else _time("--since", since)
    stop = FOREVER if until is None else _time("--until", until)
    if start >= stop:
        raise UsageError("--since must be before --until")
    return start, stop


def _time(option: str, text: str) -> int:
    try:
        if re.fullmatch(r"\d{1,10}(\.\d+)?", text):
            return int(float(text) * SECOND)
        if re.fullmatch(r"[\d.]+[a-z]+", text):
            return max(0, int((time.time() - Duration.parse(text)) * SECOND))
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f'{option}: cannot read "{text}": give {_TIMES}') from None
    if moment.tzinfo is None and len(text) > len("2026-03-02"):
        raise UsageError(f'{option}: "{text}" has no time zone: add Z for UTC, or an offset')
    return max(0, microseconds(moment.replace(tzinfo=moment.tzinfo or UTC)))
