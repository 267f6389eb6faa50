"""Why a commit makes no task."""

NO_CANDIDATE = "no change to both code and tests"
NO_COMMAND = "no test that liftcheck knows how to run"
SAYS_TOO_LITTLE = "the message says too little"
SETUP_FAILS = "the setup fails"
CANNOT_RUN = "the tests cannot run"
FAILS_AFTER = "the tests fail after the change"
NEEDS_PACKAGES = "the change needs other dependencies"


class UnfitError(Exception):
    """`reason` is what such commits have in common, and `detail` is about this one."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail

    @property
    def is_mendable(self) -> bool:
        """Whether the fault may lie with the machine or the commands, and not with the commit."""
        return self.reason in (SETUP_FAILS, CANNOT_RUN, FAILS_AFTER, NEEDS_PACKAGES)
