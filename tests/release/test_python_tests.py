"""A release's Python tests pass on the current package."""

import pytest
from left_out import LEFT_OUT


def pytest_generate_tests(metafunc):
    files = sorted(metafunc.config.getoption("released").source.glob("tests/python/test_*.py"))
    assert files
    names = [name for name, _ in LEFT_OUT]
    metafunc.parametrize("part", files + LEFT_OUT, ids=[file.name for file in files] + names)


def test_passes(current, part, tmp_path):
    if part in LEFT_OUT:
        pytest.skip(part[1])
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "left_out"]
    current.python("-m", "pytest", *flags, f"--basetemp={tmp_path}/tests", part)
