"""Checks a build against a release's. scripts/check-release makes both, and then runs:

python -m pytest tests/release --released=BUILD_FOLDER --current=BUILD_FOLDER
"""

import sys
from importlib import import_module
from pathlib import Path

import pytest

pytest.register_assert_rewrite("progress")

from builds import Build  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--released", required=True, type=Build, help="the release's build folder")
    parser.addoption("--current", required=True, type=Build, help="the current build folder")


def pytest_unconfigure(config):
    if reporter := config.pluginmanager.get_plugin("terminalreporter"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(name, [])) for name in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


@pytest.fixture(scope="session")
def released(pytestconfig):
    return pytestconfig.getoption("released")


@pytest.fixture(scope="session")
def current(pytestconfig):
    return pytestconfig.getoption("current")


@pytest.fixture(scope="session")
def current_package(current):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(current.folder / "python"))
    package = import_module("wolfepack")
    assert Path(package.__file__).is_relative_to(current.folder)
    return package


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_folder(shared_cache, tmp_path, monkeypatch):
    """With a cache of its own, a check reads its data itself, and not as the release did."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
