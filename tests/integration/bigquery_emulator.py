"""bqemulator and Google's SQL analyzer. Each needs an environment of its own."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.integration.tools import TOOLS, free_port, serving

_DUCKDB = "1.5.5"
_EMULATOR = (
    "bqemulator==1.4.0",
    f"duckdb=={_DUCKDB}",
    f"duckdb-extension-avro=={_DUCKDB}",
    f"duckdb-extension-spatial=={_DUCKDB}",
    "numpy==2.4.6",
    "sqlglot==30.11.0",
)
_ANALYZER = ("zetasql==0.1.5", "wasmtime==51.0.0")
_HERE = Path(__file__).parent


@contextmanager
def bigquery_emulator():
    """Yields the value for BIGQUERY_EMULATOR_HOST."""
    folder, port = _environment(_EMULATOR, _place_extensions), free_port()
    launcher = [folder / "bin/python", _HERE / "bigquery_emulator_main.py", "start"]
    hosts = ["--rest-host", "127.0.0.1", "--grpc-host", "127.0.0.1"]
    ports = ["--rest-port", port, "--grpc-port", free_port()]
    with serving(
        [*launcher, *hosts, *ports], port, env=os.environ | {"HOME": str(folder / "home")}
    ):
        yield f"http://127.0.0.1:{port}"


def python_with_older_duckdb():
    return _environment(_EMULATOR, _place_extensions) / "bin/python"


def googlesql_errors(tables, views, scripts):
    """Returns what ZetaSQL, the front end of BigQuery, finds wrong with each script, or None.

    `tables` maps names to columns and their types, and `views` maps names to queries. A script is
    its text, and the types of its parameters by name.
    """
    command = [_environment(_ANALYZER) / "bin/python", _HERE / "googlesql_main.py"]
    job = json.dumps({"tables": tables, "views": views, "scripts": scripts})
    return json.loads(subprocess.check_output(command, input=job, text=True))


def _environment(pins, finish=None):
    digest = hashlib.sha256(repr(pins).encode()).hexdigest()[:8]
    folder = TOOLS / f"{pins[0].partition('=')[0]}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/pip", "install", "--quiet", *pins], check=True)
            if finish:
                finish(folder)
            (folder / "ready").touch()
    return folder


def _place_extensions(folder):
    """Puts DuckDB's extensions where it looks before it tries to download them."""
    ask = "import duckdb; print(duckdb.sql('PRAGMA platform').fetchone()[0])"
    platform = subprocess.check_output([folder / "bin/python", "-c", ask], text=True).strip()
    extensions = folder / f"home/.duckdb/extensions/v{_DUCKDB}" / platform
    extensions.mkdir(parents=True, exist_ok=True)
    for extension in folder.glob("lib/*/site-packages/*/extensions/*/*.duckdb_extension"):
        shutil.copy(extension, extensions)
