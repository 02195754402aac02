"""ClickHouse's HTTP interface, with TLS and a password, in front of its real engine. Arguments: port, folder, PEM file.

No package of a recent server exists for these machines, so this stands in for its HTTP layer, and only for that.
"""

import base64
import os
import ssl
import sys
import tempfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

PORT, FOLDER, PEM = sys.argv[1:]
NOT_SETTINGS = {"query", "query_id", "database", "wait_end_of_query", "client_protocol_version"}
LOGIN = "Basic " + base64.b64encode(f"ledger:{os.environ['FRONT_PASSWORD']}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Authorization") != LOGIN:
            return self.answer(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            return self.answer(200, run(dict(parse_qsl(urlsplit(self.path).query)), body))
        except RuntimeError as error:
            return self.answer(500, str(error).encode())

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", body.split()[1].decode().rstrip("."))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def run(options, body):
    parameters = {key.removeprefix("param_"): options.pop(key) for key in list(options) if key.startswith("param_")}
    sql = options.get("query", "").encode() + b"\n" + body
    with closing(chdb.connect(FOLDER)) as session, tempfile.NamedTemporaryFile() as rows:
        if "database" in options:
            session.query(f"USE {options['database']}")
        for name in sorted(options.keys() - NOT_SETTINGS, key="readonly".__eq__):
            session.query(f"SET {name} = '{options[name]}'")
        head, found, data = sql.partition(b" FORMAT ArrowStream\n")
        if found and head.lstrip().startswith(b"INSERT"):
            rows.write(data)
            rows.flush()
            sql = head + f" FROM INFILE '{rows.name}' FORMAT ArrowStream".encode()
        return session.query(sql.decode(), "TabSeparated", params=parameters).bytes()


engine = chdb.connect(FOLDER)
server = ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(PEM)
# Each thread does its own handshake, so that a frozen client holds up no other.
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
