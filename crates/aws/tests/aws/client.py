"""The tests' own AWS client: boto3, kept running. A POST of JSON to /PORT/SERVICE/METHOD makes that call there."""

import functools
import importlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


@functools.cache
def client(port: str, service: str) -> Any:
    session = importlib.import_module("boto3").Session("tester", "secret", region_name="eu-west-1")
    return session.client(service, endpoint_url=f"http://127.0.0.1:{port}")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        _, port, service, method = self.path.split("/")
        arguments = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, answer = 200, getattr(client(port, service), method)(**arguments)
            del answer["ResponseMetadata"]
        except Exception as error:
            status, answer = 500, str(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer, default=str).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


HTTPServer(("127.0.0.1", 4567), Handler).serve_forever()
