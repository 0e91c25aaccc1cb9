"""Shows a module's steps: as a progress bar, and in TensorBoard's files."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_BAR_WIDTH = 20
_SCALARS = {
    "objective": "loss/train",
    "validation_loss": "loss/validation",
    "gradient_norm": "gradient_norm",
    "learning_rate": "learning_rate",
}


class Bar:
    def __init__(self, steps: int) -> None:
        self._steps, self._validation = steps, ""

    def __call__(self, record: dict[str, Any]) -> str:
        if record["validation_loss"] is not None:
            self._validation = f"  validation {record['validation_loss']:.4g}"
        step = record["iteration"]
        done = "#" * min(_BAR_WIDTH * step // self._steps, _BAR_WIDTH)
        loss = f"  loss {record['objective']:.4g}" if step else ""
        return (
            f"[{done:.<{_BAR_WIDTH}}] step {step}/{self._steps}  {record['seconds']:.1f} s"
            f"{loss}{self._validation}"
        )


class Board:
    """It writes nothing with no folder, or if TensorBoard is not installed."""

    def __init__(self, out: Any) -> None:
        self._folder = Path(out, "tensorboard") if out and find_spec("tensorboard") else None
        self._writer: Any = None

    def add(self, record: dict[str, Any]) -> None:
        if not self._folder:
            return
        step = record["iteration"]
        if not self._writer:
            from torch.utils.tensorboard import SummaryWriter

            # TensorBoard then hides what an overwritten or killed run wrote from here on.
            self._writer = SummaryWriter(self._folder, purge_step=step, flush_secs=10)
        for key, tag in _SCALARS.items():
            if record[key] is not None and not math.isnan(record[key]):
                self._writer.add_scalar(tag, record[key], step)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
