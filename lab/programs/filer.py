"""A file server: `filer PORT`."""

import sys

from .wire import send, serve

if __name__ == "__main__":
    serve(int(sys.argv[1]), lambda request, connection: send(connection, request["bytes"]))
