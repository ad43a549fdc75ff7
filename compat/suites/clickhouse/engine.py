"""A ClickHouse process: answers each line of SQL on its input with one line of JSON rows."""

import json
import sys

import chdb

if __name__ == "__main__":
    connection = chdb.connect(":memory:")
    for statement in sys.stdin:
        lines = connection.query(statement, "JSONCompactEachRow").bytes().splitlines()
        print(json.dumps([json.loads(line) for line in lines]), flush=True)
    connection.close()
