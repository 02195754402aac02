"""Copies files from another site for whoever asks, and logs only that a copy has started.

`dupedog PORT SOURCE_NAME SOURCE_ADDRESS BITS_A_SECOND`
"""

import socket
import sys
import time

from .wire import Request, fetch, log_transfer, serve


def copy(request: Request, _asker: socket.socket) -> None:
    port, source, address, rate = sys.argv[1:]
    log_transfer("dupedog", request | {"from": source, "to": socket.gethostname()}, start=time.time())
    fetch(address, int(port), request, float(rate))


if __name__ == "__main__":
    serve(int(sys.argv[1]), copy)
