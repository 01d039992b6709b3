"""What one client may take of the server."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    sessions: int = 100
    idle_seconds: float = 3600
    """How long a client may neither send nor read."""
    message_bytes: int = 16 << 20
    pending_logins: int = 200
    login_seconds: float = 10
    failed_logins: int = 10
    """For one name from one address, within `lockout_seconds`. All names together may fail ten times as often."""
    lockout_seconds: float = 60
    statements: int = 5000
    """The prepared statements of a session. Together they may be four times as long as a message."""
    portals: int = 64
    """The open portals and cursors of a session."""
    savepoints: int = 10_000
