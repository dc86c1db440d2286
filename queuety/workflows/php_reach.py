"""Refuses the options of a step that the plugin does not know, where PHP could be the one to apply them."""

from ..engine.changes import Context
from ..jobs.dispatch import is_for_php
from ..jobs.partition import php_cannot_partition
from ..values import partitions
from ..values.definitions import (
    ChildStep,
    ForEach,
    Parallel,
    Repeat,
    RunWorkflow,
    Single,
    StartWorkflows,
    Step,
    Wait,
    Workflow,
    WorkflowWait,
)
from ..values.errors import InvalidArgument
from ..values.options import JobOptions
from .enqueue import resolve


def check_as_list(ctx: Context, workflow: Workflow, step: Step, queue: str) -> None:
    """A wait is ended by whoever runs its placeholder, or completes the last run that it needs.

    `queue` is that of the workflow's steps that name none.
    """
    if not (isinstance(step, WorkflowWait) and step.as_list and ctx.has_php()):
        return
    starts = (each for each in workflow.steps if isinstance(each, StartWorkflows))
    awaited = [each.workflow for each in starts if _starts_for(each, step)]
    if ctx.php_serves(step.options.queue or queue) or not awaited or any(_php_can_end(ctx, each) for each in awaited):
        raise InvalidArgument(
            "The plugin does not know as_list. If no PHP uses this database, pass settings=Settings(php_queues=()). "
            'Otherwise start the awaited runs in this workflow, give both definitions on_queue("python"), '
            "and end the awaited one with a step that does not wait."
        )


def check_per_entry(ctx: Context, workflow: Workflow, step: Step, queue: str) -> None:
    if not (isinstance(step, Repeat) and step.per_entry and ctx.php_serves(step.options.queue or queue)):
        return
    if ctx.has_php() and not _has_queue_alone(ctx, workflow):
        raise InvalidArgument(
            'The plugin does not know per_entry. Give the loop queue="python", '
            "or pass settings=Settings(php_queues=()) if no PHP uses this database."
        )


def check_partition(ctx: Context, workflow: Workflow, step: Step, queue: str) -> None:
    """A Python worker puts a job that PHP has queued in its partition. But PHP must not run it, or start such a run."""
    if isinstance(step, ChildStep):
        is_exposed = ctx.php_serves(step.options.queue or queue) and not _has_queue_alone(ctx, workflow)
        if step.workflow.partitioning.template and is_exposed and ctx.has_php():
            raise InvalidArgument(
                'The plugin does not know partitions, and could start this child. Give the step queue="python", '
                "or pass settings=Settings(php_queues=()) if no PHP uses this database."
            )
        return
    for each in step.branches if isinstance(step, Parallel) else [step]:
        if each.options.partition:
            partitions.checked(each.options.partition)
        for name in each.handlers() if each.options.partition or workflow.partitioning.template else ():
            if is_for_php(ctx, name, resolve(ctx, name, each.options, JobOptions(queue=queue)).queue):
                raise php_cannot_partition(name)


def _has_queue_alone(ctx: Context, workflow: Workflow) -> bool:
    """Whether no PHP worker can be on PHP's queues: the app's default queue is one, and it has every handler."""
    return not ctx.lacks(*workflow.handlers()) and ctx.php_serves(ctx.settings.default_queue)


def _starts_for(start: StartWorkflows, wait: WorkflowWait) -> bool:
    return start.group_key == wait.group_key if wait.group_key else start.result_key == wait.ids_key


def _php_can_end(ctx: Context, workflow: Workflow) -> bool:
    last, defaults = workflow.steps[-1], JobOptions(queue=workflow.options.queue or "default")
    if isinstance(last, (Wait, RunWorkflow)):
        return True
    if isinstance(last, Parallel):
        jobs = [(branch.handler, branch.options) for branch in last.branches]
    else:
        names = [last.handler] if isinstance(last, (Single, ForEach)) else []
        jobs = [(name, last.options) for name in names + [last.placeholder] * last.is_control]
    return any(ctx.php_serves(resolve(ctx, name, own, defaults).queue or "default") for name, own in jobs)
