"""How often wolfepack and SciPy solve fits with known answers, and how often success is false."""

import sys
from importlib import import_module

from contenders import BENCH, package
from tables import row, table

FITS = 5000


def verdicts(_repeats: int, fits: int = FITS) -> None:
    from scipy import optimize

    sys.path.insert(0, str(BENCH.parent / "tests" / "python"))
    known = import_module("known_fits")
    problems = [known.problem(seed) for seed in range(fits)]
    columns = ("Fits", "Solved", "False success", "Honest failure", "Another minimum")
    table("By the defaults", *columns)
    for name, library in {"wolfepack": package(), "SciPy": optimize}.items():
        reports = [known.judge(library, problem) for problem in problems]
        convex = [report for report in reports if report.problem.model.shape == "convex"]
        for kind, group in {"convex": convex, "all": reports}.items():
            solved, failed, other = (
                sum(report.verdict == verdict for report in group)
                for verdict in (known.SOLVED, known.FAILED, known.OTHER)
            )
            false = sum(report.is_false for report in group)
            cells = (f"{len(group):,}", f"{solved:,} ({solved / len(group):.1%})")
            row(f"{name}, {kind}", *cells, *(f"{count:,}" for count in (false, failed, other)))


if __name__ == "__main__":
    verdicts(1, *map(int, sys.argv[1:]))
