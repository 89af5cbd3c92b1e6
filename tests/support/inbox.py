import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def open_inbox():
    """A service on loopback, which answers only while `answering` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            service.got.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            service.answering.wait()
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        service.got, service.answering = [], threading.Event()
        service.env = {"MLAGENTS_NOTIFY": f"json://127.0.0.1:{service.server_port}/s3cret", "no_proxy": "127.0.0.1"}
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield service
        service.answering.set()
        service.shutdown()
