"""Plain HTTP to a port on the loopback of a namespace."""

import http.client
import json
import socket

from lab.network import DASHBOARD_PORT
from lab.waiting import PATIENCE

ADDRESS = f"127.0.0.1:{DASHBOARD_PORT}"
DASHBOARD = {"dashboard": {"listen": ADDRESS}}
AWKWARD = "<b>a&lt\\b"
AWKWARD_PORT = {f"port {AWKWARD}": {"device": "net_tap3,iface=wire3"}}


def connect(namespace, port=DASHBOARD_PORT):
    with namespace.entered():
        return socket.create_connection(("127.0.0.1", port), PATIENCE)


def request(namespace, path, method="GET", port=DASHBOARD_PORT, **options):
    """Returns the status and the body."""
    client = http.client.HTTPConnection("127.0.0.1", port)
    with connect(namespace, port) as client.sock:
        client.request(method, path, **options)
        response = client.getresponse()
        return response.status, response.read().decode()


def get(namespace, path, **options):
    status, body = request(namespace, path, **options)
    assert status == 200, body
    return body


def get_json(namespace, path, **options):
    return json.loads(get(namespace, path, **options))
