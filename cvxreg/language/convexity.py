"""The check that a custom term is a convex scalar."""

import re
from collections.abc import Callable
from typing import Any

from cvxreg.errors import ModelError
from cvxreg.language.nodes import Node, Pick


def check_convex(result: Any, argument: Any) -> None:
    import cvxpy as cp

    if not isinstance(result, cp.Expression) or result.size != 1:
        raise ModelError("A custom function must return a CVXPY scalar, as in lambda v: cp.sum(cp.abs(v)).")
    if not result.is_convex():
        raise ModelError(f"The custom term {result} is not convex by CVXPY's rules; rewrite it with convex atoms.")
    if any(variable is not argument for variable in result.variables()) or result.parameters():
        raise ModelError("A custom function may use only its argument and constants. Tune it as lam * custom(fn, w).")


def check_where_written(function: Callable[[Any], Any], node: Node) -> None:
    """Try the function before the length of its argument is known.

    A function tied to one length (it holds a matrix, say) fails on others, and the failure states the
    length. One that accepts no length tried here is checked when it meets the data.
    """
    import cvxpy as cp

    if not callable(function):
        raise ModelError(f"custom() takes a function first, as in custom(cp.norm1, w); got {function!r:.60}.")
    lengths = [len(node.keys) if isinstance(node, Pick) and node.keys else 12]
    for length in lengths:
        argument = cp.Variable(length)
        try:
            result = function(argument)
        except Exception as error:
            if len(lengths) == 1:
                lengths += [int(number) for number in re.findall(r"\b[1-9]\d{0,5}\b", str(error))[:4]]
            continue
        check_convex(result, argument)
        return
