"""Stands between the browser and a fwd, so that one browser sees any, and made-up answers too."""

import http.client
import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from web.client import connect


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, proxy = urlsplit(self.path).path, self.server
        with suppress(OSError, http.client.HTTPException):  # the browser then gets no answer
            if path in proxy.refusals:
                return self.send_error(proxy.refusals[path])
            client = http.client.HTTPConnection("fwd")
            with connect(proxy.namespace) as client.sock:
                client.request("GET", self.path)
                response = client.getresponse()
                body = response.read()
            if path in proxy.rewrites:
                body = json.dumps(proxy.rewrites[path](json.loads(body), self.path)).encode()
            self.send_response(response.status)
            for name in ("Content-Type", "Content-Security-Policy", "Cache-Control"):
                self.send_header(name, response.headers[name])
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """`refusals` has a status for some paths, and `rewrites` a function of their JSON and URL."""

    def lead_to(self, namespace):
        """Returns the page's URL."""
        self.namespace, self.refusals, self.rewrites = namespace, {}, {}
        return f"http://127.0.0.1:{self.server_port}/"


@contextmanager
def proxy_in(namespace):
    with namespace.entered():
        proxy = Proxy(("127.0.0.1", 0), Handler)
    with proxy:
        Thread(target=proxy.serve_forever).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
