"""Real databases to run queries on. PostgreSQL is a server of our own, on a private socket."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from psycopg import sql

from softwood import to_sql


class Database:
    """A connection, and the dialect that queries for it are written in."""

    def __init__(self, connection, dialect):
        self.connection = connection
        self.dialect = dialect

    def execute(self, statement):
        return self.connection.execute(statement)

    def read(self, query):
        cursor = self.execute(query)
        names = [column[0] for column in cursor.description]
        return pd.DataFrame(cursor.fetchall(), columns=names)

    def score(self, model, table="homes", **options):
        return self.read(to_sql(model, table, dialect=self.dialect, **options))

    def assert_agrees(self, model, rows, table="homes", stored=None, **options):
        """Store the rows, or the same rows in another form, and compare SQL with the model."""
        self.store(rows if stored is None else stored, table)
        result = self.score(model, table, **options)
        truth = getattr(model, "predict_proba", model.predict)(rows).reshape(len(rows), -1)
        found = result.iloc[:, -truth.shape[1] :].to_numpy(float)
        np.testing.assert_allclose(found, truth, rtol=1e-9, atol=1e-12 * np.abs(truth).max())
        return result


class SQLite(Database):
    def store(self, rows, table="homes"):
        rows.to_sql(table, self.connection, index=False, if_exists="replace")


class DuckDB(Database):
    def store(self, rows, table="homes"):
        self.connection.register(table, rows)


class PostgreSQL(Database):
    def store(self, rows, table="homes"):
        columns = [sql.SQL("{} " + type_of(rows[n])).format(sql.Identifier(str(n))) for n in rows]
        name = sql.Identifier(table)
        self.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(name))
        self.execute(sql.SQL("CREATE TABLE {} ({})").format(name, sql.SQL(", ").join(columns)))
        with self.connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
            for row in rows.astype(object).itertuples(index=False):
                copy.write_row([None if pd.isna(cell) else cell for cell in row])


def type_of(column):
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if dtype.kind == "f":
        return f"float{dtype.itemsize}"
    return {"b": "boolean", "i": "bigint", "M": "timestamp", "m": "interval"}.get(
        dtype.kind, "text"
    )


@pytest.fixture(scope="session")
def postgresql_server():
    """The arguments that connect to a new server."""
    # Debian keeps the server's programs off the PATH.
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    initdb = shutil.which("initdb") or shutil.which("initdb", path=os.pathsep.join(debian))
    programs = Path(initdb or "").resolve().parent
    if not initdb or not (programs / "postgres").exists() or os.name != "posix":
        pytest.skip("no PostgreSQL server is installed: put its initdb on the PATH")
    # The server refuses to run as root, and a socket's path must be short.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        if user:
            shutil.chown(folder, user)
        run = partial(subprocess.run, check=True, cwd=folder, user=user)
        data = f"--pgdata={folder}/data"
        settings = ["--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C", "--no-sync"]
        run([programs / "initdb", data, *settings])
        options = f"--options=-c listen_addresses= -c fsync=off -k {folder}"
        run([programs / "pg_ctl", "start", data, "--log=log", options])
        try:
            yield {"host": folder, "user": "test", "dbname": "postgres"}
        finally:
            run([programs / "pg_ctl", "stop", data, "--mode=immediate"])


@pytest.fixture(
    params=["sqlite", "duckdb", "postgresql", "sqlite without dialect", "duckdb without dialect"]
)
def database(request):
    """An empty database."""
    name, _, without_dialect = request.param.partition(" ")
    if name == "sqlite":
        kind, connection = SQLite, sqlite3.connect(":memory:")
    elif name == "duckdb":
        kind, connection = DuckDB, duckdb.connect(config={"threads": 1})
    else:
        # Nothing is committed, so closing the connection drops the tables.
        kind, connection = (
            PostgreSQL,
            psycopg.connect(**request.getfixturevalue("postgresql_server")),
        )
    with closing(connection):
        yield kind(connection, None if without_dialect else name)
