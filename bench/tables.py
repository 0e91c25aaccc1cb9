"""Prints Markdown tables."""


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.{0 if seconds >= 0.1 else 1}f} ms"


def result_row(title: str, mine: dict[str, float], peer: str, theirs: dict[str, float]) -> None:
    """A row of the time to a result."""
    passes = f"{theirs['passes']:.0f} passes, " if "passes" in theirs else ""
    row(
        title,
        f"{mine['seconds']:.2f} s, {mine['evaluations']:.0f} passes, {mine['mib']:.0f} MiB",
        f"{peer}: {theirs['seconds']:.1f} s, {passes}{theirs['mib']:.0f} MiB",
        f"{theirs['seconds'] / mine['seconds']:.1f}x",
        f"{mine['wall']:.2f} s, {theirs['seconds'] / mine['wall']:.1f}x",
    )
