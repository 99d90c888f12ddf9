"""Counts kernels and the bytes that they move, in the text of an optimised HLO module.

A kernel moves its operands and its results. Of an operand that it only slices or gathers from, it
moves what it takes. A library's workspace, and what a TPU holds on the chip, are left out.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_HEADER = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*?)\)(, .*)?$")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\](\{[^}]*\})?")
_BRANCHES = re.compile(r"(?:true|false)_computation=(%[^\s,]+)|branch_computations=\{(.*?)\}")
_NAME = re.compile(r"%([^\s,}]+)")
_NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_NO_CALL = ("ConcatBitcast", "AllocateBuffer", "AssumeGatherIndicesInBound")
_TAKES = {"gather", "dynamic-slice", "slice"}


class Kernel(NamedTuple):
    """One kernel of a program.

    Attributes:
        name: Its instruction's name in the module.
        call: The library function that it is, such as `__cudnn$convForward`, or else its opcode.
        bytes: What it moves in one run.
        runs: How often one call of the program runs it.
    """

    name: str
    call: str
    bytes: int
    runs: int


@dataclasses.dataclass(frozen=True)
class _Instruction:
    name: str
    shape: str
    opcode: str
    arguments: str
    attributes: str
    root: bool

    @functools.cached_property
    def operands(self) -> list[str]:
        return _NAME.findall(self.arguments)

    @functools.cached_property
    def sizes(self) -> list[int]:
        """The bytes in main memory of each array of the result."""
        return [0 if "S(" in array[3] else _bytes(array) for array in self._arrays]

    @property
    def elements(self) -> int:
        return sum(_elements(array) for array in self._arrays)

    @property
    def whole(self) -> int:
        return sum(map(_bytes, self._arrays))

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name}=[%"]?([^\s,"]+)', self.attributes)
        return found[1] if found else ""

    @property
    def _arrays(self) -> list[tuple[str, ...]]:
        return [(it[0], *it.groups("")) for it in _ARRAY.finditer(self.shape)]


_Computation = dict[str, _Instruction]


class Module:
    """An optimised HLO module, as `Compiled.as_text()` prints it."""

    def __init__(self, text: str) -> None:
        self._computations: dict[str, _Computation] = {}
        self._entry, current = "", {}
        for line in text.splitlines():
            if header := _HEADER.match(line):
                current = self._computations[header[2]] = {}
                self._entry = header[2] if header[1] else self._entry
            elif found := _INSTRUCTION.match(line):
                root, name, *parts = found.groups("")
                current[name] = _Instruction(name, *parts, root=bool(root))

    def kernels(self, taken: Collection[str] = ()) -> list[Kernel]:
        """The kernels that one call runs.

        A branch counts with its cheapest arm, as a reset that is seldom due should. One whose
        `jax.named_scope` is among `taken` counts with its costliest arm.
        """
        return [kernel for kernel in self._kernels(self._entry, 1, taken) if kernel.runs]

    def single_lookups(self) -> int:
        """The most elements that one gather fetches one by one, which is slow on a TPU."""
        return max(
            (
                it.elements
                for computation in self._computations.values()
                for it in computation.values()
                if it.opcode == "gather" and re.search(r"slice_sizes=\{1(,1)*\}", it.attributes)
            ),
            default=0,
        )

    def _kernels(self, name: str, runs: int, taken: Collection[str]) -> Iterator[Kernel]:
        computation = self._computations[name]
        for it in computation.values():
            target = it.attribute("custom_call_target")
            if it.opcode == "while":
                yield from self._kernels(it.attribute("body"), runs * self._trips(it), taken)
            elif it.opcode == "call":
                yield from self._kernels(it.attribute("to_apply"), runs, taken)
            elif it.opcode == "conditional":
                arms = _NAME.findall(" ".join(map("".join, _BRANCHES.findall(it.attributes))))
                choose = max if any(f"{scope}/" in it.attributes for scope in taken) else min
                yield from choose(
                    (list(self._kernels(arm, runs, taken)) for arm in arms), key=moved
                )
            elif not (
                it.opcode in _NO_KERNEL or target in _NO_CALL or it.opcode.endswith("-start")
            ):
                yield Kernel(it.name, target or it.opcode, self._moved(it, computation), runs)

    def _trips(self, loop: _Instruction) -> int:
        """A loop's length. `core.when` counts as not due, any other open-ended loop once."""
        if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', loop.attributes):
            return int(known[1])
        if re.search(r"\bwhen\)*/while$", loop.attribute("op_name")):
            return 0
        # A TPU module does not state it, but a scan's condition is `counter < constant`.
        condition = self._computations[loop.attribute("condition")]
        test = next(it for it in condition.values() if it.root)
        limit = condition[test.operands[-1]] if test.opcode == "compare" else test
        return int(limit.arguments) if limit.opcode == "constant" else 1

    def _moved(self, kernel: _Instruction, computation: _Computation) -> int:
        if kernel.opcode.endswith("-done"):  # A transfer between main memory and the chip.
            return kernel.whole
        reads = [sum(computation[name].sizes) for name in kernel.operands]
        writes = kernel.sizes
        if kernel.opcode == "custom-call" and kernel.attribute("custom_call_target")[:4] == "__cu":
            writes = writes[:-1] or writes  # The last of several results is the workspace.
        elif kernel.opcode in _TAKES:
            reads[0] = min(reads[0], kernel.whole)
        elif kernel.opcode == "dynamic-update-slice":
            return 2 * computation[kernel.operands[1]].whole
        elif kernel.opcode == "fusion":
            return self._moved_by_fusion(
                self._computations[kernel.attribute("calls")], reads, writes
            )
        return sum(reads) + sum(writes)

    def _moved_by_fusion(self, inner: _Computation, reads: list[int], writes: list[int]) -> int:
        total = sum(writes)
        for it in inner.values():
            if it.opcode == "parameter":
                total += min(reads[int(it.arguments)], self._read(it, inner))
            elif it.opcode == "dynamic-update-slice" and sum(it.sizes) in writes:
                total -= sum(it.sizes) - inner[it.operands[1]].whole  # It writes in place.
        return total

    def _read(self, array: _Instruction, inner: _Computation) -> int:
        """How much of an array the instructions of a fusion read."""

        def read_by(user: _Instruction) -> int:
            if user.opcode in ("bitcast", "reshape") and not user.root:
                return self._read(user, inner)
            if user.opcode == "fusion":
                nested = self._computations[user.attribute("calls")]
                number = str(user.operands.index(array.name))
                given = (it for it in nested.values() if it.opcode == "parameter")
                return self._read(next(it for it in given if it.arguments == number), nested)
            if user.operands[0] == array.name and user.opcode == "dynamic-update-slice":
                return 0
            takes = user.operands[0] == array.name and user.opcode in _TAKES
            return user.whole if takes else array.whole

        return sum(read_by(it) for it in inner.values() if array.name in it.operands)


def moved(kernels: Collection[Kernel]) -> int:
    """The bytes that these kernels move, over all their runs."""
    return sum(kernel.bytes * kernel.runs for kernel in kernels)


def _elements(array: tuple[str, ...]) -> int:
    return math.prod(int(size) for size in array[2].split(",") if size)


def _bytes(array: tuple[str, ...]) -> int:
    return _elements(array) * int(array[1] or 8) // 8
