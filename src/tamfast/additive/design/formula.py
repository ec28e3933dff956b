"""Formulas to effects. A formula is parsed and never evaluated."""

import ast
import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from ...data.frames import suggest
from ...effects import TERMS, Effect, Offset

LONGEST_FORMULA = 100_000
_QUOTING = "quote a column whose name is not a Python identifier, as in s('air temp')"


def parse_formula(formula: str) -> tuple[str, list[Effect | Offset]]:
    """The target's name and the terms of ``"y ~ s(x) + c(g)"``."""
    if len(formula) > LONGEST_FORMULA:
        raise ValueError(f"a formula may have {LONGEST_FORMULA:,} characters, not {len(formula):,}")
    return _Parser(formula).parse()


@functools.cache
def argument_names(build: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(build).parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if any(p.name == "common" for p in parameters):
        names += argument_names(Effect)[1:]
    return names


class _Parser:
    def __init__(self, formula: str) -> None:
        # One line of the same length, so that a position in it is a position in the formula.
        self.line = "".join(" " if c.isspace() else c for c in formula)
        self.start = 0

    def fail(self, message: str, position: int) -> NoReturn:
        first = max(position - 50, 0)
        excerpt = self.line[first : position + 30]
        raise ValueError(f"{message}\n    {excerpt}\n    {' ' * (position - first)}^") from None

    def text(self, first_byte: int, last_byte: int | None) -> str:
        return self.line[self.start :].encode()[first_byte:last_byte].decode()

    def fail_at(self, node: ast.expr | ast.keyword, message: str) -> NoReturn:
        self.fail(message, self.start + len(self.text(0, node.col_offset)))

    def parse(self) -> tuple[str, list[Effect | Offset]]:
        left = self.line.lstrip()
        closing = (
            self.line.find(left[0], len(self.line) - len(left) + 1) if left[:1] in ("'", '"') else 0
        )
        tilde = self.line.find("~", max(closing, 0))
        target = self.line[: max(tilde, 0)].strip()
        if not target:
            self.fail("a formula is 'target ~ term + term + ...'", 0)
        if closing > 0:
            target = target[1:-1]
        self.start = len(self.line) - len(self.line[tilde + 1 :].lstrip())
        node, nodes = self.expression(), []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            nodes.append(node.right)
            node = node.left
        nodes.append(node)
        # Every model has an intercept, so a 1 adds nothing.
        terms = [n for n in nodes[::-1] if not (isinstance(n, ast.Constant) and n.value == 1)]
        return target, [self.term(node) for node in terms]

    def expression(self) -> ast.expr:
        source = self.line[self.start :]
        try:
            body = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            position = self.start + ((error.offset or len(source) + 1) - 1)
            self.fail(f"the formula does not parse: {error.msg}; {_QUOTING}", position)
        except (RecursionError, MemoryError, ValueError):
            self.fail(
                "the formula is too deep or too odd to parse; pass a list of effects", self.start
            )
        if "#" in self.text(body.end_col_offset or 0, None):
            self.fail("a formula cannot hold a comment", self.line.rindex("#"))
        return body

    def term(self, node: ast.expr) -> Effect | Offset:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            self.fail_at(node, "expected terms such as l(x), s(x) or c(x), joined by +")
        symbol = node.func.id
        if symbol not in TERMS:
            self.fail_at(node, f"unknown term {symbol}(); {suggest(symbol, TERMS)}")
        build, options = TERMS[symbol], {}
        known = argument_names(build)
        for keyword in node.keywords:
            takes_any = keyword.arg and getattr(build, "takes_any_argument", False)
            if keyword.arg not in known and not takes_any:
                hint = suggest(keyword.arg, known)
                self.fail_at(keyword, f"{symbol}() has no argument {keyword.arg!r}; {hint}")
            if keyword.arg in options:
                self.fail_at(keyword, f"{symbol}() has the argument {keyword.arg!r} twice")
            options[str(keyword.arg)] = self.value(keyword.value)
        arguments = [self.value(argument) for argument in node.args]
        try:
            return build(*arguments, **options)
        except (TypeError, ValueError, OverflowError) as error:
            self.fail_at(node, f"{symbol}(): {error}")

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Call):
            return self.term(node)
        if isinstance(node, ast.List | ast.Tuple):
            return [self.value(element) for element in node.elts]
        if isinstance(node, ast.Name | ast.Attribute):
            # The source, since Python normalises identifiers and a column's name must stay exact.
            return self.text(node.col_offset, node.end_col_offset)
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError, RecursionError):
            self.fail_at(
                node, f"expected a column, a number or text, not an expression; {_QUOTING}"
            )
