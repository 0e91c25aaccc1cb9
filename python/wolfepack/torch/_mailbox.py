"""Memory in which an evaluator process tells its parent how it is. Neither side ever waits."""

import ctypes
import mmap
import os
import pickle
from typing import Any

import cloudpickle


class Status(ctypes.Structure):
    _fields_ = (
        # It grows for as long as the process is neither frozen nor stuck in the user's code.
        ("signs_of_life", ctypes.c_uint64),
        ("has_started", ctypes.c_bool),
        # Names the work under way, or is 0 between two pieces of it.
        ("work", ctypes.c_uint64),
        ("longest_seconds", ctypes.c_double),
        ("end_of_messages", ctypes.c_uint64),
    )


class Mailbox:
    def __init__(self, descriptor: int | None = None) -> None:
        """The parent makes it, and the evaluator opens it by its descriptor."""
        self.descriptor = os.memfd_create("wolfepack-mailbox") if descriptor is None else descriptor
        self._read_up_to = size = ctypes.sizeof(Status)
        if descriptor is None:
            os.ftruncate(self.descriptor, size)
        self.status = Status.from_buffer(mmap.mmap(self.descriptor, size))

    def post(self, kind: str, content: Any = None) -> None:
        message = cloudpickle.dumps((kind, content))
        start = max(self.status.end_of_messages, ctypes.sizeof(Status))
        self.status.end_of_messages = start + os.pwrite(self.descriptor, message, start)

    def take(self) -> dict[str, Any]:
        """The new messages, by their kind."""
        messages = {}
        end = self.status.end_of_messages
        if self._read_up_to < end:
            with open(f"/proc/self/fd/{self.descriptor}", "rb") as file:
                file.seek(self._read_up_to)
                while file.tell() < end:
                    kind, content = pickle.load(file)
                    messages[kind] = content
            self._read_up_to = end
        return messages
