"""The databases that the benchmarks load into. Each is emptied before a run, and is gone after its `with` block."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import psycopg
import pymysql

from benchmarks.distance import at_a_distance
from tests.support.mysql import MariaDBServer
from tests.support.postgres import PostgresServer


class Database(ExitStack):
    def __enter__(self):
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ladle-benchmark-")))
        self.home = scratch / "home"  # ladle's history, which a user makes only once
        self.folder = scratch / "run"  # a database file, and what a peer keeps for a rerun
        self.folder.mkdir()
        return self

    def reset(self, *statements):
        shutil.rmtree(self.folder)
        self.folder.mkdir()
        for statement in statements:
            self.query(statement)
        os.sync()

    def query(self, sql):
        """The first row."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.fetchone() if cursor.description else None

    def number(self, sql):
        """0 while there is no such table."""
        with suppress(self.Error):
            return int(self.query(sql)[0] or 0)
        return 0

    def settle(self):
        """Wait until the server is done with a client that has ended."""


class SQLite(Database):
    name, title, Error = "sqlite", "SQLite", sqlite3.Error

    @property
    def url(self):
        return str(self.folder / "data.db")

    def connect(self):
        return sqlite3.connect(self.url, isolation_level=None, timeout=60)


class DuckDB(Database):
    name, title, Error = "duckdb", "DuckDB", duckdb.Error

    @property
    def url(self):
        return str(self.folder / "data.duckdb")

    def connect(self):
        return duckdb.connect(self.url)


class ParquetFile(DuckDB):
    name, title = "parquet", "Parquet"

    @property
    def url(self):
        return str(self.folder / "data.parquet")

    def connect(self):
        return duckdb.connect().execute(f"create view t as from '{self.url}'")


class Postgres(Database):
    name, title, Error = "postgres", "PostgreSQL", psycopg.Error

    def __enter__(self):
        server = self.enter_context(PostgresServer("fsync=on", "shared_buffers=512MB", "max_wal_size=8GB"))
        self.url = server.url()
        self._connection = self.enter_context(psycopg.connect(self.url, autocommit=True, prepare_threshold=None))
        return super().__enter__()

    def reset(self, *statements):
        super().reset("drop schema public cascade", "create schema public", *statements, "checkpoint")

    def query(self, sql):
        cursor = self._connection.execute(sql)  # one connection, since watching a load must cost it little
        return cursor.fetchone() if cursor.description else None

    def settle(self):
        while self.number("select count(*) from pg_stat_activity where backend_type = 'client backend'") > 1:
            time.sleep(0.01)


class FarPostgres(Postgres):
    def __enter__(self):
        super().__enter__()
        port = urlsplit(self.url).port
        self.url = self.url.replace(f":{port}/", f":{self.enter_context(at_a_distance(port, 0.02))}/")
        return self


class MariaDB(Database):
    name, title, Error = "mariadb", "MariaDB", pymysql.Error

    def __enter__(self):
        settings = ("--innodb-buffer-pool-size=512M", "--innodb-log-file-size=1G", "--character-set-server=utf8mb4")
        self.server = self.enter_context(MariaDBServer(*settings))
        self.database = self.server.new_database()
        self.url = self.server.url(self.database)
        return super().__enter__()

    def reset(self, *statements):
        super().reset(f"create or replace database {self.database}", *statements)

    def connect(self):
        return self.server.connect(self.database)

    def query(self, sql):
        return super().query(sql.replace("length(", "char_length("))


DATABASES = {kind.name: kind for kind in (SQLite, Postgres, MariaDB, DuckDB, ParquetFile)} | {"far": FarPostgres}
