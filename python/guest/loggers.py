"""Saves and restores the configuration of the logging module, whose handlers cannot be pickled."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def describe_handler(logging: Any, handler: Any) -> dict[str, Any] | None:
    """Returns None unless handler writes to a plain file, to standard output or to standard error."""
    description = {"level": handler.level, "formatter": handler.formatter, "filters": handler.filters}
    if type(handler) is logging.FileHandler:
        path = os.path.relpath(handler.baseFilename)
        return description | {"file": {"filename": path, "encoding": handler.encoding, "errors": handler.errors}}
    for name in ("stdout", "stderr"):
        if type(handler) is logging.StreamHandler and handler.stream is getattr(sys, name):
            return description | {"stream": name}
    return None


def create_handler(logging: Any, description: dict[str, Any]) -> Any:
    if "file" in description:
        handler = logging.FileHandler(mode="a", delay=True, **description["file"])
    else:
        handler = logging.StreamHandler(getattr(sys, description["stream"]))
    handler.setLevel(description["level"])
    handler.setFormatter(description["formatter"])
    handler.filters = description["filters"]
    return handler


def get_logging_state(logging: Any) -> dict[str, Any]:
    """Raises TypeError for a handler that cannot be restored, unless it is a library's, whose import adds it again."""
    loggers = {}
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.items()]:
        if not isinstance(logger, logging.Logger):  # a placeholder for the parent of other loggers
            continue
        handlers = [describe_handler(logging, h) for h in logger.handlers if type(h) is not logging.NullHandler]
        if None in handlers and (name == "__main__" or name.partition(".")[0] not in sys.modules):
            raise TypeError(f"the logger {name!r} has a handler that cannot be restored")
        settings = {"propagate": logger.propagate, "disabled": logger.disabled, "filters": logger.filters}
        loggers[name] = (logger.level, settings, None if None in handlers else handlers)
    return {"loggers": loggers, "disable": logging.root.manager.disable}


def set_logging_state(logging: Any, state: dict[str, Any]) -> None:
    logging.disable(state["disable"])
    for name, (level, settings, handlers) in state["loggers"].items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        vars(logger).update(settings)
        if handlers is not None:
            kept = [handler for handler in logger.handlers if type(handler) is logging.NullHandler]
            logger.handlers = kept + [create_handler(logging, description) for description in handlers]
