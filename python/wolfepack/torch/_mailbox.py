"""Memory that an evaluator process shares with its supervisor. The supervisor never waits."""

import ctypes
import faulthandler
import mmap
import os
import pickle
import traceback
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import cloudpickle

from .._core import Error, InputError
from .._workers import WorkerError

_LONGEST_ADDRESS = 4096


class Status(ctypes.Structure):
    _fields_ = (
        # The fork server writes these three.
        ("pid", ctypes.c_int),
        ("exit_status", ctypes.c_int),
        ("has_ended", ctypes.c_bool),
        # The supervisor writes these two.
        ("address", ctypes.c_char * _LONGEST_ADDRESS),
        ("has_address", ctypes.c_bool),
        ("has_started", ctypes.c_bool),
        # It grows for as long as the process is neither frozen nor stuck in the user's code.
        ("signs_of_life", ctypes.c_uint64),
        # Names the work under way, or is 0 between two pieces of it.
        ("work", ctypes.c_uint64),
        ("longest_seconds", ctypes.c_double),
        ("end_of_messages", ctypes.c_uint64),
    )


class Mailbox:
    def __init__(self, descriptors: list[int] | None = None) -> None:
        """The supervisor makes it, and another process opens it by its descriptors."""
        self.descriptors = descriptors or [os.memfd_create("wolfepack-mailbox") for _ in range(2)]
        self._file, self._crash_log = self.descriptors
        self._read_up_to = size = ctypes.sizeof(Status)
        if not descriptors:
            os.ftruncate(self._file, size)
        self.status = Status.from_buffer(mmap.mmap(self._file, size))
        self._messages: dict[Any, Any] = {}

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def set_address(self, address: str) -> None:
        if len(encoded := os.fsencode(address)) >= _LONGEST_ADDRESS:
            raise InputError("join is too long for an address or a path")
        self.status.address = encoded
        self.status.has_address = True

    def post(self, kind: Hashable, content: Any = None) -> None:
        """The supervisor posts only while the evaluator waits for it."""
        message = cloudpickle.dumps((kind, content))
        start = max(self.status.end_of_messages, ctypes.sizeof(Status))
        self.status.end_of_messages = start + os.pwrite(self._file, message, start)

    def messages(self) -> dict[Any, Any]:
        """The first of each kind."""
        end = self.status.end_of_messages
        if self._read_up_to < end:
            with open(f"/proc/self/fd/{self._file}", "rb") as file:
                file.seek(self._read_up_to)
                while file.tell() < end:
                    self._messages.setdefault(*pickle.load(file))
            self._read_up_to = end
        return self._messages

    def post_exception(self, error: BaseException) -> None:
        pickled = None
        with suppress(Exception):
            pickled = cloudpickle.dumps(error)
        self.post("raised", (pickled, "".join(traceback.format_exception(error))))

    def exception(self) -> BaseException | None:
        if "raised" not in self.messages():
            return None
        pickled, text = self._messages["raised"]
        error: BaseException = Error(text.rstrip().rpartition("\n")[2])
        with suppress(Exception):
            error = pickle.loads(pickled)
        error.__cause__ = WorkerError(f"\n{text}")
        return error

    def log_crashes(self) -> None:
        faulthandler.enable(self._crash_log, all_threads=False)

    def place_of_crash(self) -> str:
        log = os.pread(self._crash_log, 2000, 0).decode(errors="replace")
        return log.partition("\n\n")[2].partition("\nExtension modules")[0].rstrip()
