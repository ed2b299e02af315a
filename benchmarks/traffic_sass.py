"""A kernel's machine code for an H100, as Warp compiles it and NVIDIA's disassembler lists it."""

import importlib.metadata
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import warp as wp

from warpenvs.compiler.runtime.device import quiet

_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]{4,}\*/\s+(?P<predicate>@!?U?P\w+ )?\s*(?P<opcode>\w+)(?P<modifiers>\S*)")
_JUMPS = ("BRA", "BRX", "CALL", "RET", "EXIT")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    width: int  # bytes a thread, if it loads or stores
    predicated: bool
    spill: bool  # it saves or restores a register, for want of more
    line: int | None  # of the kernel's source, from 0, if it lies in the loop over envs


@dataclass(frozen=True)
class Listing:
    registers: int
    stack: int  # bytes a thread
    runs: list[list[Instruction]]  # each is entered at its start, and left at its end


def disassemble(module: Any, source: str) -> Listing:
    """`module` is Warp's for the kernel whose body is `source`."""
    wp.set_module_options({"lineinfo": True}, module)
    # Without directives, line numbers are those of the generated file.
    with tempfile.TemporaryDirectory() as folder, quiet(), mock.patch.object(wp.config, "line_directives", False):
        wp.compile_aot_module(module, arch=90, module_dir=folder, use_ptx=False)
        generated = next(Path(folder).glob("*.cu")).read_text().split("\n")
        command = [_nvdisasm(), "--print-line-info-inline", *Path(folder).glob("*.cubin")]
        text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = source.split("\n")
    start = lines.index("EACH_GROUP {")
    shift = generated.index("EACH_GROUP {") + 1 - start
    runs = _runs(text, {line + shift: line for line in range(start, len(lines))})
    return Listing(_attribute(text, "REGCOUNT"), _attribute(text, "MIN_STACK_SIZE"), runs)


def _nvdisasm() -> str:
    return next(str(x.locate()) for x in importlib.metadata.files("nvidia-cuda-nvdisasm") or () if x.stem == "nvdisasm")


def _attribute(text: str, name: str) -> int:
    (value,) = re.findall(rf"EIATTR_{name}\n(?:.+\n)+?.*\.word\s+(0x\w+)", text)
    return int(value, 16)


def _runs(text: str, source_lines: dict[int, int]) -> list[list[Instruction]]:
    """Of the kernel itself. The subroutines that follow it are the slow paths of division and square roots."""
    code = re.split(r"^\$__internal", text.partition(".section\t.text.")[2], maxsplit=1, flags=re.MULTILINE)[0]
    runs: list[list[Instruction]] = [[]]
    line, places = None, []
    for row in code.split("\n"):
        if "//## File" in row:  # a chain of inlined calls, innermost first; it holds until the next chain
            places += [int(number) for number in re.findall(r'\.cu", line (\d+)', row)]
            line = next((source_lines[place] for place in reversed(places) if place in source_lines), None)
        elif row.startswith(".L_x_"):
            runs.append([])
        elif found := _INSTRUCTION.match(row):
            places = []
            width = 16 if ".128" in found["modifiers"] else 8 if ".64" in found["modifiers"] else 4
            runs[-1].append(Instruction(found["opcode"], width, bool(found["predicate"]), "SpillRefill" in row, line))
            if found["opcode"] in _JUMPS:
                runs.append([])
    return [run for run in runs if run]
