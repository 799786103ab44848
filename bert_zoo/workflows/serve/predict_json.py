"""The JSON of TF Serving's predict API, as arrays and back.

It accepts and refuses what the server's util/json_tensor.cc does, and its messages are mostly in the server's words.
"""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.errors import shorten
from bert_zoo.inference.export_session import Arrays

Specs = Mapping[str, Any]  # a signature's inputs: each `TensorInfo`, by name

_JSON_TYPES = {type(None): "Null", dict: "Object", list: "Array", str: "String", int: "Number", float: "Number"}
_MOST_LEVELS = 30  # of lists in lists; NumPy has arrays of 32 dimensions at most


class BadRequest(ValueError):
    """What the server calls INVALID_ARGUMENT."""


def parse(body: bytes) -> dict[str, Any]:
    """The object that a request holds. Bytes that are not UTF-8 are kept, for the export to deal with."""
    if not body:
        raise BadRequest("JSON Parse error: The document is empty")
    try:
        request = json.loads(body.decode("utf-8-sig", "surrogateescape"), object_pairs_hook=_first_of_each_key)
    except json.JSONDecodeError as error:
        raise BadRequest(f"JSON Parse error: {error.msg} at offset: {error.pos}") from None
    except (ValueError, RecursionError):
        raise BadRequest("JSON Parse error: A number is too long, or values are nested too deeply") from None
    if not isinstance(request, dict):
        raise BadRequest(f"JSON Value: {_shown(request)} Is not object")
    if not isinstance(request.get("signature_name", ""), str):
        raise BadRequest(
            f"JSON Value: {_shown(request)} not formatted correctly. 'signature_name' key must be a string value."
        )
    return request


def read_inputs(request: dict[str, Any], specs: Specs) -> Arrays:
    """An array for each input of a signature, from a request in rows ("instances") or in columns ("inputs")."""
    if "instances" in request and "inputs" in request:
        raise BadRequest(
            f"JSON Value: {_shown(request)} Not formatted correctly expecting only one of 'inputs' or 'instances' keys "
            "to exist"
        )
    if "instances" in request:
        inputs = _from_rows(request["instances"], specs)
    elif "inputs" in request:
        inputs = _from_columns(request["inputs"], specs)
    else:
        raise BadRequest("Missing 'inputs' or 'instances' key")
    for name, values in inputs.items():
        shape = tf.TensorShape(specs[name].tensor_shape)
        if not shape.is_compatible_with(values.shape):
            expected = [-1 if size is None else size for size in shape]
            raise BadRequest(f"Input {name} has the shape {list(values.shape)}, but the signature needs {expected}.")
    return inputs


def response(request: dict[str, Any], outputs: Arrays) -> dict[str, Any]:
    """The outputs, in rows or in columns as the request was. A lone output goes without its name."""
    columns = {name: _as_json(np.asarray(values), name.endswith("_bytes")) for name, values in outputs.items()}
    first, *others = columns.values()
    if "inputs" in request:
        return {"outputs": columns if others else first}
    for name, column in columns.items():
        if not isinstance(column, list):
            raise BadRequest(f"Tensor name: {name} has no shape information")
        if len(column) != len(first):
            raise BadRequest(f"Tensor name: {name} has inconsistent batch size: {len(column)} expecting: {len(first)}")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return {"predictions": list(rows) if others else first}


def _from_columns(columns: Any, specs: Specs) -> Arrays:
    """Keys that the signature lacks are ignored, as the server ignores them."""
    if not _has_names(columns):
        if len(specs) > 1:
            raise BadRequest(
                "inputs is a plain value/list, but expecting an object as multiple input tensors required as per "
                "tensorinfo_map"
            )
        columns = dict.fromkeys(specs, columns)
    for name in sorted(specs):
        if name not in columns:
            raise BadRequest(f"Missing named input: {name} in 'inputs' object.")
    return {name: _array(columns[name], specs[name]) for name in specs}


def _from_rows(rows: Any, specs: Specs) -> Arrays:
    if not isinstance(rows, list):
        raise BadRequest(f"JSON Value: {_shown(rows)} Expecting 'instances' to be an list/array")
    if not rows:
        raise BadRequest("No values in 'instances' array")
    have_names = _has_names(rows[0])
    if not have_names and len(specs) > 1:
        raise BadRequest(
            "instances is a plain list, but expecting list of objects as multiple input tensors required as per "
            "tensorinfo_map"
        )
    columns: dict[str, list[np.ndarray]] = {name: [] for name in specs}
    for number, row in enumerate(rows):
        if _has_names(row) != have_names:
            mistake = "object but got list" if have_names else "value/list but got object"
            raise BadRequest(f"Expecting {mistake} at item {number} of input list")
        for name, value in (row if have_names else dict.fromkeys(specs, row)).items():
            try:
                _append(columns, name, value, specs)
            except BadRequest as error:
                place = f"{number} key: {shorten(name)}" if have_names else number
                raise BadRequest(f"Failed to process element: {place} of 'instances' list. Error: {error}") from None
        if have_names and len(row) < len(specs):
            raise BadRequest(
                f"Failed to process element: {number} of 'instances' list. JSON object: {_shown(row)} "
                f"keys must be equal to: {','.join(sorted(specs))}"
            )
    return {name: np.stack(column) for name, column in columns.items()}


