"""A cache in front of a server at another site, which logs each fetch and each delivery when it is done.

`cashy PORT ORIGIN_NAME ORIGIN_ADDRESS ORIGIN_PORT`
"""

import socket
import sys
import time

from .wire import Request, fetch, log_transfer, send, serve

_held: set[str] = set()


def deliver(request: Request, client: socket.socket) -> None:
    origin, address, port = sys.argv[2:]
    here, start = socket.gethostname(), time.time()
    if request["data"] not in _held:
        fetch(address, int(port), {"bytes": request["bytes"]})
        _held.add(request["data"])
        log_transfer("cashy", request | {"from": origin, "to": here}, start=start, end=time.time())
        start = time.time()
    send(client, request["bytes"])
    log_transfer("cashy", request | {"from": here, "to": client.getpeername()[0]}, start=start, end=time.time())


if __name__ == "__main__":
    serve(int(sys.argv[1]), deliver)
