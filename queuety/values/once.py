"""Logs each distinct warning once."""

import logging

log = logging.getLogger("queuety")

_REMEMBERED = 1000


class LogOnce:
    def __init__(self) -> None:
        self._logged: dict[str, object] = {}

    def warn(self, message: str, subject: str = "") -> None:
        """`subject` says where it was first seen."""
        if len(self._logged) > _REMEMBERED:
            self._logged = {}
        if self._logged.setdefault(message, mark := object()) is mark:  # One step, so safe among threads.
            log.warning("%s", f"{subject}: {message}" if subject else message)
