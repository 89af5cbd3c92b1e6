"""What the exit code of a process that was ended by a signal, or by Windows, means."""

import signal
from typing import Literal, NamedTuple

Kind = Literal["processor", "library", "memory", "killed", "crash"]


class Death(NamedTuple):
    """How a process died, in words that follow its name, and the kind of reason behind it."""

    words: str
    kind: Kind


# By number, because Windows lacks most of the names and may read a run from a cluster.
_SIGNALS = {
    4: Death("died of an illegal instruction (SIGILL)", "processor"),
    6: Death("aborted (SIGABRT)", "crash"),
    8: Death("died of an arithmetic fault (SIGFPE)", "crash"),
    9: Death("was killed (SIGKILL), by a person or by the system when memory ran out", "killed"),
    11: Death("died of a segmentation fault (SIGSEGV)", "crash"),
}
_OTHERS = {
    126: Death("could not be executed (exit code 126)", "library"),
    127: Death("could not start, because a library or program that it needs is missing (exit code 127)", "library"),
    0xC0000005: Death("died of an access violation (0xC0000005)", "crash"),
    0xC0000017: Death("ran out of the machine's memory (0xC0000017)", "memory"),
    0xC000001D: Death("died of an illegal instruction (0xC000001D)", "processor"),
    0xC000007B: Death("could not start, because a DLL is damaged or for another processor (0xC000007B)", "library"),
    0xC00000FD: Death("died of a stack overflow (0xC00000FD)", "crash"),
    0xC000012D: Death("ran out of the machine's memory (0xC000012D)", "memory"),
    0xC0000135: Death("could not start, because a DLL is missing (0xC0000135)", "library"),
    0xC0000139: Death("could not start, because a DLL has the wrong version (0xC0000139)", "library"),
    0xC0000142: Death("could not start, because a DLL failed to initialize (0xC0000142)", "crash"),
    0xC0000374: Death("died of a corrupted heap (0xC0000374)", "crash"),
    0xC0000409: Death("aborted (0xC0000409)", "crash"),
}


def death_of(code: int | None) -> Death | None:
    """Returns None for an ordinary exit."""
    if code is None:
        return None
    number = -code if code < 0 else code - 128  # a shell that wraps the process adds 128
    status = code & 0xFFFFFFFF  # some programs print Windows' codes with a sign
    if known := _SIGNALS.get(number) or _OTHERS.get(status):
        return known
    if -128 < code < 0:
        name = next((f" ({one.name})" for one in signal.Signals if one == number), "")
        return Death(f"was ended by signal {number}{name}", "crash")
    return Death(f"was ended by Windows (0x{status:X})", "crash") if status >> 28 == 0xC else None
