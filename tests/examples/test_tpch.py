"""The tpch example's two queries, against pandas on the tables that it saves."""

import io
import os
import subprocess

import pytest

pd = pytest.importorskip("pandas")


def day(date):
    return (pd.Timestamp(date) - pd.Timestamp("1992-01-01")).days


@pytest.fixture(scope="module", params=["0.0001", "0.05"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    command = [os.environ["CUBBY_PROGRAM"], "--scale", request.param, "--save", folder]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    tables = {path.stem: pd.read_csv(path) for path in folder.iterdir()}
    lines = tables["lineitem"]
    lines["price"] = lines.cents / 100
    lines["discount"] = lines.discount / 100
    lines["net"] = lines.price * (1 - lines.discount)
    lines["charge"] = lines.net * (1 + lines.tax / 100)
    return tables, [pd.read_csv(io.StringIO(part)) for part in output.split("\n\n")]


def test_query_1(run):
    tables, (result, _) = run
    lines = tables["lineitem"]
    expected = (
        lines[lines.shipdate <= day("1998-12-01") - 90]
        .groupby(["returnflag", "linestatus"], as_index=False)
        .agg(
            sum_qty=("quantity", "sum"),
            sum_base_price=("price", "sum"),
            sum_disc_price=("net", "sum"),
            sum_charge=("charge", "sum"),
            avg_qty=("quantity", "mean"),
            avg_price=("price", "mean"),
            avg_disc=("discount", "mean"),
            count_order=("quantity", "size"),
        )
    )
    assert len(expected) >= 3
    money = {name: 2 for name in expected if name.startswith("sum_")}
    pd.testing.assert_frame_equal(result, expected.round(money), rtol=1e-9, atol=1e-6)


def test_query_3(run):
    tables, (_, result) = run
    customers, orders, lines = (tables[name] for name in ("customer", "orders", "lineitem"))
    expected = (
        customers[customers.mktsegment == "BUILDING"]
        .merge(orders[orders.orderdate < day("1995-03-15")], on="custkey")
        .merge(lines[lines.shipdate > day("1995-03-15")], on="orderkey")
        .groupby(["orderkey", "orderdate", "shippriority"], as_index=False)
        .agg(revenue=("net", "sum"))
        .sort_values(["revenue", "orderdate"], ascending=[False, True], ignore_index=True)
        .head(10)
    )
    pd.testing.assert_frame_equal(result, expected[result.columns], rtol=1e-12, check_dtype=False)
