"""Starts `serve` in this process or in one of its own, and sends it requests with the standard library."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import urllib.parse

from bert_zoo.workflows.serve import listener, rest_api
from bert_zoo.workflows.serve.servable import Servable


def connect(url):
    return contextlib.closing(http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=60))


def send(url, path, body=None, headers=None, method=None):
    """The status and the JSON of the response. A request with a body is a POST."""
    with connect(url) as connection:
        return send_on(connection, path, body, headers, method)


def send_on(connection, path, body=None, headers=None, method=None):
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
    response = connection.getresponse()
    assert response.getheader("Content-Type") == "application/json"
    return response.status, json.load(response)


@contextlib.contextmanager
def serving(version, name="mine"):
    """Yields the address of a server in this process."""
    with listener.listen("127.0.0.1", 0) as socket, Servable(version, name) as model:
        application = rest_api.application(model, only_local_names=True, host="127.0.0.1")
        with listener.answering(socket, application):
            yield listener.url(socket)


@contextlib.contextmanager
def process(*arguments, **options):
    """Yields a `bert-zoo` process that serves on a free port, its address, and its log so far."""
    line = [sys.executable, "-m", "bert_zoo", *arguments, "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, **options) as server:
        try:
            log = ""
            while "Send requests to" not in log:
                log += (last := server.stderr.readline())
                assert last, log
            yield server, re.search(r"http://[^/]+", log)[0], log
        finally:
            server.kill()
