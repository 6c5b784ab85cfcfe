"""The tree behind an expression. Nodes are plain records; `Expression` carries the operators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from cvxreg.language.constants import Labels, Matrix, Numbers, abridged


class Node:
    """A vector or a scalar that is affine in the coefficients."""

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.parts if isinstance(self, Add) else (getattr(self, "of", None),):
            if child is not None:
                yield from child.walk()

    @property
    def tight(self) -> str:
        """The formula, bracketed if an operator applied to it would bind more tightly."""
        return f"({self})" if isinstance(self, Add | Shift | Scale | Product) else str(self)


def _listed(keys: tuple[str | int, ...]) -> str:
    return f"[{abridged([repr(key) for key in keys[:6]], len(keys), repr(keys).encode())}]"


@dataclass(frozen=True)
class Coefficients(Node):
    def __str__(self) -> str:
        return "w"


@dataclass(frozen=True)
class Intercept(Node):
    def __str__(self) -> str:
        return "w.intercept"


@dataclass(frozen=True)
class Pick(Node):
    of: Node
    keys: tuple[str | int, ...]
    scalar: bool = False

    def __str__(self) -> str:
        return f"{self.of.tight}[{repr(self.keys[0]) if self.scalar else _listed(self.keys)}]"


@dataclass(frozen=True)
class Mask(Node):
    of: Node
    keep: Numbers

    def __str__(self) -> str:
        return f"{self.of.tight}[mask {self.keep}]"


@dataclass(frozen=True)
class Slice(Node):
    of: Node
    bounds: tuple[int | None, int | None, int | None]

    def __str__(self) -> str:
        text = ":".join("" if bound is None else str(bound) for bound in self.bounds)
        return f"{self.of.tight}[{text.removesuffix(':')}]"


@dataclass(frozen=True)
class Drop(Node):
    of: Node
    keys: tuple[str | int, ...]

    def __str__(self) -> str:
        return f"{self.of.tight}.drop({_listed(self.keys)})"


@dataclass(frozen=True)
class Standardized(Node):
    of: Node

    def __str__(self) -> str:
        return f"{self.of}.standardized()"


@dataclass(frozen=True)
class Shift(Node):
    of: Node
    by: Numbers
    sign: float = 1.0

    def __str__(self) -> str:
        return f"{self.of} {'+' if self.sign > 0 else '-'} {self.by}"


@dataclass(frozen=True)
class Scale(Node):
    of: Node
    by: Numbers

    def __str__(self) -> str:
        return f"-{self.of.tight}" if str(self.by) == "-1" else f"{self.by} * {self.of.tight}"


@dataclass(frozen=True)
class Add(Node):
    parts: tuple[Node, ...]

    def __str__(self) -> str:
        texts = [str(part) for part in self.parts]
        return texts[0] + "".join(f" - {text[1:]}" if text[0] == "-" else f" + {text}" for text in texts[1:])


@dataclass(frozen=True)
class Product(Node):
    of: Node
    matrix: Matrix

    def __str__(self) -> str:
        return f"{self.matrix} @ {self.of.tight}"


@dataclass(frozen=True)
class Dot(Node):
    of: Node
    by: Numbers

    def __str__(self) -> str:
        return f"{self.of.tight}.dot({self.by})"


@dataclass(frozen=True)
class Total(Node):
    of: Node
    by: Labels | None = None

    def __str__(self) -> str:
        return f"{self.of.tight}.sum({'' if self.by is None else f'by={self.by}'})"


@dataclass(frozen=True)
class Diff(Node):
    of: Node
    order: int

    def __str__(self) -> str:
        return f"{self.of.tight}.diff({'' if self.order == 1 else self.order})"


SELECTIONS = (Coefficients, Pick, Mask, Slice, Drop)
