"""`wanledger ingest` of one minute of 100,000 hosts, once. It needs 8 GiB of memory and 4 GiB of disk."""

import sys

from bench.ingest import LOOP, run
from bench.measuring import counted_bytes, flooded, is_booked, scratch_books, show

HOSTS = 100_000


def main():
    with scratch_books() as books:
        with (file := books.folder / "minute.jsonl").open("wb") as lines:
            lines.writelines(line + b"\n" for line in flooded(HOSTS))
        seconds, memory = run(books.command("ingest", file))
        show("wanledger", [seconds], "s")
        show("json.loads", [run([sys.executable, "-Sc", LOOP, file])[0]], "s")
        show("peak resident", [memory], "GiB")
        with file.open("rb") as lines:
            assert is_booked(books, counted_bytes(lines)), "the books are wrong"
