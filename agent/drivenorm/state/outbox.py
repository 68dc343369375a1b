"""Messages that wait, in order, until the cloud's broker has accepted them."""

import sqlite3
from typing import NamedTuple


class Letter(NamedTuple):
    topic: str
    payload: bytes


class Promise(NamedTuple):
    """The `cleared` of an open episode, made ready in case nobody lives to send the real one."""

    episode: str
    vehicle: str
    resumable: bool  # from the vehicle's bookmark, which flags are and conflicts are not
    topic: str
    payload: bytes

    @property
    def letter(self) -> Letter:
        return Letter(self.topic, self.payload)


class Outbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM outbox").fetchone()[0])

    def add(self, topic: str, payload: bytes) -> None:
        self._db.execute("INSERT INTO outbox (topic, payload) VALUES (?, ?)", [topic, payload])

    def oldest(self, count: int, skipped: int = 0) -> list[Letter]:
        query = "SELECT topic, payload FROM outbox ORDER BY place LIMIT ? OFFSET ?"
        return [Letter(*row) for row in self._db.execute(query, [count, skipped])]

    def forget(self, count: int) -> None:
        oldest = "SELECT place FROM outbox ORDER BY place LIMIT ?"
        self._db.execute(f"DELETE FROM outbox WHERE place IN ({oldest})", [count])

    def promises(self) -> list[Promise]:
        return [Promise(*row) for row in self._db.execute("SELECT * FROM promises")]

    def promise(self, promise: Promise) -> None:
        self._db.execute("REPLACE INTO promises VALUES (?, ?, ?, ?, ?)", promise)

    def release(self, episode: str) -> None:
        self._db.execute("DELETE FROM promises WHERE episode = ?", [episode])

    def give_up_on(self, vehicle: str) -> None:
        """Its bookmark is going, so its open episodes end as was promised."""
        for promise in self.promises():
            if promise.vehicle == vehicle:
                self.add(*promise.letter)
                self.release(promise.episode)
