"""A cache in front of a server at another site, which logs each fetch and each delivery when it is done.

`cashy PORT ORIGIN_NAME ORIGIN_ADDRESS ORIGIN_PORT`
"""

import csv
import io
import socket
import sys
import time

from .wire import Request, fetch, log_line, send, serve

_held: set[str] = set()


def log_done(request: Request, source: str, target: str, start: float) -> None:
    asked = [request.get(name, "") for name in ("user", "program", "workflow", "job", "data", "bytes")]
    row, now = io.StringIO(), time.time()
    csv.writer(row, lineterminator="").writerow([now, round((now - start) * 1000), source, target, *asked])
    log_line(row.getvalue())


def deliver(request: Request, client: socket.socket) -> None:
    origin, address, port = sys.argv[2:]
    here, start = socket.gethostname(), time.time()
    if request["data"] not in _held:
        fetch(address, int(port), {"bytes": request["bytes"]})
        _held.add(request["data"])
        log_done(request, origin, here, start)
        start = time.time()
    send(client, request["bytes"])
    log_done(request, here, client.getpeername()[0], start)


if __name__ == "__main__":
    log_line("finished,millis,source,target,user,program,workflow,job,object,bytes")
    serve(int(sys.argv[1]), deliver)
