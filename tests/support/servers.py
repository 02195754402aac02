"""Servers that a test may stop and start again."""

import subprocess
import sys
from pathlib import Path

from tests.support.needs import needed
from wanledger.lab.jars import classpath, free_port, java, start_server, stop_server

HERE = Path(__file__).parent
PASSWORD = "open-sesame-4711"


def certificate(folder):
    """A self-signed certificate for localhost: its file, and a file with both it and its key."""
    folder.mkdir(parents=True, exist_ok=True)
    public, key, both = folder / "cert.pem", folder / "key.pem", folder / "both.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", *names]
    subprocess.run([*request, "-keyout", key, "-out", public], check=True, capture_output=True)
    both.write_text(key.read_text() + public.read_text())
    return public, both


class Server:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self._process = folder, free_port(), None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self.folder / "server.log"
        self._process = start_server(self.command, self.port, log, {"FRONT_PASSWORD": PASSWORD})

    def stop(self):
        stop_server(self._process)


class RestCatalog(Server):
    def __init__(self, folder):
        super().__init__(folder)
        with needed():
            self.command = java(classpath(HERE / "rest_catalog.xml"), HERE / "RestCatalog.java", str(self.port), folder)

    def table(self, namespace="wanledger"):
        return f'\n[iceberg]\nurl = "http://127.0.0.1:{self.port}"\nnamespace = "{namespace}"\n'


class ClickHouseFront(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.ca_file, both = certificate(folder)
        self.password_file = folder / "password"
        self.password_file.write_text(PASSWORD + "\n")
        script = [sys.executable, HERE / "clickhouse_front.py", str(self.port), folder / "engine", both]
        self.command = ["setpriv", "--pdeathsig", "KILL", *script]

    def table(self, database="wanledger"):
        return f"""
[clickhouse]
url = "https://localhost:{self.port}"
database = "{database}"
user = "ledger"
password_file = "{self.password_file}"
tls = {{ ca_file = "{self.ca_file}" }}
"""
