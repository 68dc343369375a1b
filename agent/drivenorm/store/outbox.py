"""Messages that wait, in order, until the cloud's broker has accepted them."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple


class Letter(NamedTuple):
    place: int
    topic: str
    payload: bytes


class Outbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def add(self, topic: str, payload: bytes) -> None:
        self._db.execute("INSERT INTO outbox (topic, payload) VALUES (?, ?)", [topic, payload])

    def oldest(self, count: int) -> list[Letter]:
        rows = self._db.execute("SELECT * FROM outbox ORDER BY place LIMIT ?", [count])
        return [Letter(*row) for row in rows]

    def forget(self, letters: Iterable[Letter]) -> None:
        with self._db:
            places = [[letter.place] for letter in letters]
            self._db.executemany("DELETE FROM outbox WHERE place = ?", places)
