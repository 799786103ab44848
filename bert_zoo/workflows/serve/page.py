"""The page at /, on which a user types a text and sees the model's answer. Its form follows from the signatures."""

import html
import importlib.resources
import json
import secrets
from typing import Any

import tensorflow as tf
from aiohttp import web

from bert_zoo.inference import export_folder
from bert_zoo.workflows.serve.servable import Servable

# The browser runs the page's own script and style, and loads nothing but the answers of this server.
_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)


def response(model: Servable, predict_path: str) -> web.Response:
    """page.html, with what its script needs to know about `model`."""
    keys = sorted(model.signatures, key=lambda key: (key != export_folder.DEFAULT, key))
    facts = {
        "name": model.name,
        "version": model.version,
        "path": predict_path.removeprefix("/"),  # relative, so that it also works behind a proxy
        "labels": model.labels,
        "signatures": [_form(key, model.signatures[key]) for key in keys if _can_be_typed(model.signatures[key])],
    }
    nonce = secrets.token_urlsafe()
    template = importlib.resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    text = template.replace("{{nonce}}", nonce).replace("{{model}}", html.escape(json.dumps(facts)))
    return web.Response(text=text, content_type="text/html", headers={"Content-Security-Policy": _POLICY.format(nonce)})


def _can_be_typed(signature: Any) -> bool:
    """Whether each of its inputs is a text, or a list of texts, for each row. Serialized `examples` are not."""
    return bool(signature.inputs) and all(
        spec.dtype == tf.string and len(spec.tensor_shape.dim) in (1, 2) and name != "examples"
        for name, spec in signature.inputs.items()
    )


def _form(key: str, signature: Any) -> dict[str, Any]:
    names = sorted(signature.inputs, key=lambda name: (not name.startswith("text"), name))
    inputs = [{"name": name, "isList": len(signature.inputs[name].tensor_shape.dim) == 2} for name in names]
    return {"key": key, "inputs": inputs, "outputs": sorted(signature.outputs)}
