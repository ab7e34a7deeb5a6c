"""Four threads share one SQLite cursor. Try: crashguard why examples/shared_cursor.py"""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

database = sqlite3.connect(":memory:", check_same_thread=False)
cursor = database.execute("create table orders (amount)")
cursor.executemany("insert into orders values (?)", [(amount,) for amount in range(2000)])


def largest(count):
    with contextlib.suppress(sqlite3.Error):
        return cursor.execute("select amount from orders order by -amount limit ?", [count]).fetchall()


with ThreadPoolExecutor(4) as pool:
    print(len(list(pool.map(largest, range(400)))))
