"""Taking times, and printing rows."""
import statistics
import subprocess
import time
from collections.abc import Callable

ROUNDS = 9


def seconds(command: list[str], given: bytes = b"") -> float:
    began = time.perf_counter()
    subprocess.run(command, input=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                   check=True)
    return time.perf_counter() - began


def medians(*rivals: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """They take turns, so that a slow moment falls on all alike. The first round is a warm-up."""
    results = [[rival() for rival in rivals] for _ in range(rounds + 1)]
    return [statistics.median(times) for times in zip(*results[1:])]


def row(text: str, within: bool) -> bool:
    print(text + ("" if within else "  <- over the bound"), flush=True)
    return within


def trues(skerry: str, count: int, *options: str) -> list[str]:
    return [skerry, "run", "-q", "-j", "2", "-n", str(count), *options, "/bin/true"]
