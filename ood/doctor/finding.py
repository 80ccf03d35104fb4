"""Each check of the doctor ends in a finding."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """This is one line of the doctor's report. A failure comes with its fix."""

    subject: str
    status: Literal["ok", "skipped", "FAILED"]
    detail: str
    fix: str = ""

    def __str__(self) -> str:
        line = f"{self.status:<8}{self.subject:<21}{self.detail}"
        return f"{line}\n{'':<8}Fix: {self.fix}" if self.fix else line
