"""The name of every topic."""

from dataclasses import dataclass

ANY = "+"


@dataclass(frozen=True)
class Topics:
    prefix: str = "drivenorm"
    region: str = "local"

    def bsm(self, sender: str) -> str:
        return f"{self.prefix}/bsm/{sender}"

    def driver(self, vehicle: str) -> str:
        return f"{self.prefix}/driver/{vehicle}"

    def events(self, vehicle: str) -> str:
        return f"{self.prefix}/events/{self.region}/{vehicle}"

    def status(self, vehicle: str) -> str:
        return f"{self.prefix}/status/{self.region}/{vehicle}"

    def lease(self, temporary_id: str) -> str:
        return f"{self.prefix}/flags/{self.region}/{temporary_id}"

    def flag_list(self) -> str:
        return f"{self.prefix}/flaglist/{self.region}"

    def warnings(self, vehicle: str) -> str:
        return f"{self.prefix}/warnings/{vehicle}"

    def health(self, daemon: str) -> str:
        return f"{self.prefix}/health/{daemon}"

    def requests(self, daemon: str) -> str:
        return f"{self.prefix}/requests/{daemon}"

    def manifests(self, daemon: str) -> str:
        return f"{self.prefix}/manifests/{daemon}"

    def kind_of(self, topic: str) -> str:
        return topic.removeprefix(f"{self.prefix}/").partition("/")[0]

    def region_of(self, topic: str) -> str:
        """The region that a cloud topic names, whether ours or another."""
        return topic.removeprefix(f"{self.prefix}/").split("/")[1]


def subject(topic: str) -> str:
    """The topic's last level, which names the vehicle or daemon that it is about."""
    return topic.rpartition("/")[2]
