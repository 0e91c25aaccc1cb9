"""A plugin for the run of a release's Python tests, which leaves some out by name."""

# Only for a test that expects the refusal of something that is now supported, or a result that has
# been corrected. Each entry is ("test_FILE.py::test_NAME", reason). With [PARAMETERS] after the
# name, it means that case alone.
LEFT_OUT = [
    ("test_estimators.py::test_what_is_not_supported_is_refused", "dual and saga are now taken"),
    ("test_minimize.py::test_mistakes_are_refused[call0-eps]", "eps is now taken"),
    ("test_minimize.py::test_mistakes_are_refused[call4-jac must]", "jac=None is now taken"),
]


def pytest_collection_modifyitems(items):
    names = {name for name, _ in LEFT_OUT}
    items[:] = [
        item
        for item in items
        if names.isdisjoint(f"{item.path.name}::{name}" for name in (item.name, item.originalname))
    ]
