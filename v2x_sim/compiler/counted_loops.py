"""Compiles `for i in range(stop)` to a plain counter.

numba's own `range` supports any step, and takes over a hundred LLVM instructions for each loop.
"""

from typing import Any

from numba import types
from numba.core import cgutils, ir, ir_utils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model


class _CounterType(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Counter", types.int64)


@register_model(_CounterType)
class _CounterModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = [("next_value", types.CPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, numba_type, members)


@intrinsic  # type: ignore[untyped-decorator]
def _create_counter(_: Any, stop: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        next_value = cgutils.alloca_once_value(builder, args[0].type(0))
        return cgutils.make_anonymous_struct(builder, [next_value, args[0]])

    return (_CounterType()(types.int64), generate_ir) if isinstance(stop, types.Integer) else None


@lower_builtin("iternext", _CounterType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _lower_next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    next_value, stop = cgutils.unpack_tuple(builder, args[0], 2)
    value = builder.load(next_value)
    result.set_valid(builder.icmp_signed("<", value, stop))
    result.yield_(value)
    builder.store(builder.add(value, value.type(1), flags=["nsw"]), next_value)


def replace_ranges(function_ir: Any) -> None:
    """Replace each one-argument `range` that is the iterable of a `for` statement."""

    def get_definition(variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, function_ir, variable)

    for block in function_ir.blocks.values():
        for loop in block.find_exprs("getiter"):
            call = get_definition(loop.value)
            is_call = loop.value.is_temp and isinstance(call, ir.Expr) and call.op == "call"
            if is_call and len(call.args) == 1 and call.vararg is None:
                callee = get_definition(call.func)
                if isinstance(callee, ir.Global) and callee.value is range:
                    callee.name, callee.value = "create_counter", _create_counter
