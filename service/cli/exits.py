from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    WRONG_USAGE = 2
    COULD_NOT_RUN = 3

    @classmethod
    def of(cls, status: str) -> "Exit":
        """Takes the status of a check, a run or a comparison. One that only a later server knows is never 0."""
        return {"passed": cls.PASSED, "failed": cls.FAILED}.get(status, cls.COULD_NOT_RUN)
