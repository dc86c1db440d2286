"""A job queue and durable workflow engine on MySQL, MariaDB or SQLite.

Names are loaded when first used, so importing this package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .values.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from .api.builder import WorkflowBuilder as WorkflowBuilder
    from .api.doctor import Check as Check
    from .api.durable import DurableFunction as DurableFunction
    from .api.job_function import JobFunction as JobFunction
    from .api.machine_builder import MachineBuilder as MachineBuilder
    from .api.registration import HandlerInfo as HandlerInfo
    from .app import Queuety as Queuety
    from .compat.artifacts import Artifact as Artifact
    from .compat.batches import Batch as Batch
    from .compat.job_views import JobInfo as JobInfo
    from .compat.job_views import Schedule as Schedule
    from .compat.machine_views import MachineRun as MachineRun
    from .durable.operations import Decision as Decision
    from .durable.run import AsyncRun as AsyncRun
    from .durable.run import Run as Run
    from .flows.reading import InvalidFlow as InvalidFlow
    from .flows.results import NodeResult as NodeResult
    from .runtime.budgets import Budget as Budget
    from .runtime.current import Current as Current
    from .runtime.current import current as current
    from .runtime.flows.detail import FlowRun as FlowRun
    from .runtime.workflows.status import WorkflowRun as WorkflowRun
    from .values.errors import BudgetExceeded as BudgetExceeded
    from .values.errors import CallFailed as CallFailed
    from .values.errors import ConfigurationError as ConfigurationError
    from .values.errors import DatabaseError as DatabaseError
    from .values.errors import DatabaseUnavailable as DatabaseUnavailable
    from .values.errors import DoNotRetry as DoNotRetry
    from .values.errors import InvalidArgument as InvalidArgument
    from .values.errors import InvalidState as InvalidState
    from .values.errors import InvalidValue as InvalidValue
    from .values.errors import JobFailed as JobFailed
    from .values.errors import JobTimeout as JobTimeout
    from .values.errors import LikelyMistake as LikelyMistake
    from .values.errors import NotFound as NotFound
    from .values.errors import QueuetyError as QueuetyError
    from .values.errors import Snooze as Snooze
    from .values.errors import StaleAnswer as StaleAnswer
    from .values.errors import WaitExpired as WaitExpired
    from .values.errors import WaitTimeout as WaitTimeout
    from .values.settings import Settings as Settings
    from .values.spending import Spend as Spend
    from .values.statuses import JobStatus as JobStatus
    from .values.statuses import MachineStatus as MachineStatus
    from .values.statuses import Priority as Priority
    from .values.statuses import WorkflowStatus as WorkflowStatus
    from .values.waits import Gate as Gate
    from .values.waits import WorkflowAction as WorkflowAction
    from .worker.reconciler.findings import Finding as Finding
    from .worker.recorder import JobReport as JobReport
    from .workflows.following import RunEvent as RunEvent

_HOMES = {
    "Artifact": "compat.artifacts",
    "AsyncRun": "durable.run",
    "Batch": "compat.batches",
    "Budget": "runtime.budgets",
    "BudgetExceeded": "values.errors",
    "CallFailed": "values.errors",
    "Check": "api.doctor",
    "ConfigurationError": "values.errors",
    "Current": "runtime.current",
    "DatabaseError": "values.errors",
    "DatabaseUnavailable": "values.errors",
    "Decision": "durable.operations",
    "DoNotRetry": "values.errors",
    "DurableFunction": "api.durable",
    "Finding": "worker.reconciler.findings",
    "FlowRun": "runtime.flows.detail",
    "Gate": "values.waits",
    "HandlerInfo": "api.registration",
    "InvalidArgument": "values.errors",
    "InvalidFlow": "flows.reading",
    "InvalidState": "values.errors",
    "InvalidValue": "values.errors",
    "JobFailed": "values.errors",
    "JobFunction": "api.job_function",
    "JobInfo": "compat.job_views",
    "JobReport": "worker.recorder",
    "JobStatus": "values.statuses",
    "JobTimeout": "values.errors",
    "LikelyMistake": "values.errors",
    "MachineBuilder": "api.machine_builder",
    "MachineRun": "compat.machine_views",
    "MachineStatus": "values.statuses",
    "NodeResult": "flows.results",
    "NotFound": "values.errors",
    "Priority": "values.statuses",
    "Queuety": "app",
    "QueuetyError": "values.errors",
    "RunEvent": "workflows.following",
    "Run": "durable.run",
    "Schedule": "compat.job_views",
    "Settings": "values.settings",
    "Snooze": "values.errors",
    "StaleAnswer": "values.errors",
    "WaitExpired": "values.errors",
    "Spend": "values.spending",
    "WaitTimeout": "values.errors",
    "WorkflowAction": "values.waits",
    "WorkflowBuilder": "api.builder",
    "WorkflowRun": "runtime.workflows.status",
    "WorkflowStatus": "values.statuses",
    "current": "runtime.current",
}

if not TYPE_CHECKING:
    __all__ = ["__version__", *_HOMES]

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'queuety' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
