"""Runs bqemulator, with what it lacks of GoogleSQL put in terms that it has.

This runs in the emulator's own environment. What is rewritten here is what the tests cannot prove.
"""

import re

from bqemulator.cli import main
from bqemulator.jobs import executor
from bqemulator.sql.translator import SQLTranslator

_BRIDGES = {
    # Its geometry is always planar, and never repaired.
    r"SAFE\.ST_GEOGFROMTEXT\((\w+), planar => TRUE, make_valid => TRUE\)": (
        r"SAFE.ST_GEOGFROMTEXT(\1)"
    ),
    r"SAFE\.PARSE_JSON\((\w+), wide_number_mode => 'round'\)": r"SAFE_CAST(\1 AS JSON)",
    # It measures only from point to point.
    r"ST_DWITHIN\((.*), 100\)": r"ST_INTERSECTS(\1)",
}
_translate = SQLTranslator.translate
_run_query_body = executor._run_query_body


def _translate_bridged(self, sql, *arguments, **options):
    for pattern, replacement in _BRIDGES.items():
        sql = re.sub(pattern, replacement, sql)
    # Its schemas leave out records, which `SELECT *` would then lose.
    return _translate(self, sql, *arguments, **options | {"schema": None})


async def _run_with_parameters(*, bq_sql, query_params, is_scripted, **options):
    """It drops the parameters of a script, so our arrays of text are written out."""
    for parameter in (query_params or []) if is_scripted else []:
        texts = (item["value"] for item in parameter["parameterValue"]["arrayValues"])
        items = ", ".join(
            f"SAFE_CONVERT_BYTES_TO_STRING(FROM_HEX('{text.encode().hex()}'))" for text in texts
        )
        bq_sql = bq_sql.replace(f"@{parameter['name']}", f"[{items}]")
    return await _run_query_body(
        bq_sql=bq_sql, query_params=query_params, is_scripted=is_scripted, **options
    )


if __name__ == "__main__":
    SQLTranslator.translate = _translate_bridged
    executor._run_query_body = _run_with_parameters
    main()
