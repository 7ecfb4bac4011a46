"""What every pickle and checkpoint has. The package's docstring describes the format."""

from collections.abc import Mapping
from typing import Any

from ._arrays import HOST


def check_version(version: object, newest: int = 1) -> None:
    if version not in range(1, newest + 1):
        raise ValueError(
            f"this was saved in format {version}, but this cubby reads none after format {newest}"
        )


def state(device: int, version: int = 1, **contents: Any) -> dict[str, Any]:
    return {"version": version, "on_cpu": device == HOST, **contents}


def device_for(saved: Mapping[str, Any], newest: int = 1) -> str | None:
    """What was on a GPU goes to the current one, or to the CPU if there is none."""
    check_version(saved.get("version"), newest)
    return "cpu" if saved["on_cpu"] else None
