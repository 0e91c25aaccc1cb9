"""A frame's types decide what its columns are, whichever library holds it."""

import datetime
import decimal
import uuid
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wolfepack as wp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LEVEL = np.arange(60) % 3
Y = LEVEL + np.random.default_rng(0).normal(0, 0.1, 60)
LONG = [2**70, 2**70 + 1, -(2**70)]


def fit(data, **keys):
    overrides = {f"data.{key}": value for key, value in keys.items()}
    return wp.train(data=data, label="y", overrides=overrides)


def names(result):
    return set(result.model.coefficients()["name"]) - {"intercept"}


def table_of(values):
    return pa.table({"c": values.take(LEVEL), "y": Y})


def forms(table):
    pq.write_table(table, "t.parquet")
    return {
        "pandas": table.to_pandas(),
        "pandas over arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_arrow(table),
        "duckdb": duckdb.from_arrow(table),
        "parquet": "t.parquet",
    }


MOMENTS = [datetime.datetime(2024, 1, 2, hour) for hour in (0, 5, 9)]
COLUMNS = {
    "digits": (pa.array(["007", "7", "1.10"]), {"c=007", "c=7", "c=1.10"}),
    "marks": (pa.array(["NA", "", None]), {"c=NA", "c=(empty)", "c=(missing)"}),
    "dictionary": (pa.array(["1", "2", "null"]).dictionary_encode(), {"c=1", "c=2", "c=null"}),
    "booleans": (pa.array([True, False, None]), {"c=True", "c=False", "c=(missing)"}),
    "decimals": (pa.array(map(decimal.Decimal, ["1.25", "-2.50", "30"])), {"c"}),
    "durations": (pa.array([3, 90_000, None], pa.duration("s")), {"c"}),
    "moments": (
        pa.array(MOMENTS, pa.timestamp("us", "Asia/Tokyo")),
        {"c=2024-01-02", "c=2024-01-02 05:00:00", "c=2024-01-02 09:00:00"},
    ),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_library_gives_the_model_of_the_declared_type(kind):
    values, expected = COLUMNS[kind]
    want = fit(table_of(values))
    assert names(want) == expected
    for library, form in forms(table_of(values)).items():
        got = fit(form)
        assert (names(got), got.parameters_hash) == (expected, want.parameters_hash), library


def test_python_objects_are_read_by_their_type():
    for kind in ("digits", "durations", "moments"):
        table = table_of(COLUMNS[kind][0])
        objects = pd.DataFrame({"c": pd.Series(table["c"].to_pylist(), dtype=object), "y": Y})
        assert fit(objects).parameters_hash == fit(table).parameters_hash, kind
    assert names(fit(pd.DataFrame({"c": [1.5, 2, "n/a"] * 20, "y": Y}))) == {"c"}


def test_a_string_label_is_a_class_and_a_file_finds_it_again():
    frame = pd.DataFrame({"c": np.array(["NA", "EU", "AS"])[LEVEL]})
    frame["y"] = np.array(["NA", "1.1", "1.10"])[LEVEL]
    frame.to_csv("t.csv", index=False)
    model = fit(frame).model
    assert list(model.predict(frame)) == list(model.predict("t.csv")) == list(frame.y)


@pytest.mark.parametrize(
    "frequency", ["Y", "Q-MAR", "2M", "W", "W-TUE", "D", "h", "min", "s", "ms", "us", "ns"]
)
def test_periods_are_spelled_as_pandas_spells_them(frequency):
    periods = pd.PeriodIndex(["1961-03-05 04:05:06.5", "1970-01-01", "2024-12-30"], freq=frequency)
    frame = pd.DataFrame({"c": periods[LEVEL], "y": Y})
    frame.to_parquet("t.parquet")
    for form in (frame, pa.table(frame), "t.parquet"):
        assert names(fit(form)) == {f"c={period}" for period in periods}


def test_other_extension_types_keep_their_meaning():
    for bands in (pd.cut(LEVEL, 3), pd.interval_range(0, 3, closed="left")[LEVEL]):
        frame = pd.DataFrame({"c": bands, "y": Y})
        assert names(fit(pa.table(frame))) == names(fit(frame)) == {f"c={x}" for x in bands}
    ids = [uuid.UUID(int=7 << shift) for shift in (0, 60, 120)]
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, 5], pa.int8()))
    for values, expected in (
        (pa.array([each.bytes for each in ids], pa.uuid()), {f"c={each}" for each in ids}),
        (flags, {"c=False", "c=True"}),
        (pa.array(["1", "2", "null"], pa.json_()), {"c=1", "c=2", "c=null"}),
    ):
        table = table_of(values)
        assert names(fit(table)) == expected
        assert names(fit(table.to_pandas(types_mapper=pd.ArrowDtype))) == expected
    unknown = pa.opaque(pa.int64(), "postcode", "somebody")
    with pytest.raises(wp.InputError, match=r"'c' .* extension type arrow\.opaque"):
        fit(table_of(pa.ExtensionArray.from_storage(unknown, pa.array([1, 2, 3]))))


