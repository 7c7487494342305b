"""Reads the text that llvm-objdump prints."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_LINE = re.compile(r"^\t(\S.*?) *// ([0-9A-F]+):", re.MULTILINE)
_WORD = re.compile(r"((?:[^\s,()\[\]]|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))+)(, | |$)")


class Unknown(Exception):
    """The emulator does not support something. The message names it."""


@dataclass
class Statement:
    """A parsed instruction. Decoders remove the modifiers they handle; any left are unsupported."""

    mnemonic: str
    operands: list[str]
    modifiers: dict[str, str]

    def flag(self, *names: str) -> bool:
        present = [name for name in names if self.modifiers.get(name) == ""]
        for name in present:
            del self.modifiers[name]
        return bool(present)

    def number(self, name: str, default: int = 0) -> int:
        return integer(self.modifiers.pop(name)) if name in self.modifiers else default

    def bits(self, name: str, default: int = 0) -> list[int]:
        """Removes and parses a list such as op_sel:[0,1], padded to four with `default`."""
        if name not in self.modifiers:
            return [default] * 4
        text = self.modifiers.pop(name)
        if not re.fullmatch(r"\[[01](,[01]){0,3}\]", text):
            raise Unknown(f"the modifier {name}:{text}")
        return [*map(int, text[1::2]), default, default, default][:4]

    def exactly(self, count: int) -> list[str]:
        if len(self.operands) != count:
            raise Unknown(f"{self.mnemonic} with {len(self.operands)} operands")
        return self.operands


def integer(text: str) -> int:
    if not re.fullmatch(r"-?(0x[0-9a-f]+|0|[1-9][0-9]*)", text):
        raise Unknown(f"the number {text}")
    return int(text, 0)


def instructions_in(listing: str) -> Iterator[tuple[int, str]]:
    """Yields the address and text of each instruction in the disassembly."""
    return ((int(address, 16), text) for text, address in _LINE.findall(listing))


def parse(text: str) -> Statement:
    mnemonic, _, rest = text.partition(" ")
    words = _WORD.findall(rest)
    if "".join(word + gap for word, gap in words) != rest:
        raise Unknown("this syntax")
    statement = Statement(mnemonic, [], {})
    is_operand = True
    for word, gap in words:
        name, _, value = word.partition(":")
        if is_operand:
            statement.operands.append(word)
        elif name in statement.modifiers or gap == ", ":
            raise Unknown("this syntax")
        else:
            statement.modifiers[name] = value
        is_operand = gap == ", "
    return statement
