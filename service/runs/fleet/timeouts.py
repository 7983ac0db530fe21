"""How long the fleet waits for what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timeouts:
    """Takes the seconds between a worker's heartbeats, and gives the fleet's other times in seconds."""

    heartbeat: float

    @property
    def heartbeat_life(self) -> float:
        """How long Redis keeps a heartbeat, and with it the worker's claim to its name."""
        return 4 * self.heartbeat

    @property
    def silence(self) -> float:
        """How long a host may go unheard before it is lost. It leaves room for a restart of Redis."""
        return 6 * self.heartbeat

    @property
    def resend(self) -> float:
        """How long a worker may neither hold nor answer a job before it counts as lost on the way."""
        return 2 * self.heartbeat

    @property
    def job_ignored(self) -> float:
        """How long a job is sent again before its host is lost."""
        return 8.5 * self.heartbeat

    @property
    def wanted_life(self) -> float:
        """How long a worker goes on with a job when the server no longer asks for it."""
        return 10 * self.heartbeat

    @property
    def poll(self) -> float:
        """How often the server reads the heartbeats."""
        return self.heartbeat / 2

    @property
    def socket(self) -> float:
        """How long Redis may take to answer. It has to outlast a blocking read of results."""
        return max(self.heartbeat, 1)


def milliseconds(seconds: float) -> int:
    """Gives a time as Redis takes it."""
    return round(seconds * 1000)