def test_long_ids_stay_apart_as_categories_and_as_classes():
    exact = duckdb.connect(config={"arrow_lossless_conversion": True})
    words = table_of(pa.array(map(str, LONG)))
    for form in (
        lambda: table_of(pa.array(map(decimal.Decimal, LONG), pa.decimal128(38, 9))),
        lambda: table_of(pa.array(map(decimal.Decimal, LONG), pa.decimal256(60, 0))),
        lambda: pl.DataFrame({"c": pl.Series(LONG * 20, dtype=pl.Int128), "y": Y}),
        lambda: exact.from_arrow(words).select("c::hugeint as c, y"),
        lambda: pd.DataFrame({"c": pd.Series(LONG * 20, dtype=object), "y": Y}),
    ):
        assert names(fit(form(), categorical="c")) == {f"c={each}" for each in LONG}
        assert names(fit(form())) == {"c"}
        assert list(wp.train(data=form(), label="c").model.predict(form())) == LONG * 20


def test_runs_and_null_rows_are_read_from_a_slice():
    values = pa.array([9.0, 1.0, None, 4.0])
    runs = pa.RunEndEncodedArray.from_arrays([5, 20, 30, 63], values)[3:]
    plain = values.take(np.repeat(np.arange(4), [2, 15, 10, 33]))
    want = fit(pa.table({"c": plain, "y": Y})).parameters_hash
    assert fit(pa.table({"c": runs, "y": Y})).parameters_hash == want

    null = LEVEL == 1
    rows = pa.StructArray.from_arrays(
        [pa.array(Y**2), pa.array(Y)], ["c", "y"], mask=pa.array(null)
    )
    kept = pa.table({"c": Y[~null] ** 2, "y": Y[~null]})[2:]
    assert fit(pa.chunked_array([rows[3:]])).parameters_hash == fit(kept).parameters_hash


def test_pandas_metadata_does_not_overrule_a_column_that_has_changed():
    frame = pd.DataFrame({"c": pd.Categorical(LEVEL), "n": LEVEL, "y": Y})
    table = pa.table(frame.rename_axis("id").set_axis(pd.Index(LEVEL.astype(str), name="id")))
    assert names(fit(table)) == {"c=0", "c=1", "c=2", "n"}
    changed = (
        table.set_column(0, "c", pa.array(Y**2))
        .set_column(1, "n", pa.array(LEVEL).dictionary_encode())
        .set_column(3, "id", pa.array(Y**3))
    )
    pq.write_table(changed, "t.parquet")
    for form in (changed, "t.parquet"):
        assert names(fit(form)) == {"c", "id", "n=0", "n=1", "n=2"}


