"""What every pickle and checkpoint of the package has. docs/python.md describes the format."""

from collections.abc import Mapping
from typing import Any

from ._arrays import HOST

VERSION = 1


def check_version(version: object) -> None:
    if version != VERSION:
        raise ValueError(
            f"this was saved in format {version}, but this cubby reads only format {VERSION}"
        )


def state(device: int, **contents: Any) -> dict[str, Any]:
    return {"version": VERSION, "on_cpu": device == HOST, **contents}


def device_for(saved: Mapping[str, Any]) -> str | None:
    """What was on a GPU goes to the current one, or to the CPU if there is none."""
    check_version(saved.get("version"))
    return "cpu" if saved["on_cpu"] else None
