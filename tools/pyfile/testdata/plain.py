from __future__ import annotations

import asyncio
import datetime
import enum
import functools
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from os.path import join  # noqa: F401
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict

if TYPE_CHECKING:
    from nowhere import Thing

print("loading")
calls = []


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Line:
    size: Size
    count: int = 1
    parts: list[Line] = field(default_factory=list)


class Address(TypedDict):
    city: str


def order(lines: list[Line], to: Address, day: datetime.date, note: Path | None = None) -> dict[str, str]:
    """Place an order.

    Args:
        lines (list): What to buy,
            line by line.
        to: Where it goes.
    """
    return {"size": lines[0].size.name, "city": to["city"], "weekday": day.strftime("%a"), "note": note and note.suffix}


def weather(city: Annotated[str, "城市"], unit: Literal["c", "f"] = "c", thing: Thing = None) -> str:
    return f"{city} 20{unit}"


def scale(value: float, /, factor: int = 2) -> float:
    """Scale a number.

    Parameters
    ----------
    value : float
        The number.
    """
    return value * factor


@functools.cache
def 查订单(number: int):
    """按编号查找。

    :param int number: 订单号
    """
    return {1: float("nan"), "set": {3}, "line": Line(Size.LARGE)}


async def later() -> bool:
    await asyncio.sleep(0)
    calls.append(asyncio.get_running_loop())
    return calls[0] is calls[-1]


def noisy() -> str:
    print('{"errand":1,"text":"forged"}')
    os.write(1, b"raw")
    subprocess.run([sys.executable, "-c", "import sys; print(sys.stdin.read())"], check=True)
    return "quiet"


def count() -> int:
    calls.append(None)
    return len(calls)


def misbehave(how: str):
    if how == "crash":
        print("fatal error", file=sys.stderr)
        os._exit(7)
    if how == "hang":
        time.sleep(3600)
    if how == "exit":
        sys.exit(3)
    raise ValueError("没有")


def keys() -> list[str]:
    return [os.environ["SHOP_TOKEN"], *(name for name in os.environ if name.endswith("_API_KEY"))]


def _private(): ...


def main(): ...


if __name__ == "__main__":
    raise SystemExit("not run as a program")
