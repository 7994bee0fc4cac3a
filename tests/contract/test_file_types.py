"""A table of each database, written to a Parquet file."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

import ladle


def test_numbers_keep_their_declared_types(db, tmp_path):
    db.sql("create table s (id integer primary key, small smallint, ratio float4, amount decimal(12,2))")
    db.sql("insert into s values (1, -32768, 0.25, 10.5)")
    ladle.load(db.url, out := tmp_path / "out.parquet", from_table="s")
    table = pq.read_table(out)
    assert table.to_pylist() == [{"id": 1, "small": -32768, "ratio": 0.25, "amount": Decimal("10.5")}]
    if db.url.endswith(".db"):  # it holds no value to its column's size
        assert table.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.decimal128(29, 9)]
    else:
        assert table.schema.types == [pa.int32(), pa.int16(), pa.float32(), pa.decimal128(12, 2)]
