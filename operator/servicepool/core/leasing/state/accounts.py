"""How much each tenant holds, for fairness among them."""

from collections.abc import Hashable
from dataclasses import dataclass

Account = tuple[Hashable, ...]
"""A class's name, and whose account it is."""


@dataclass(slots=True)
class _Balance:
    waiting: int = 0
    holding: int = 0
    seconds: float = 0.0


class Accounts:
    """An account lasts while its tenant waits for or holds something, so a quiet past earns no credit."""

    def __init__(self) -> None:
        self._accounts: dict[Account, _Balance] = {}

    def __len__(self) -> int:
        return len(self._accounts)

    def change(self, tenant: Account, *, waiting: int = 0, holding: int = 0, seconds: float = 0.0) -> None:
        account = self._accounts.setdefault(tenant, _Balance())
        account.waiting += waiting
        account.holding += holding
        account.seconds += seconds
        if not account.waiting and not account.holding:
            del self._accounts[tenant]

    def standing(self, tenant: Account) -> tuple[float, float]:
        """Whoever holds less goes first; between equals, whoever has had fewer instance-seconds."""
        account = self._accounts.get(tenant)
        return (account.holding, account.seconds) if account else (0, 0.0)

    def asking(self, tenant: Account) -> int:
        account = self._accounts.get(tenant)
        return account.waiting + account.holding if account else 0
