"""Columns that PostgreSQL judges itself go by binary COPY where they can, and arrive the same either way."""

from uuid import UUID

import pytest

KEY = "21636369-8b52-9b4a-97b7-50923ceb3ffd"


@pytest.mark.parametrize(
    ("odd", "is_taken"),
    [(KEY.upper(), True), ("{" + KEY + "}", True), (KEY[:-1] + "g", False), (KEY[:-2] + "--", False)],
)
def test_uuids_and_json_arrive_or_are_rejected(postgres, odd, is_taken):
    postgres.sql("create table t (id int, key uuid, b jsonb, j json)")
    postgres.load(f'id,key,b,j\n1,{KEY},"{{""é"": 1}}",[1.50]\n2,,,\n3,{odd},[],[]\n4,{KEY},{{,[]\n')
    rows = [(1, UUID(KEY), {"é": 1}, "[1.50]"), (2, None, None, None), (3, UUID(KEY), [], "[]")]
    assert postgres.sql("select id, key, b, j::text from t order by id") == rows[: 3 if is_taken else 2]
    assert [line for line, *_ in postgres.rejects()] == ([5] if is_taken else [4, 5])
