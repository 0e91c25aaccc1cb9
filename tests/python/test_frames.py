import datetime
import decimal
import subprocess
import sys
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import wolfepack as wp

pytestmark = pytest.mark.filterwarnings("ignore:Missing cells")
KEYS = {"data.dates": ["day", "moment"], "precision": "float64"}


def sales(rows=9000):
    random = np.random.default_rng(0)
    gaps = random.random((3, rows)) < 0.05
    table = pd.DataFrame(
        {
            "price": np.where(gaps[0], np.nan, random.normal(50, 9, rows)),
            "count": pd.array(random.integers(0, 9, rows), "Int16"),
            "shop": random.choice(["Łódź", "New York", "a shop with a long name"], rows),
            "size": pd.Categorical(random.choice(["S", "M", "L"], rows), ["S", "M", "L", "XL"]),
            "online": random.random(rows) < 0.3,
            "fee": [decimal.Decimal(int(k)) / 100 for k in random.integers(-999, 999, rows)],
            "day": [
                datetime.date(2023, 1, 1) + datetime.timedelta(int(k))
                for k in random.integers(0, 500, rows)
            ],
            "moment": pd.to_datetime(
                random.integers(-(10**9), 10**9, rows), unit="s", utc=True
            ).tz_convert("Asia/Tokyo"),
        }
    )
    table.loc[gaps[1], "count"] = None
    table.loc[gaps[2], ["shop", "moment"]] = None
    return table.assign(y=table.price.fillna(0) + table.online + random.normal(size=rows))


def test_every_form_of_a_table_gives_one_model(tmp_path):
    table = sales()
    table.to_csv("t.csv", index=False)
    shuffled_index = table.set_axis(pd.Index(np.arange(len(table)) * 7 % 1009, name="id"))
    shuffled_index.to_parquet("t.parquet", row_group_size=1000)
    table.set_axis(shuffled_index.index.rename(None)).to_parquet("unnamed.parquet")
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    (tmp_path / "parts").mkdir()
    pq.write_table(arrow[:5000], "parts/0.parquet")
    pq.write_table(arrow[5000:], "parts/1.parquet")
    forms = {
        "parquet": lambda: "t.parquet",
        "a folder": lambda: "parts",
        "pandas": lambda: shuffled_index,
        "pandas over arrow": lambda: arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": lambda: pl.read_parquet("unnamed.parquet"),
        "pyarrow": lambda: pa.concat_tables([arrow[:77], arrow[77:77], arrow[77:]]),
        "read once": lambda: arrow.to_reader(500),
        "duckdb": lambda: duckdb.sql("select * from 'unnamed.parquet'"),
    }
    want = wp.train(data="t.csv", label="y", overrides=KEYS)
    predictions = want.model.predict("t.csv")
    for name, form in forms.items():
        got = wp.train(data=form(), label="y", overrides=KEYS)
        assert got.parameters_hash == want.parameters_hash, name
        np.testing.assert_array_equal(want.model.predict(form()), predictions, name)
        np.testing.assert_array_equal(got.model.predict("t.csv"), predictions, name)


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float16(), pa.float32()),
        *(pa.decimal32(7, 2), pa.decimal64(12, 3), pa.decimal128(30, 20), pa.decimal256(70, 60)),
        *(pa.string(), pa.large_string(), pa.string_view(), pa.duration("s")),
    ],
    ids=str,
)
def test_each_type_of_number_is_read_from_a_slice(kind):
    model = wp.train(
        data=pd.DataFrame({"x": [0, 1, 5], "y": [0.5, 1.5, 5.5]}),
        label="y",
        overrides={"model.l2": 0},
    ).model
    sign = 1 if pa.types.is_unsigned_integer(kind) else -1
    values = pa.array([9, 9, 9, 3, None, 100 * sign]).cast(
        pa.int8() if pa.types.is_decimal(kind) else pa.int64()
    )
    predictions = model.predict(pa.table({"x": values.cast(kind)})[3:])
    np.testing.assert_allclose(predictions - 0.5, [3, 2, 100 * sign], rtol=1e-5)


def test_categories_stay_categories_though_they_are_numbers():
    codes = [2**60, 2**60 + 1, 7] * 5
    table = pd.DataFrame({"code": pd.Categorical(codes), "y": [0.5, 1.5, 2.5] * 5})
    table.to_parquet("t.parquet")
    for form in (
        table,
        "t.parquet",
        pa.table({"code": pa.array(codes).dictionary_encode(), "y": table.y}),
    ):
        names = wp.train(data=form, label="y", overrides={"model.l2": 0}).model.coefficients()[
            "name"
        ]
        assert names == ["intercept", "code=7", f"code={2**60}", f"code={2**60 + 1}"]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(library):
    table = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 2], "y": [0.5, 1.5, 10.5, 21.5]})
    model = wp.train(data=table, label="y", overrides={"model.l2": 0}).model
    assert model.columns == ["a", "b"]
    got = model.predict(library({"b": [3], "other": [[1, 2]], "a": [True]}))
    np.testing.assert_allclose(got, [31.5], rtol=1e-5)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%dT%H:%M:%S"]
)
def test_parsed_dates_match_the_text_that_was_trained_on(spelling):
    table = pd.DataFrame(
        {"day": pd.to_datetime(["2024-11-25", "2024-03-04", "2024-04-03"]), "y": [1.5, 2.5, 4.5]}
    )
    table.to_csv("t.csv", index=False, date_format=spelling)
    model = wp.train(data="t.csv", label="y").model
    with warnings.catch_warnings(action="error"):
        for form in (table, pl.from_pandas(table).with_columns(pl.col("day").dt.date())):
            np.testing.assert_array_equal(model.predict(form), model.predict("t.csv"))