@pytest.mark.parametrize("form", ["frame", "file", "offset", "levels", "array"])
def test_the_default_precision_keeps_the_digits_that_a_fit_needs(form):
    random = np.random.default_rng(1)
    start = 1.6e9 + random.uniform(0, 1e5, 300).round(3)
    wait = random.uniform(0, 1, 300).round(3)
    frame = pd.DataFrame({"start": start, "end": start + wait})
    frame["y"] = 3 * (frame.end - frame.start) + random.normal(0, 1e-3, 300)
    if form == "array":
        x = frame[["start", "end"]].to_numpy()
        np.save("x.npy", x)
        np.save("y.npy", frame.y)
        keys = {"data.train_labels": "y.npy", "model.l2": 0}
        np.testing.assert_allclose(
            wp.train(data="x.npy", overrides=keys).model.predict(x), frame.y, atol=5e-3
        )
        return
    keys = {"model.l2": 0}
    if form == "offset":
        frame["y"] = frame.start + 1e-3 * frame.end + random.normal(0, 1e-3, 300)
        keys["data.offset"] = "start"
    if form == "levels":
        frame["shop"] = (np.arange(300) % 12).astype(str)
    frame.to_csv("t.csv", index=False)
    data = "t.csv" if form == "file" else frame
    model = wp.train(data=data, label="y", overrides=keys).model
    np.testing.assert_allclose(model.predict(data), frame.y, rtol=0, atol=5e-3)


def test_an_array_of_whole_measurements_is_a_regression():
    np.save("x.npy", Y[:, None])
    np.save("y.npy", (1000 * Y).astype(np.int32))
    model = wp.train(data="x.npy", overrides={"data.train_labels": "y.npy"}).model
    assert len(model.classes) == 0


def test_predict_takes_the_encoding_of_a_file():
    Path("t.csv").write_text("c,y\n" + "Łódź,1.5\nKraków,2.5\n" * 5, "cp1250")
    model = fit("t.csv", encoding="cp1250").model
    with pytest.raises(wp.InputError, match=r"encoding=.*the training data was cp1250"):
        model.predict("t.csv")
    want = model.predict(pd.DataFrame({"c": ["Łódź", "Kraków"] * 5}))
    np.testing.assert_array_equal(model.predict("t.csv", encoding="cp1250"), want)


def test_predict_takes_the_spelling_of_a_file_or_of_strings():
    model = fit(pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.5, 2.5, 3.5, 4.5]})).model
    Path("t.csv").write_text("x;z\n1.234;0\n")
    with pytest.raises(wp.InputError, match="decimal"):
        model.predict("t.csv")
    for mark, value in ((",", 1234), (".", 1.234)):
        want = model.predict(pd.DataFrame({"x": [value]}))
        assert model.predict("t.csv", decimal=mark, separator=";") == want
        assert model.predict(pd.DataFrame({"x": ["1.234"]}), decimal=mark) == want
    with pytest.raises(TypeError, match="label"):
        model.predict("t.csv", label="z")
    with pytest.raises(TypeError, match="separator is for the path"):
        model.predict(pd.DataFrame({"x": [1]}), separator=";")


@pytest.mark.parametrize(
    "labels", [["1", "2"], ["False", "True"], [1, 2], [False, True], [5, 2**63 + 1]], ids=str
)
@pytest.mark.parametrize("is_category", [False, True])
def test_classes_come_back_in_their_own_type(labels, is_category):
    y = pd.Series(labels * 10)
    frame = pd.DataFrame({"x": [0, 1] * 10, "y": y.astype("category") if is_category else y})
    for data in (frame, pa.table(frame)):
        fit(data).model.save("m.wolf")
        assert list(map(repr, wp.load("m.wolf").predict(frame).tolist())) == list(
            map(repr, labels * 10)
        )


@pytest.mark.parametrize("ids", [[5, 2**63 + 1, 2**63 + 3], [-5, 2**63 + 1, 2**70]], ids=str)
def test_long_ids_in_a_file_keep_every_digit(ids):
    Path("t.csv").write_text("x,y\n" + "".join(f"c{i},{ids[i]}\n" for i in LEVEL))
    assert fit("t.csv").model.predict("t.csv").tolist() == [ids[i] for i in LEVEL]


def test_measurements_held_as_strings_are_not_made_classes_in_silence():
    frame = pd.DataFrame({"x": Y, "y": [f"{level}.5" for level in LEVEL]})
    with pytest.warns(UserWarning, match="numbers as strings, such as '0.5'"):
        fit(frame)
    model = wp.train(data=frame, label="y", overrides={"model.loss": "squared"}).model
    np.testing.assert_allclose(model.predict(frame), LEVEL + 0.5, atol=0.4)
