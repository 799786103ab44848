"""TF Serving's REST API for one model, as a web application: its paths, its status and metadata, and its errors."""

import asyncio
import ipaddress
import json
import re
import urllib.parse
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf
from aiohttp import web
from google.protobuf import json_format

from bert_zoo.console import log
from bert_zoo.errors import shorten
from bert_zoo.inference import export_folder
from bert_zoo.inference.export_session import Arrays, first_cause
from bert_zoo.workflows.serve import page, predict_json
from bert_zoo.workflows.serve.predict_json import BadRequest
from bert_zoo.workflows.serve.servable import Servable

MOST_BYTES = 4 * 2**20
MOST_ROWS = 1024

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_MODEL = r"(?i:/v1/models)/(?P<name>[^/:]+)(?i:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
_PATHS = {
    "GET": re.compile(rf"{_MODEL}(?:/(?P<action>metadata))?"),
    "POST": re.compile(rf"{_MODEL}:(?P<action>predict|classify|regress)"),
}
# The status with which the server reports an error of the graph. For any other it is 500.
_STATUS_BY_CODE = {
    tf.errors.INVALID_ARGUMENT: 400,
    tf.errors.FAILED_PRECONDITION: 400,
    tf.errors.OUT_OF_RANGE: 400,
    tf.errors.NOT_FOUND: 404,
    tf.errors.RESOURCE_EXHAUSTED: 429,
    tf.errors.UNIMPLEMENTED: 501,
}


class Refusal(Exception):
    """An error that is sent to the client with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def predict_path(model: Servable) -> str:
    return f"/v1/models/{urllib.parse.quote(model.name, safe='', errors='replace')}:predict"


def application(model: Servable, only_local_names: bool, host: str) -> web.Application:
    """The API under /v1/, and the page at /.

    Args:
        model: The model to serve.
        only_local_names: Whether to refuse a request that calls this machine by an unknown name. A web site could
            otherwise point a name of its own at the loopback address, and so use the model from the user's browser.
        host: The name or address that the user gave.
    """
    api = _Api(model)

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        if only_local_names and not _is_known(request.headers.get("Host", host), host):
            raise Refusal(403, "This server is private, so call it localhost. To serve other names, give it --host.")
        return await handler(request)

    async def show_page(request: web.Request) -> web.Response:
        return page.response(model, predict_path(model))

    app = web.Application(client_max_size=MOST_BYTES, middlewares=[_errors_as_json, check_host])
    app.router.add_get("/", show_page)
    app.router.add_route("*", "/{path:[vV]1/.*}", api.answer)
    app.on_cleanup.append(api.close)
    return app


class _Api:
    def __init__(self, model: Servable) -> None:
        self._model = model
        # Requests take turns, as TensorFlow gives each all the cores. That also bounds the memory that they need.
        self._worker = ThreadPoolExecutor(max_workers=1)

    async def close(self, app: web.Application) -> None:
        self._worker.shutdown(cancel_futures=True)

    async def answer(self, request: web.Request) -> web.Response:
        pattern = _PATHS.get(request.method)
        path = pattern and pattern.fullmatch(request.raw_path)
        if not path:
            if request.method == "GET" and request.raw_path.lower() == "/v1/models":
                raise BadRequest("Missing model name in request.")
            raise BadRequest(f"Malformed request: {request.method} {shorten(request.raw_path)}")
        if request.method == "GET":
            return _json_response(self._metadata(path) if path["action"] else self._status(path))
        body = await request.read()
        return await asyncio.get_running_loop().run_in_executor(self._worker, self._predict, path, body)

    def _status(self, path: re.Match[str]) -> dict[str, Any]:
        if not self._is_ours(path):
            which = f"version {int(path['version'])}" if path["version"] else "any versions"
            raise Refusal(404, f"Could not find {which} of model {shorten(_name(path))}")
        status = {"error_code": "OK", "error_message": ""}
        return {"model_version_status": [{"version": str(self._model.version), "state": "AVAILABLE", "status": status}]}

    def _metadata(self, path: re.Match[str]) -> dict[str, Any]:
        self._check_servable(path)
        signatures = {
            key: json_format.MessageToDict(
                signature, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for key, signature in self._model.signatures.items()
        }
        return {
            "model_spec": {"name": self._model.name, "signature_name": "", "version": str(self._model.version)},
            "metadata": {"signature_def": {"signature_def": signatures}},
        }

    def _predict(self, path: re.Match[str], body: bytes) -> web.Response:
        request = predict_json.parse(body)
        self._check_servable(path)
        if path["action"] != "predict":
            raise BadRequest(f"The export has no signature for :{path['action']}. Use :predict.")
        key = request.get("signature_name") or export_folder.DEFAULT
        signature = self._model.signatures.get(key)
        if signature is None:
            raise BadRequest(f'Serving signature name: "{shorten(key)}" not found in signature def')
        if not signature.inputs:
            raise BadRequest(f"Failed to get input map for signature: {key}")
        inputs = predict_json.read_inputs(request, signature.inputs)
        _check_rows(inputs)
        return _json_response(predict_json.response(request, self._model.run(signature, inputs)))

    def _is_ours(self, path: re.Match[str]) -> bool:
        version = int(path["version"] or self._model.version)
        return (_name(path), version) == (self._model.name, self._model.version)

    def _check_servable(self, path: re.Match[str]) -> None:
        if path["label"]:
            raise BadRequest(f"Unrecognized servable version label: {shorten(urllib.parse.unquote(path['label']))}")
        if not self._is_ours(path):
            name = shorten(_name(path))
            wanted = f"Specific({name}, {int(path['version'])})" if path["version"] else f"Latest({name})"
            raise Refusal(404, f"Servable not found for request: {wanted}")


def _name(path: re.Match[str]) -> str:
    return urllib.parse.unquote(path["name"])


def _check_rows(inputs: Arrays) -> None:
    """A small request can ask for much memory, as even an empty text is padded to the length of the longest."""
    for name, values in inputs.items():
        rows = values.size if values.dtype == object or not values.ndim else len(values)  # each choice is a row
        if rows > MOST_ROWS:
            raise Refusal(413, f"Input {name} has {rows:,} rows, and the limit is {MOST_ROWS:,}. Send fewer at once.")


def _is_known(host_header: str, host: str) -> bool:
    """Whether a request's Host is one that no web site can own: an address, localhost, or the user's own `host`."""
    name = re.sub(r":[0-9]*$", "", host_header).strip("[]").lower()
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name in ("localhost", host.lower())
    return True


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BadRequest as error:
        status, message = 400, str(error)
    except Refusal as error:
        status, message = error.status, str(error)
    except tf.errors.OpError as error:
        status, message = _STATUS_BY_CODE.get(error.error_code, 500), shorten(first_cause(error))
    except web.HTTPRequestEntityTooLarge:
        status, message = 413, f"The request is larger than {MOST_BYTES // 2**20} MiB. Send fewer rows at once."
    except web.HTTPException as error:
        status, message = error.status, error.reason
    except (web.RequestPayloadError, ConnectionError):
        status, message = 400, "The request's body is cut short, or is not in its Content-Encoding."
    except Exception as error:
        status, message = 500, f"{type(error).__name__}: {shorten(error)}"
        log.warning("A request failed with %s", message)
    return _json_response({"error": message}, status)


def _json_response(value: Any, status: int = 200) -> web.Response:
    """NaN is written as a bare word, as the server writes it."""
    body = (json.dumps(value, ensure_ascii=False) + "\n").encode(errors="replace")
    return web.Response(body=body, status=status, content_type="application/json")