def _append(columns: dict[str, list[np.ndarray]], name: str, value: Any, specs: Specs) -> None:
    """Adds one row's value to its column, all of whose rows must have one shape."""
    if name not in specs:
        raise BadRequest(f"JSON object: does not have named input: {shorten(name)}")
    column = columns[name]
    column.append(_array(value, specs[name]))
    first, last = column[0], column[-1]
    if last.size != first.size:
        raise BadRequest(f"Expecting tensor size: {first.size} but got: {last.size}")
    if last.shape != first.shape:
        raise BadRequest(f"Expecting shape {list(first.shape)} but got: {list(last.shape)}")


def _array(value: Any, spec: Any) -> np.ndarray:
    """Nested lists as an array of the type that `spec` names. The first list at each level sets that level's size."""
    shape: list[int] = []
    items = [value]
    while items and isinstance(items[0], list):
        level, size = len(shape), len(items[0])
        if level == _MOST_LEVELS:
            raise BadRequest(f"Encountered list at unexpected level: {level}")
        for item in items:
            if not isinstance(item, list):
                raise BadRequest(f"JSON Value: {_shown(item)} found at incorrect level: {level + 1} in the JSON DOM.")
            if len(item) != size:
                raise BadRequest(
                    f"Encountered list at unexpected size: {len(item)} at level: {level} expected size: {size}"
                )
        shape.append(size)
        items = [inner for item in items for inner in item]
    if any(isinstance(item, list) for item in items):
        raise BadRequest(f"Encountered list at unexpected level: {len(shape)} expected < {len(shape)}")
    dtype = tf.as_dtype(spec.dtype)
    if dtype == tf.string:
        return np.array([_string(item) for item in items], dtype=object).reshape(shape)
    _check_numbers(items, dtype)
    return np.array(items, dtype=dtype.as_numpy_dtype).reshape(shape)


def _string(value: Any) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            raise BadRequest("JSON Parse error: The surrogate pair in string is invalid.") from None
    if not isinstance(value, dict):
        raise _wrong_type(value, tf.string)
    if _has_names(value):
        raise BadRequest(f"JSON Value: {_shown(value)} not formatted correctly for base64 data")
    digits = "".join(value["b64"].split())
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)  # the padding may be left out
    except ValueError:
        raise BadRequest("Unable to base64 decode") from None


def _check_numbers(values: list[Any], dtype: tf.DType) -> None:
    """NumPy would read "1", true or 1.5 as a whole number, where the server refuses them."""
    types = (bool,) if dtype.is_bool else (int,) if dtype.is_integer else (int, float)
    least, most = (0, 1) if dtype.is_bool else np.array([dtype.min, dtype.max], dtype.as_numpy_dtype).tolist()
    for value in values:
        if type(value) not in types or (isinstance(value, int) and not least <= value <= most):
            raise _wrong_type(value, dtype)


def _wrong_type(value: Any, dtype: tf.DType) -> BadRequest:
    found = _JSON_TYPES.get(type(value), str(value))
    expected = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return BadRequest(f"JSON Value: {_shown(value)} Type: {found} is not of expected type: {expected}")


def _as_json(values: np.ndarray, as_base64: bool) -> Any:
    if values.dtype.kind == "f":  # by way of text, or the float32 nearest to 0.2 would be 0.20000000298023224
        return values.astype(str).astype(np.float64).tolist()
    if values.dtype.kind not in "OS":
        return values.tolist()

    def from_bytes(value: bytes) -> Any:
        return {"b64": base64.b64encode(value).decode()} if as_base64 else value.decode(errors="replace")

    return np.vectorize(from_bytes, otypes=[object])(values).tolist()


def _has_names(value: Any) -> bool:
    """Whether `value` is an object of inputs by name, and not bytes written as {"b64": "..."}."""
    return isinstance(value, dict) and not (len(value) == 1 and isinstance(value.get("b64"), str))


def _first_of_each_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of a key that is given twice, the server reads the first value, and Python would read the last."""
    return dict(pairs) | dict(reversed(pairs))


def _shown(value: Any) -> str:
    try:
        return shorten(json.dumps(value, ensure_ascii=False))
    except RecursionError:
        return "..."
