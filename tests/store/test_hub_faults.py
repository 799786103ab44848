"""The hub's own client against a mock hub on the loopback address, which fails in chosen ways."""

import hashlib
import http.server
import json
import threading

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.hf_api import api

from bert_zoo.errors import UserError
from bert_zoo.store.foreign import hub

COMMIT = "c0ffee" * 6 + "c0de"
FILES = {"config.json": b"{}", "vocab.txt": b"[PAD]\n", "modules.json": b"[]", "1_Pooling/config.json": b"{ }"}
WANTED = ["config.json", "vocab.txt", "modules.json", "merges.txt", "*/config.json"]


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves one repository. `server.failing` has a status and an error code for each part of a path that fails."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        name = path.partition("/resolve/")[2].partition("/")[2]
        for part, (status, code) in self.server.failing.items():
            if part in path:
                return self.answer(status, b"{}", code)
        if "/tree/" in path:
            listing = [{"type": "file", "path": name, "size": len(FILES[name]), "oid": "0" * 40} for name in FILES]
            return self.answer(200, json.dumps(listing).encode())
        return self.answer(200, FILES[name]) if name in FILES else self.answer(404, b"{}", "EntryNotFound")

    do_HEAD = do_GET

    def answer(self, status, body, code=""):
        self.send_response(status)
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest(), "X-Error-Code": code}
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.failing = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(api, "endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client waits between its tries
        yield server
        server.shutdown()


def fetched():
    folder = hub.open_repository("hf://org/name", WANTED).folder
    return {name: (folder / name).read_bytes() for name in FILES if (folder / name).is_file()}


def test_a_partly_cached_model_is_refused_while_the_listing_fails(server):
    for name in ("config.json", "vocab.txt"):  # as another library leaves the cache
        huggingface_hub.hf_hub_download("org/name", name)
    server.failing = {"/tree/": (503, "")}
    with pytest.raises(UserError, match=r"could not be fetched .*503"):
        fetched()
    server.failing = {}
    assert fetched() == FILES


def test_a_listing_that_fails_once_loses_no_file(server, monkeypatch):
    def download_then_recover(*arguments, **keywords):
        download(*arguments, **keywords)
        server.failing = {}

    download, server.failing = huggingface_hub.snapshot_download, {"/tree/": (503, "")}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_then_recover)
    assert fetched() == FILES


def test_a_listed_file_that_cannot_be_fetched_is_not_taken_for_absent(server):
    server.failing = {"modules.json": (503, "")}
    with pytest.raises(UserError, match=r"could not be fetched .*503"):
        fetched()


def test_a_model_that_has_opened_needs_no_hub(server, monkeypatch):
    assert fetched() == FILES
    server.failing = {"/": (503, "")}
    assert fetched() == FILES
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetched() == FILES


@pytest.mark.parametrize(
    ("part", "status", "code", "cause"),
    [
        ("/resolve/", 401, "GatedRepo", "is gated"),
        ("vocab.txt", 403, "GatedRepo", "is gated"),
        ("/", 401, "RepoNotFound", "no such model"),
        ("/", 404, "RevisionNotFound", "no such branch"),
        ("/", 503, "", "could not be fetched .*503"),
    ],
)
def test_each_cause_is_named(server, part, status, code, cause):
    server.failing = {part: (status, code)}
    with pytest.raises(UserError, match=cause):
        fetched()
