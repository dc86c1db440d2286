"""`app.budgets`: named limits on spending, which runs and jobs share."""

import builtins
from decimal import Decimal

from ..runtime import budgets
from ..runtime.budgets import Budget
from ..values import amounts
from ..values.errors import InvalidArgument
from ..values.spending import Period, budget_name
from .hub import Namespace
from .twins import twin


class Budgets(Namespace):
    def set(self, name: str, /, *, per: Period | None = None, **limits: Decimal | float | str) -> None:
        """Create a budget, or replace its limits and period. What it has spent stays. Periods are in UTC."""
        name, most = budget_name(name), amounts.checked(limits, "the budget")
        if not most:
            raise InvalidArgument("A budget needs at least one limit, as in usd=100.")
        if per not in ("day", "month", None):
            raise InvalidArgument(f'per must be "day", "month" or None, not {per!r:.40}.')
        self._hub.runtime.transact(lambda unit: budgets.put(unit, name, most, per))

    set_async = twin(set)

    def get(self, name: str) -> Budget | None:
        return self._hub.runtime.read(lambda unit: budgets.find(unit, budget_name(name)))

    get_async = twin(get)

    def remove(self, name: str) -> bool:
        """Forget a budget, and tell whether there was one. Work already charged to it goes on with no limit."""
        return self._hub.runtime.transact(lambda unit: budgets.put(unit, budget_name(name), {}, None))

    remove_async = twin(remove)

    def list(self) -> builtins.list[Budget]:
        return self._hub.runtime.read(budgets.every)

    list_async = twin(list)
