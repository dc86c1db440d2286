"""A job that stands alone: a function called with its payload as keyword arguments."""

from collections.abc import Iterable
from typing import Any

from ..runtime.calling import resolve
from ..runtime.core import Runtime
from ..values.rows import Job
from . import arguments
from .attempt import Attempt
from .dispatch import CHAIN_CATCH_KEY


class PlainAttempt(Attempt):
    def __init__(self, runtime: Runtime, job: Job) -> None:
        super().__init__(runtime, job)
        self.chain_catch = self.payload.pop(CHAIN_CATCH_KEY, None)
        self.is_ours = self.handler is not None
        if self.handler and self.handler.kind != "job":
            self.problem = f"{job.handler} is registered with @app.{self.handler.kind}, so it cannot run as a job."

    @classmethod
    def handlers(cls, runtime: Runtime) -> Iterable[str]:
        return runtime.registry.names("job")

    @classmethod
    def owns(cls, job: Job) -> bool:
        return True

    def call(self) -> Any:
        assert self.handler is not None
        return resolve(self.handler.function(**arguments.from_payload(self.handler, self.payload)))