def test_what_the_command_notes_is_a_warning_at_the_callers_line():
    table = pd.DataFrame({"g": ["a", "b", "a", "b"], "y": [1, 2, 3, None]})
    with pytest.warns(UserWarning) as caught:
        model = wp.train(data=table, label="y").model
        model.predict(pl.DataFrame({"g": ["c"]}))
    text = " ".join(str(warning.message) for warning in caught)
    assert all(words in text for words in ('{"model.loss": "poisson"}', "Left out 1 row", "1 in g"))
    assert "--" not in text
    assert {warning.filename for warning in caught} == {__file__}


def failing_reader():
    def batches():
        yield pa.record_batch({"x": [1.0], "y": [1.5]})
        raise OSError("the disk is gone")

    return pa.RecordBatchReader.from_batches(
        pa.schema({"x": pa.float64(), "y": pa.float64()}), batches()
    )


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (lambda: pd.DataFrame({"x": [1, np.inf], "y": [1.5, 2]}), r"row 2, column 1 \(x\): 'inf'"),
        (lambda: pd.DataFrame({"x": [[1], [2]], "y": [1.5, 2]}), "holds lists.*data.ignore"),
        (lambda: pl.DataFrame({"x": [b"a", b"b"], "y": [1.5, 2]}), "holds lists.*data.ignore"),
        (lambda: pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), "rename one"),
        (lambda: pd.DataFrame({"x": [], "y": []}), "has no rows"),
        (lambda: pl.Series([1, 2]), "no named columns"),
        (failing_reader, "cannot read the frame: .*the disk is gone"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(data, complaint):
    with pytest.raises(wp.InputError, match=complaint):
        wp.train(data=data(), label="y")


def test_parquet_is_cached_and_the_command_names_the_route(command, monkeypatch, tmp_path):
    sales(300).to_parquet("t.parquet")
    first = wp.train(data="t.parquet", label="y", overrides=KEYS)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "t.parquet").read_bytes()[:999])
    with pytest.raises(wp.InputError, match=r"cannot read cut\.parquet"):
        wp.train(data="cut.parquet", label="y")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert wp.train(data="t.parquet", label="y", overrides=KEYS).objective == first.objective
    with pytest.raises(wp.InputError, match=r"wolfepack\[parquet]"):
        first.model.predict("t.parquet")
    refused = command("train", "--data", "t.parquet", "--label", "y", "--out", "run")
    assert refused.returncode == 2
    assert "wolfepack.train(data=" in refused.stderr


def test_pandas_needs_no_pyarrow():
    script = """if True:
        import sys; sys.modules["pyarrow"] = None
        import pandas, wolfepack
        table = pandas.DataFrame({"g": ["a", 2, "a", "b"], "y": [1.5, 2.5, 1.5, 0.5]})
        model = wolfepack.train(data=table, label="y", overrides={"model.l2": 0}).model
        print(*model.predict(table).round(3))"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "1.5 2.5 1.5 0.5\n", done.stderr


def test_a_run_on_a_frame_resumes_and_takes_a_job_file(tmp_path):
    (tmp_path / "job.toml").write_text(
        "[data]\nlabel = 'y'\ndates = ['day', 'moment']\n[model]\nlayers = [{units = 3}]"
    )
    table = sales(500)
    whole = wp.train("job.toml", {"stage.0.max_iterations": 9}, data=table)
    wp.train("job.toml", {"stage.0.max_iterations": 4}, data=table, out="run")
    again = wp.train(
        "job.toml",
        {"stage.0.max_iterations": 9},
        data=pl.from_pandas(table),
        out="run",
        resume=True,
    )
    assert again.parameters_hash == whole.parameters_hash
    with pytest.raises(wp.InputError, match="labels have changed"):
        wp.train("job.toml", data=table.assign(y=-table.y), out="run", resume=True)


def test_a_long_id_is_not_taken_for_its_neighbour():
    table = pd.DataFrame(
        {"id": pd.Categorical(["1234567890123456789", "a"] * 20), "y": [9.5, 0.5] * 20}
    )
    model = wp.train(data=table, label="y").model
    with pytest.warns(UserWarning, match="unknown: 2 in id"):
        near, far = model.predict(pd.DataFrame({"id": ["1234567890123456790", "b"]}))
    assert near == far


def test_a_table_given_as_the_job_is_told_of_the_keyword():
    pd.DataFrame({"x": [1, 2], "y": [0, 1]}).to_csv("rows.csv", index=False)
    with pytest.raises(wp.InputError, match=r'name it with data="rows\.csv"$'):
        wp.train("rows.csv", label="y")


def test_partitioned_parquet_is_refused_with_a_way_that_works():
    table = pd.DataFrame({"g": ["a", "b"] * 20, "x": np.arange(40) % 7, "y": [9.5, 0.5] * 20})
    table.to_parquet("parts", partition_cols=["g"])
    with pytest.raises(
        wp.InputError,
        match=r"duckdb.read_parquet\('.*parts/\*\*/\*.parquet', hive_partitioning=True",
    ):
        wp.train(data="parts", label="y")
    assert (
        "g"
        in wp.train(
            data=duckdb.read_parquet("parts/**/*.parquet", hive_partitioning=True), label="y"
        ).model.columns
    )
