"""Runs the command, the Python package and the library of one build."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
TIMEOUT = 300


class Build:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.program = self.folder / "bin/wolfepack"
        settings = dict(
            re.findall(r"^(\w+):\w+=(.*)$", (self.folder / "CMakeCache.txt").read_text(), re.M)
        )
        self.source = Path(settings["CMAKE_HOME_DIRECTORY"])
        self.compiler = settings["CMAKE_CXX_COMPILER"]

    @property
    def is_first(self):
        """Whether it is release 0.1, which has fewer losses, layers, keys and estimators."""
        return not (self.source / "include/wolfepack/version.hpp").exists()

    def environment(self):
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, [self.folder / "python", HERE])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "WOLFEPACK": str(self.program),
        }

    def start(self, *words, **options):
        return subprocess.Popen(list(map(str, words)), env=self.environment(), **options)

    def run(self, *words, status=0):
        """Returns the standard output of a program that must end with this status."""
        words = list(map(str, words))
        done = subprocess.run(
            words, env=self.environment(), capture_output=True, encoding="utf-8", timeout=TIMEOUT
        )
        assert done.returncode == status, (
            f"status {done.returncode} from {' '.join(words)}\n{done.stdout[-8000:]}{done.stderr}"
        )
        return done.stdout

    def command(self, *words):
        return self.run(self.program, *words)

    def python(self, *words, status=0):
        return self.run(sys.executable, *words, status=status)

    def compile(self, file, program):
        """Uses only the public headers and the shared library, as a user does."""
        library = self.folder / "bin"
        flags = [f"-I{self.source}/include", f"-L{library}", f"-Wl,-rpath,{library}"]
        self.run(self.compiler, "-std=c++20", file, "-o", program, *flags, "-lwolfepack")
        return program
