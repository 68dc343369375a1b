"""An agent's copy of its region's flag list."""

from drivenorm.links.broker import Broker
from drivenorm.links.inbox import Inbox
from drivenorm.links.subscriber import Subscriber
from drivenorm.links.topics import Topics
from drivenorm.services.leases import LiveLeases, read_list


class FlaggedNeighbours:
    """The subscriber is for the caller to run."""

    def __init__(self, cloud: Broker, topics: Topics) -> None:
        self._inbox, self._leases = Inbox(), LiveLeases()
        self.subscriber = Subscriber(cloud, [topics.flag_list()], self._inbox, "flag list")

    def ids(self, now: float) -> frozenset[str]:
        """Entries lapse here too, since the service or the link may have died."""
        newest_first = (read_list(payload) for _, payload, _ in reversed(self._inbox.take()))
        if (newest := next((each for each in newest_first if each is not None), None)) is not None:
            self._leases = LiveLeases()
            for lease in newest:
                self._leases.grant(lease, now)
        self._leases.take_lapsed(now)
        return self._leases.ids
