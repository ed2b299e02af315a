"""The copies through which rules read the physics, which notice a write that was meant to change the env."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.strict import Scalar, StrictArray


@dataclass
class Loan:
    """One copy of values that follow from the state, and its views."""

    name: str
    has_unread_write: bool = False


class _Lent(Scalar):
    """An element that tells of its use, for `np.array(readout)` and `plain.dot(readout)` do not ask the array."""

    __slots__ = ("_loan", "_value")

    def __init__(self, scalar: Scalar, loan: Loan) -> None:
        self._value = scalar.value
        self._loan = loan

    @property
    def value(self) -> Any:  # type: ignore[override]
        self._loan.has_unread_write = False
        return self._value


class Readout(StrictArray):
    """A rule may use it as scratch. But a write that it never reads back was meant to change the env, and cannot."""

    loan: Loan | None

    def __array_finalize__(self, source: Any) -> None:
        self.loan = getattr(source, "loan", None)
        self._note(written=False)
        if self.base is None:
            self.loan = None

    def _note(self, written: bool) -> None:
        if self.loan is not None:
            self.loan.has_unread_write = written

    def plain(self) -> NDArray[Any]:
        self._note(written=False)
        return super().plain()

    def __getitem__(self, index: Any) -> Any:
        self._note(written=False)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if self.loan is None:
            return
        items = self.plain()
        for place, item in np.ndenumerate(items):
            if isinstance(item, Scalar):
                items[place] = _Lent(item, self.loan)
        self._note(written=True)
