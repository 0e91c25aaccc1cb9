"""Runs the commands and Python snippets of the README and docs, with the wolfepack on the PATH.

Each page gets a new folder of sample files. A block is skipped if the line before it is a comment
that starts with "Not run:". In a console block, the output must be as shown but for its numbers.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from samples import write_samples

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BLOCK = re.compile(r"^(<!-- Not run:[^\n]*\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
# What the snippets take for granted, such as a frame.
GIVEN = "from samples import *\n"


class ExampleError(Exception):
    pass


def run(command, folder):
    environment = os.environ | {"PYTHONPATH": str(HERE), "XDG_CACHE_HOME": str(folder / "cache")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, cwd=folder, env=environment, timeout=300, **output)
    if done.returncode:
        raise ExampleError(f"{command[-1]}\nended with status {done.returncode}:\n{done.stdout}")
    return done.stdout


def run_shell(text, folder):
    return run(["bash", "-euo", "pipefail", "-c", text], folder)


def without_numbers(line):
    return " ".join(re.sub(r"\b[0-9a-f]{16}\b|-?\d[\d.,]*(e[-+]?\d+)?", "N", line).split())


def run_console(text, folder):
    """The lines shown must be among those printed, in their order. "..." marks a gap."""
    lines = text.splitlines()
    printed = run_shell("\n".join(line[2:] for line in lines if line.startswith("$ ")), folder)
    left = map(without_numbers, printed.splitlines())
    for line in lines:
        if not line.startswith(("$ ", "...")) and without_numbers(line) not in left:
            raise ExampleError(f"this line was not printed:\n{line}\nThe output was:\n{printed}")


def run_page(page, folder):
    """Returns how many blocks ran, and how many were skipped."""
    ran, skipped, snippets = 0, 0, []
    for not_run, language, text in BLOCK.findall(page.read_text()):
        if language not in ("sh", "console", "python"):
            continue
        if not_run:
            skipped += 1
            continue
        ran += 1
        if language == "python":
            snippets.append(text)  # Later ones use the names of earlier ones.
        else:
            (run_shell if language == "sh" else run_console)(text, folder)
    if snippets:
        run([sys.executable, "-c", GIVEN + "\n".join(snippets)], folder)
    return ran, skipped


def main():
    with tempfile.TemporaryDirectory() as work:
        samples = Path(work, "samples")
        samples.mkdir()
        write_samples(samples)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
            try:
                ran, skipped = run_page(page, shutil.copytree(samples, Path(work, page.stem)))
            except ExampleError as error:
                sys.exit(f"{page.relative_to(ROOT)}: {error}")
            if ran or skipped:
                print(f"{page.relative_to(ROOT)}: {ran} blocks ran, {skipped} are marked not to")


if __name__ == "__main__":
    main()
