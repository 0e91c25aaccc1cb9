"""Trains on a Dask frame, with a node on each worker. It needs `pip install 'wolfepack[dask]'`."""

import atexit
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

try:
    import dask.dataframe
    import distributed
    from distributed.comm.addressing import get_local_address_for
except ImportError as error:
    raise ImportError("wolfepack.dask needs Dask: pip install 'wolfepack[dask]'") from error

from . import _core
from ._frames import frame_of
from ._messages import Message, report
from ._model import run_training
from ._options import RUN_OPTIONS, Result, check_known

__all__ = ["train"]

_NODE_FILES = ("ca.pem", "node.pem", "node.key")
_NODE_OPTIONS = frozenset({"device", "evaluators", "cache"})
# The trainer is listening before a node starts, so one that cannot reach it soon never will.
_RETRY_SECONDS = 10
# Dask goes by resident memory, mapped files included. By default it spills at 70% of a worker's
# limit, pauses the worker at 80% and kills it at 95%.
_RESIDENT_SHARE = 0.6


def _tell(message: Message) -> None:
    """A node's progress goes to its worker's log, and its warnings to the client as well."""
    if message.severity == "info":
        report(message)
    else:
        distributed.warn(message.text)


@contextmanager
def _delaying_exit() -> Iterator[None]:
    """Dask does not wait for a task that has seceded, and Python would abort it as it exits."""
    ended = threading.Event()
    wait = atexit.register(partial(ended.wait, _RETRY_SECONDS))
    try:
        yield
    finally:
        ended.set()
        atexit.unregister(wait)


def _serve(
    address: str,
    certificates: dict[str, bytes],
    dataset: str,
    shards: dict[str, tuple[str, Any]],
    options: dict[str, Any],
) -> None:
    """A task that is a node until the run ends. `shards` has each one's name and Dask's key."""
    worker, client = distributed.get_worker(), distributed.get_client()
    task = worker.state.tasks[worker.get_current_task()]
    distributed.secede()  # A lost partition may have to be computed again on this worker.
    futures = cache(partial(client.get_dataset, dataset))

    def is_unwanted() -> bool:
        return task.state == "cancelled" or worker.status.name not in ("running", "paused")

    def read(path: str) -> object:
        partition = worker.data.get(shards[path][1])
        if partition is None:
            partition = futures()[path].result()
        return frame_of(partition)

    frames = [
        (path, name, partial(read, path), key in worker.data)
        for path, (name, key) in shards.items()
    ]
    with _delaying_exit(), tempfile.TemporaryDirectory(dir=worker.local_directory) as folder:
        for name, content in certificates.items():
            Path(folder, name).write_bytes(content)
        own = {
            "evaluators": worker.state.nthreads,
            "cache": Path(folder, "cache"),
            "tls": folder,
            "shards": frames,
            "interrupted": is_unwanted,
            "on_note": _tell,
        }
        if limit := worker.memory_manager.memory_limit:
            own["resident_bytes"] = int(_RESIDENT_SHARE * limit)
        _core.serve(None, address, _RETRY_SECONDS, None, own | options)


def _partitions(client: Any, frame: Any, what: str) -> dict[str, tuple[str, Any]]:
    """Computes them. Each gets a path that stands for it in the job, a name and a future."""
    if not isinstance(frame, dask.dataframe.DataFrame):
        raise TypeError(
            f"{what} must be a Dask frame, not {type(frame).__name__}; wolfepack.train takes others"
        )
    futures = client.compute(frame.to_delayed())
    for future in distributed.as_completed(futures):
        if future.status != "finished":
            future.result()
    return {
        f"/dask/{what}/{i}": (f"partition {i} of the {what}", future)
        for i, future in enumerate(futures)
    }


@contextmanager
def _published(client: Any, futures: dict[str, Any]) -> Iterator[str]:
    """As a task's arguments, all the partitions would be sent to every worker."""
    name = f"wolfepack-{uuid.uuid4().hex}"
    client.publish_dataset(futures, name=name)
    try:
        yield name
    finally:
        client.unpublish_dataset(name)


class _Nodes:
    """Keeps a node running on each worker."""

    def __init__(self, client: Any, serve: Callable[[str], None], name: str) -> None:
        self.client, self.serve, self.name = client, serve, name
        self.task: Callable[[], None] | None = None
        self.futures: dict[str, Any] = {}
        self.tended = 0.0

    def start(self, address: str) -> None:
        self.task = partial(self.serve, address)
        self.tend()

    def tend(self) -> bool:
        """Raises a node's failure. Returns False, as the run's `interrupted`."""
        if self.task is None or time.monotonic() < self.tended + 1:
            return False
        self.tended = time.monotonic()
        for future in self.futures.values():
            if future.status in ("error", "cancelled"):
                with suppress(distributed.KilledWorker):
                    future.result()
        for worker in self.client.nthreads().keys() - self.futures.keys():
            # A dead worker's node may move, so that the run does not wait for it to join.
            self.futures[worker] = self.client.submit(
                self.task,
                key=f"{self.name}-node-{len(self.futures)}",
                workers=[worker],
                allow_other_workers=True,
            )
        return False

    def cancel(self) -> None:
        self.client.cancel(list(self.futures.values()))


def _own_host(client: Any) -> str:
    """The address by which this process reaches the scheduler."""
    scheduler = client.scheduler.address
    if scheduler.startswith("inproc:"):
        return "127.0.0.1"
    return str(get_local_address_for(scheduler).partition("://")[2])


def train(
    client: Any,
    frame: Any,
    label: str | Sequence[str] | None = None,
    overrides: Mapping[str, object] | None = None,
    *,
    validation: Any = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """As `wolfepack.train`, with each partition of `frame` and `validation` as a shard.

    This process is the trainer, and the workers must be able to reach it. `device`, `evaluators`
    and `cache` apply to each worker's node.
    """
    check_known(options, RUN_OPTIONS - {"tls", "insecure", "wait_for"})
    if not isinstance(label, str | list | tuple | None):
        raise TypeError("label must be the name of one of the frame's columns, or a list of names")
    client.wait_for_workers(1)
    rows = _partitions(client, frame, "frame")
    held = {} if validation is None else _partitions(client, validation, "validation")
    shards = rows | held
    keys = dict(overrides or {}) | {"data.shards": list(rows)}
    keys |= {"data.label": label} if label is not None else {}
    keys |= {"data.validation": list(held)} if held else {}
    for_nodes = {name: options.pop(name) for name in _NODE_OPTIONS & options.keys()}

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        _core.make_certificates(folder)
        dataset = stack.enter_context(_published(client, {p: f for p, (_, f) in shards.items()}))
        # Bound in a function, since Dask would take a key among a task's arguments for its value.
        node = partial(
            _serve,
            certificates={name: Path(folder, name).read_bytes() for name in _NODE_FILES},
            dataset=dataset,
            shards={path: (name, future.key) for path, (name, future) in shards.items()},
            options=for_nodes,
        )

        nodes = _Nodes(client, node, dataset)
        stack.callback(nodes.cancel)
        trainer = {
            "listen": f"{_own_host(client)}:0",
            "tls": folder,
            "wait_for": len(client.nthreads()),
            "on_listening": nodes.start,
            "interrupted": nodes.tend,
        }
        return run_training(None, keys, {}, trainer | options, progress=progress)
