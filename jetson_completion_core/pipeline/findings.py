"""One thing to tell the user."""

from __future__ import annotations

from typing import NamedTuple

# The levels of diagnostic_msgs.
OK, WARNING, BLOCKER, STALE = range(4)


class Finding(NamedTuple):
    """`subject` is a short name that stays the same; `message` names the cause and the fix."""

    level: int
    subject: str
    message: str

    @property
    def label(self) -> str:
        """The level in a word."""
        return ("ok", "warning", "blocker", "stale")[self.level]


def worst_first(findings: list[Finding]) -> list[Finding]:
    """In the order in which to fix them. Findings of one level keep their order."""
    return sorted(findings, key=lambda finding: -finding.level)
