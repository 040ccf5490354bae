"""Which of a notebook's names a piece of code reads, and which it sets."""

import ast
import re
from collections.abc import Iterator

from IPython.core.inputtransformer2 import TransformerManager

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
_SCOPES = (*DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def parse(source: str) -> ast.Module:
    """A cell as plain Python. What a timing magic or ``%%capture`` wraps is kept as code."""
    wrappers = r"^%%(?:time|prun|capture)\b.*|^([ \t]*)%time +"
    bare = re.sub(wrappers, r"\1", source, flags=re.MULTILINE)
    return ast.parse(TransformerManager().transform_cell(bare))


def sets(node: ast.AST) -> set[str]:
    return {name for name, is_set in _uses(node) if is_set}


def reads(node: ast.AST) -> set[str]:
    """The names that must exist beforehand."""
    own, needed = set(), set()
    for name, is_set in _uses(node):
        if is_set:
            own.add(name)
        elif name not in own:
            needed.add(name)
    return needed


def _uses(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each global name, and whether it is being set, in the order of execution."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        yield node.id, not isinstance(node.ctx, ast.Load)
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0], True
    elif isinstance(node, _SCOPES):
        inner = [use for child in children for use in _uses(child)]
        local = {name for name, is_set in inner if is_set}
        outer = [*getattr(node, "decorator_list", [])]
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            local |= {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
            outer.append(node.args)  # for the defaults
        yield from (use for child in outer for use in _uses(child))
        yield from ((name, False) for name, _ in inner if name not in local)
        if isinstance(node, DEFINITIONS):
            yield node.name, True
    else:
        if isinstance(node, ast.AugAssign):
            yield from ((name, False) for name, _ in _uses(node.target))
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            children.reverse()
        for child in children:
            yield from _uses(child)
