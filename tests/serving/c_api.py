"""Asks a SavedModel through libtensorflow's C API, in a Python without TensorFlow or NumPy.

`TF_LoadSessionFromSavedModel` calls the C++ `LoadSavedModel`, as TF Serving does. A tensor is
(dtype's number, shape, content), where content is raw bytes, or for strings a list of them.
Usage: python c_api.py MODEL < pickled requests > pickled version and answers
"""

import ctypes
import math
import pickle
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p

STRING, STRING_BYTES = 7, 24
library = ctypes.CDLL(f"{sys.prefix}/lib/libtensorflow.so")


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


class Handle(c_void_p):
    """ctypes leaves a subclass as it is, where it would turn a pointer into too narrow an int."""


def call(name, *arguments, returns=Handle):
    function = getattr(library, f"TF_{name}")
    function.restype = returns
    return function(*arguments)


def checked(name, *arguments):
    status = call("NewStatus")
    result = call(name, *arguments, status)
    if call("GetCode", status, returns=c_int):
        raise RuntimeError(call("Message", status, returns=c_char_p).decode(errors="replace"))
    return result


def array(kind, values):
    return (kind * len(values))(*values)


def string_at(data, index):
    return Handle(data.value + index * STRING_BYTES)


def to_c(dtype, shape, content):
    size = len(content) * (STRING_BYTES if dtype == STRING else 1)
    tensor = call("AllocateTensor", dtype, array(c_int64, shape), len(shape), c_size_t(size))
    data = call("TensorData", tensor)
    if dtype != STRING:
        ctypes.memmove(data, content, size)
        return tensor
    for index, text in enumerate(content):
        call("StringInit", string_at(data, index))
        call("StringCopy", string_at(data, index), text, c_size_t(len(text)))
    return tensor


def from_c(tensor):
    dtype, rank = (call(name, tensor, returns=c_int) for name in ("TensorType", "NumDims"))
    shape = [call("Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
    data = call("TensorData", tensor)
    if dtype != STRING:
        size = call("TensorByteSize", tensor, returns=c_size_t)
        return dtype, shape, ctypes.string_at(data, size)
    strings = (string_at(data, index) for index in range(math.prod(shape)))
    spans = (
        (call("StringGetDataPointer", each), call("StringGetSize", each, returns=c_size_t))
        for each in strings
    )
    return dtype, shape, [ctypes.string_at(*span) for span in spans]


class Model:
    def __init__(self, folder):
        self.graph = call("NewGraph")
        options, tags = call("NewSessionOptions"), array(c_char_p, [b"serve"])
        arguments = options, None, folder.encode(), tags, 1, self.graph, None
        self.session = checked("LoadSessionFromSavedModel", *arguments)

    def ask(self, feed, fetch):
        """The tensors of the names in `fetch`, or else the text of the model's refusal."""
        given = array(Handle, [to_c(*tensor) for tensor in feed.values()])
        found = (Handle * len(fetch))()
        inputs, outputs = (
            (self._ends(feed), given, len(feed)),
            (self._ends(fetch), found, len(fetch)),
        )
        try:
            checked("SessionRun", self.session, None, *inputs, *outputs, None, 0, None)
        except RuntimeError as error:
            return str(error)
        return [from_c(tensor) for tensor in found]

    def _ends(self, names):
        parts = (name.encode().split(b":") for name in names)
        ends = [Output(call("GraphOperationByName", self.graph, op), int(n)) for op, n in parts]
        return array(Output, ends)


if __name__ == "__main__":
    model = Model(sys.argv[1])
    answers = [model.ask(*request) for request in pickle.load(sys.stdin.buffer)]
    pickle.dump((call("Version", returns=c_char_p).decode(), answers), sys.stdout.buffer)
