"""Job files and saved models."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._options import (
    RUN_OPTIONS,
    PathLike,
    Result,
    assignments,
    check_known,
    progress_options,
    view_of,
)


class Model:
    """A trained network. Its data is an array, a sparse matrix, a DataFrame or a file's path."""

    def __init__(self, trained: _core.Model) -> None:
        self._trained = trained

    def __getstate__(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "model.wolf"))
            return Path(folder, "model.wolf").read_bytes()

    def __setstate__(self, content: bytes) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            self._trained = _core.Model.load(file.name)

    @property
    def classes(self) -> NDArray[Any]:
        """Integers or booleans if they all are, and otherwise text. Empty for regression."""
        names = self._trained.classes()
        if names == ["False", "True"]:
            return np.array([False, True])
        whole = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names)
        return np.array(list(map(int, names)) if whole else names)

    def weights(self) -> dict[str, NDArray[Any]]:
        """The tensors that a safetensors export holds."""
        return self._trained.weights()

    def save(self, path: PathLike) -> None:
        """The ending .safetensors or .onnx exports it. Any other gives a model file."""
        self._trained.save(path)

    def predict(self, data: Any) -> NDArray[Any]:
        """Each row's class, or its targets."""
        values = self._outputs(data)
        if len(self.classes):
            return np.asarray(self.classes[values.argmax(axis=1)])
        return values[:, 0] if values.shape[1] == 1 else values

    def predict_proba(self, data: Any) -> NDArray[Any]:
        if not len(self.classes):
            raise _core.InputError("predict_proba needs a classifier, but this is a regression")
        return self._outputs(data)

    def _outputs(self, data: Any) -> NDArray[Any]:
        if isinstance(data, str | os.PathLike):
            return self._trained.predict_file(data)
        if not hasattr(data, "to_csv") or not self._trained.columns():
            return self._trained.predict(view_of(data))
        # As a table, its columns are matched by name and its categories are encoded. The byte order
        # mark makes it UTF-8, whatever the encoding of the training data was.
        with tempfile.TemporaryFile("w", encoding="utf-8-sig") as file:
            data.to_csv(file, index=False)
            file.flush()
            path = f"/proc/self/fd/{file.fileno()}"
            try:
                return self._trained.predict_file(path)
            except _core.InputError as error:
                raise _core.InputError(str(error).replace(path, "the DataFrame")) from None


def load(path: PathLike) -> Model:
    """A model file, or a run folder."""
    return Model(_core.Model.load(path))


def train(
    job: PathLike,
    overrides: Mapping[str, object] | None = None,
    *,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Runs a job file. `overrides` maps keys such as "model.l2", and `options` are flags.

    The result has the summary's main fields, and `model`, which is None if the run failed.
    """
    check_known(options, RUN_OPTIONS)
    with progress_options(progress) as shown:
        result = Result(
            _core.train(Path(job), assignments(overrides or {}), (), {}, options | shown)
        )
    result["model"] = result["model"] and Model(result["model"])
    return result
