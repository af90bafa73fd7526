"""Prints every message in the source, so that they can all be read in one sitting.

    python ci/messages.py | less

A message is any string of three or more words that is not a docstring. `{}` stands for a value that is filled in.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
THREE_WORDS = re.compile(r"[A-Za-z]+,? [a-z']+,? [A-Za-z]+")


def strings_in(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Yields the line number and the text of each string under a node."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.JoinedStr):
        yield node.lineno, "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from strings_in(child)


def main() -> None:
    for path in sorted((ROOT / "flavorman").rglob("*.py")):
        for line, text in sorted(strings_in(ast.parse(path.read_bytes()))):
            if THREE_WORDS.search(text) and "\n" not in text.strip():
                print(f"{path.relative_to(ROOT)}:{line}: {text.strip()}")


if __name__ == "__main__":
    main()
