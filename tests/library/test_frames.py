"""DataFrames as sources. pandas and polars are installed apart, so each load runs in a process that can find them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LIBRARIES = Path(__file__).parents[2] / ".frames"
PRELUDE = """
import sys, uuid
from datetime import date, datetime
import pandas as pd, polars as pl
import ladle
for number, frame in enumerate(sys.argv[2:]):
    ladle.load(eval(frame), sys.argv[1], table=f"t{number}")
"""
ID = "00000000-0000-0000-0000-000000000007"
FRAMES = {
    "pd.DataFrame({'n': [1, None], 'zip': ['00501', None]})": [(1, "00501"), (None, None)],
    "pd.DataFrame({'n': pd.array([2**62, None], 'Int64'), 'ok': [True, False]})": [(2**62, 1), (None, 0)],
    "pd.DataFrame({'n': [5, 6]}, index=pd.Index(['a', 'b'], name='key'))": [("a", 5), ("b", 6)],
    "pd.DataFrame({'n': [5, 6]}, index=[9, 3])": [(5,), (6,)],
    "pd.DataFrame({'n': [5, 6]}).set_index('n', drop=False)": [(5,), (6,)],
    "pd.DataFrame({'at': [date(2024, 1, 2), datetime(2024, 1, 3, 4, 5)]}, dtype=object)": [
        ("2024-01-02 00:00:00",),
        ("2024-01-03 04:05:00",),
    ],
    "pd.DataFrame({'month': pd.Categorical(pd.period_range('2024-01', periods=1, freq='M'))})": [("2024-01",)],
    "pd.DataFrame({'n': pd.arrays.SparseArray([0, 7])})": [(0,), (7,)],
    "pl.DataFrame({'n': [1, None], 'zip': ['00501', None], 'tags': [['a'], []]})": [
        (1, "00501", '["a"]'),
        (None, None, "[]"),
    ],
    "pl.DataFrame({'id': pl.Series([uuid.UUID(int=7)], dtype=pl.Object)})": [(ID,)],
    "pd.DataFrame(columns=['n'])": [],
    "pl.DataFrame(schema={'n': pl.Int64})": [],
}


def test_a_frames_values_arrive_as_they_are(sqlite):
    if not LIBRARIES.is_dir():
        pytest.skip("needs pandas and polars: make .frames")
    environment = os.environ | {"PYTHONPATH": str(LIBRARIES)}
    subprocess.run([sys.executable, "-c", PRELUDE, sqlite.url, *FRAMES], env=environment, check=True)
    assert {frame: sqlite.sql(f"select * from t{number}") for number, frame in enumerate(FRAMES)} == FRAMES
