import subprocess

import pytest

from tests.integration.bigquery_emulator import python_with_older_duckdb
from tests.support.airspace import SQUARE, apply, change

pytestmark = pytest.mark.integration

READ = """
import duckdb, sys
settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
database = duckdb.connect(sys.argv[1], read_only=True, config=settings)
print(duckdb.__version__[:3])
for name in ("airspace", "airspace_history"):
    columns = "ST_AsText(geometry), metadata ->> 'name', len(problems)"
    print(*database.sql(f"SELECT {columns} FROM {name} WHERE commit_version = 2").fetchall())
"""


def test_duckdb_1_5_reads_the_table_and_its_history_without_extensions(tmp_path):
    table = str(tmp_path / "airspace.duckdb")
    apply(table, change("insert", "a", 1), change("update", "a", 2, geometry="?"))
    printed = subprocess.check_output([python_with_older_duckdb(), "-c", READ, table], text=True)
    assert printed.splitlines() == ["1.5", *[str((SQUARE, "Somewhere", 2))] * 2]
