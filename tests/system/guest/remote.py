"""Python objects that live in the guest, and are used from outside it as if they were here.

Plain data crosses as a copy, so a change to a list or set that the guest gave stays here. Anything
else stays in the guest, and a `Remote` stands for it.
"""

import operator
import os
import pickle
import traceback
from pathlib import Path
from typing import NamedTuple

from lab.waiting import LabError

PLAIN = (type(None), int, float, str, bytes, list, tuple, dict, set, Path)


class Handle(NamedTuple):
    """Names an object in the guest."""
    index: int


def _send(stream, message):
    stream.write(message)
    stream.flush()


class Caller:
    """The outside end of `stream`."""

    def __init__(self, stream):
        self._stream, self._is_in_step = stream, True

    def __call__(self, function, /, *arguments, **keywords):
        """Calls, in the guest, a function or class that can be imported there."""
        arguments = [one.handle if isinstance(one, Remote) else one for one in arguments]
        if not self._is_in_step:
            raise LabError("an earlier call into the guest was interrupted")
        request = pickle.dumps((function, arguments, keywords))
        self._is_in_step = False
        _send(self._stream, request)
        failure, result = pickle.load(self._stream)
        self._is_in_step = True
        if failure:
            raise LabError(f"in the guest:\n{failure}")
        return Remote(self, result) if isinstance(result, Handle) else result


class Remote:
    def __init__(self, call, handle):
        vars(self).update(_call=call, handle=handle)

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest looks for such names on whatever it is given
            raise AttributeError(name)
        return self._call(getattr, self, name)

    def __setattr__(self, name, value):
        self._call(setattr, self, name, value)

    def __call__(self, *arguments, **keywords):
        return self._call(operator.call, self, *arguments, **keywords)

    def __enter__(self):
        return self._call(operator.methodcaller("__enter__"), self)

    def __exit__(self, *_):
        self._call(operator.methodcaller("__exit__", None, None, None), self)


def serve(device):
    """Answers calls until the guest is turned off. It keeps every object that it has named."""
    objects = []
    port = os.open(device, os.O_RDWR)  # which can be opened only once
    with open(port, "rb") as calls, open(os.dup(port), "wb") as answers:
        print("serving", flush=True)
        while True:
            function, arguments, keywords = pickle.load(calls)
            try:
                result = function(*(objects[one.index] if isinstance(one, Handle) else one
                                    for one in arguments), **keywords)
            except Exception:
                _send(answers, pickle.dumps((traceback.format_exc(), None)))
                continue
            if not isinstance(result, PLAIN):
                objects.append(result)
                result = Handle(len(objects) - 1)
            _send(answers, pickle.dumps((None, result)))
