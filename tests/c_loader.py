"""Loads and runs a SavedModel through TensorFlow's C API, whose loader is the one that TF Serving calls.

Importing this module picks a TensorFlow, and puts only its generated protobuf classes within reach. So it is for a
process of its own, which then cannot import Python TensorFlow at all.
"""

import ctypes
import sys
import sysconfig
import types
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

# The environment of `tools/dev.py install-garden` has the release on which the newest server is built.
_GARDEN = Path(sys.prefix).with_name(".venv-garden")
_PREFIX = _GARDEN if (_GARDEN / "installed.txt").exists() else sys.prefix
PACKAGES = Path(sysconfig.get_path("platlib", "venv", {"platbase": _PREFIX}))

sys.modules["tensorflow"] = types.ModuleType("tensorflow")
sys.modules["tensorflow"].__path__ = [str(Path(sysconfig.get_path("platlib"), "tensorflow"))]
sys.modules["tensorflow.python"] = None

from tensorflow.core.framework import types_pb2  # noqa: E402
from tensorflow.core.protobuf import meta_graph_pb2  # noqa: E402

NUMPY_TYPES = {
    types_pb2.DT_FLOAT: np.float32,
    types_pb2.DT_INT32: np.int32,
    types_pb2.DT_INT64: np.int64,
    types_pb2.DT_BOOL: np.bool_,
    types_pb2.DT_STRING: object,
}
_STRING_BYTES = 24  # the size of a TF_TString


class Failure(Exception):
    """A TF_Status that is not OK."""


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


_library = ctypes.CDLL(str(next((PACKAGES / "tensorflow").glob("libtensorflow_cc.*2*"))))
for _name, (_result, *_arguments) in {
    "TF_Version": (c_char_p,),
    "TF_NewStatus": (c_void_p,),
    "TF_GetCode": (c_int, c_void_p),
    "TF_Message": (c_char_p, c_void_p),
    "TF_LoadLibrary": (c_void_p, c_char_p, c_void_p),
    "TF_NewGraph": (c_void_p,),
    "TF_NewSessionOptions": (c_void_p,),
    "TF_NewBuffer": (POINTER(_Buffer),),
    "TF_LoadSessionFromSavedModel": (c_void_p, c_void_p, c_void_p, c_char_p, c_void_p, c_int, *[c_void_p] * 3),
    "TF_GraphOperationByName": (c_void_p, c_void_p, c_char_p),
    "TF_SessionRun": (None, *[c_void_p] * 4, c_int, c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p),
    "TF_AllocateTensor": (c_void_p, c_int, c_void_p, c_int, c_size_t),
    "TF_TensorData": (c_void_p, c_void_p),
    "TF_TensorByteSize": (c_size_t, c_void_p),
    "TF_TensorType": (c_int, c_void_p),
    "TF_NumDims": (c_int, c_void_p),
    "TF_Dim": (c_int64, c_void_p, c_int),
    "TF_StringInit": (None, c_void_p),
    "TF_StringCopy": (None, c_void_p, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (c_void_p, c_void_p),
    "TF_StringGetSize": (c_size_t, c_void_p),
}.items():
    getattr(_library, _name).restype, getattr(_library, _name).argtypes = _result, _arguments


def version():
    return _library.TF_Version().decode()


def load_text_ops(*names):
    """Registers ops of tensorflow-text, which a server has linked in."""
    for name in names:
        _checked(_library.TF_LoadLibrary, bytes(PACKAGES / "tensorflow_text" / "python" / "ops" / name))


class SavedModel:
    """Nothing is ever freed, as the process is short-lived. `signatures` has each `SignatureDef` by its key."""

    def __init__(self, folder):
        self._graph, meta_graph = _library.TF_NewGraph(), _library.TF_NewBuffer()
        options, tags = _library.TF_NewSessionOptions(), (c_char_p * 1)(b"serve")
        self._session = _checked(
            _library.TF_LoadSessionFromSavedModel, options, None, bytes(Path(folder)), tags, 1, self._graph, meta_graph
        )
        serialized = ctypes.string_at(meta_graph.contents.data, meta_graph.contents.length)
        self.signatures = meta_graph_pb2.MetaGraphDef.FromString(serialized).signature_def

    def run(self, key, inputs):
        """Every output of a signature as an array, by name. An input may be any nested list."""
        takes, gives = self.signatures[key].inputs, self.signatures[key].outputs
        feeds = self._places([takes[name] for name in inputs])
        values = (c_void_p * len(inputs))(*(_tensor(inputs[name], takes[name].dtype) for name in inputs))
        fetches, results = self._places(list(gives.values())), (c_void_p * len(gives))()
        no_targets = None, 0
        arguments = (feeds, values, len(feeds), fetches, results, len(fetches), *no_targets)
        _checked(_library.TF_SessionRun, self._session, None, *arguments, None)
        return {name: _array(result) for name, result in zip(gives, results, strict=True)}

    def _places(self, tensor_infos):
        places = []
        for tensor_info in tensor_infos:
            operation, index = tensor_info.name.split(":")
            places.append(_Output(_library.TF_GraphOperationByName(self._graph, operation.encode()), int(index)))
        return (_Output * len(places))(*places)


def _checked(function, *arguments):
    """Calls a function whose last argument is a status."""
    status = _library.TF_NewStatus()
    result = function(*arguments, status)
    if _library.TF_GetCode(status):
        raise Failure(_library.TF_Message(status).decode(errors="replace"))
    return result


def _tensor(values, dtype):
    array = np.array(values, NUMPY_TYPES[dtype])
    size = array.size * _STRING_BYTES if array.dtype == object else array.nbytes
    tensor = _library.TF_AllocateTensor(dtype, (c_int64 * array.ndim)(*array.shape), array.ndim, size)
    data = _library.TF_TensorData(tensor)
    if array.dtype != object:
        ctypes.memmove(data, array.tobytes(), size)
        return tensor
    for number, text in enumerate(array.flat):
        encoded = text.encode() if isinstance(text, str) else text
        _library.TF_StringInit(data + number * _STRING_BYTES)
        _library.TF_StringCopy(data + number * _STRING_BYTES, encoded, len(encoded))
    return tensor


def _array(tensor):
    shape = [_library.TF_Dim(tensor, axis) for axis in range(_library.TF_NumDims(tensor))]
    dtype, data = NUMPY_TYPES[_library.TF_TensorType(tensor)], _library.TF_TensorData(tensor)
    if dtype is not object:
        return np.frombuffer(ctypes.string_at(data, _library.TF_TensorByteSize(tensor)), dtype).reshape(shape)
    cells = (data + number * _STRING_BYTES for number in range(np.prod(shape, dtype=int)))
    texts = [
        ctypes.string_at(_library.TF_StringGetDataPointer(cell), _library.TF_StringGetSize(cell)) for cell in cells
    ]
    return np.array(texts, object).reshape(shape)
