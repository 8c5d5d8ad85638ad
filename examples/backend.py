"""Stands in for a pod on 127.0.0.1, and says what it was asked: backend.py NAME PORT"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

name, port = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        user = self.headers["X-User"]
        greeting = f"Hello {user}" if user else "Hello"
        body = f"{greeting} from {name}: GET {self.path}\n".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Leaves the terminal to curl."""


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
