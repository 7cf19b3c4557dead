"""A numba pipeline for functions that exist only to be inlined.

numba optimises each function alone, and again inside each caller. That takes time, and a loop
that was unrolled or vectorised before its caller was known stays that way. Here a callee is only
translated to LLVM IR, and the entry point is linked and optimised once, whole.
"""

import operator
from collections.abc import Collection
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import errors, ir, ir_utils, rewrites, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.registry import CPUDispatcher

from v2x_sim.compiler.array_passes import NumpyCallPass, OverlapPass
from v2x_sim.compiler.counted_loops import replace_ranges
from v2x_sim.compiler.numba_types import StructArrayType, StructType

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class InlineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Holds a function's LLVM IR for its callers. No machine code is generated for it.

    Attributes:
        modules: The function's own IR, without its callees.
    """

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.modules: list[Any] = []

    def add_ir_module(self, ir_module: Any) -> None:
        """Parse `ir_module`, run the per-function passes, and append it to `modules`."""
        module = llvm.parse_assembly(str(ir_module))
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                if function.linkage.name == "external":
                    function.linkage = "linkonce_odr"
                # Without these passes, `beam-tracker` runs about 1.4× slower.
                pass_manager, pass_builder = self._codegen._function_pass_manager()
                pass_manager.run(function, pass_builder)
        self.modules.append(module)

    def finalize(self) -> None:
        """Mark the library as finalised, without linking it or generating machine code."""
        self._finalized = True

    def list_libraries(self, excluded: Collection[Any] = ()) -> list[Any]:
        """Return this library and those that it reaches, callers first, stopping at `excluded`."""
        libraries = dict.fromkeys(excluded)
        _add_in_post_order(self, libraries)
        return [library for library in reversed(libraries) if library not in excluded]

    def _get_module_for_linking(self) -> Any:
        return link_libraries(self.list_libraries())


class EnvironmentLibrary(InlineLibrary):
    """Also defines the global in which numba stores a function's environment, as `print` needs."""

    def add_ir_module(self, ir_module: Any) -> None:
        """Also link the environment globals of `ir_module` into the final module."""
        super().add_ir_module(ir_module)
        for name, value in ir_module.globals.items():
            if name.startswith(_ENVIRONMENT_PREFIX):
                self._final_module.link_in(llvm.parse_assembly(str(value)))

    def finalize(self) -> None:
        """Finalise the module that holds the environment globals."""
        self._finalize_final_module()


def link_libraries(libraries: list[Any]) -> Any:
    """Return one LLVM module with the functions of all `libraries`.

    Callers must come first: the linker drops a `linkonce_odr` function that nothing calls yet.
    """
    modules: list[Any] = []
    for library in libraries:
        is_inline = isinstance(library, InlineLibrary)
        modules += library.modules if is_inline else [library._get_module_for_linking()]
    linked = modules[0].clone()
    for module in modules[1:]:
        linked.link_in(module, preserve=True)
    return linked


def create_placeholder_entry_point() -> Any:
    """Return a unique built-in method. numba identifies a callee by one, and never calls it."""
    return object().__sizeof__


def _add_in_post_order(library: Any, visited: dict[Any, None]) -> None:
    if library not in visited:
        for callee in library._linking_libraries if isinstance(library, InlineLibrary) else ():
            _add_in_post_order(callee, visited)
        visited[library] = None


@register_pass(mutates_CFG=False, analysis_only=False)
class _FoldConstantFieldsPass(FunctionPass):  # type: ignore[misc]
    """Replaces reads of constant fields by their values, so that dead branches are not compiled."""

    _name = "fold_constant_fields"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        for block in function.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                read = assignment.value
                if isinstance(read, ir.Expr) and read.op == "getattr":
                    owner = self._infer_type(state, read.value)
                    field = owner.fields.get(read.attr) if isinstance(owner, StructType) else None
                    if field and type(field.constant) in (bool, int):
                        assignment.value = ir.Const(field.constant, read.loc)
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True

    def _infer_type(self, state: Any, variable: Any) -> Any:
        """Return the type of a chain of field reads and indexing from an argument, or None."""
        definition = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
        if isinstance(definition, ir.Arg):
            return state.args[definition.index]
        if not isinstance(definition, ir.Expr) or definition.op not in ("getattr", "getitem"):
            return None
        owner = self._infer_type(state, definition.value)
        if definition.op == "getitem":
            return owner.item_type if isinstance(owner, StructArrayType) else None
        if isinstance(owner, types.BaseNamedTuple) and definition.attr in owner.fields:
            return owner[owner.fields.index(definition.attr)]
        if isinstance(owner, StructType) and definition.attr in owner.fields:
            return owner.fields[definition.attr].numba_type
        return None


@register_pass(mutates_CFG=False, analysis_only=True)
class _AssignmentCheckPass(FunctionPass):  # type: ignore[misc]
    """Rejects the assignments to a struct's fields that would behave differently from Python."""

    _name = "check_field_assignments"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.SetAttr):
                struct = state.typemap[assignment.target.name]
                if isinstance(struct, StructType):
                    value_type = state.typemap[assignment.value.name]
                    struct.validate_assignment(assignment.attr, value_type, assignment.loc)
                    if isinstance(value_type, types.Array):  # numba cannot cast between layouts
                        del state.calltypes[assignment]
                        state.calltypes[assignment] = types.none(struct, value_type)
        return False


@register_pass(mutates_CFG=False, analysis_only=False)
class _CountedLoopPass(FunctionPass):  # type: ignore[misc]
    _name = "replace_ranges"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        replace_ranges(state.func_ir)
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _DisableLivenessPass(FunctionPass):  # type: ignore[misc]
    """See `numba_patches`. Only `del` statements, generators and object mode need liveness."""

    _name = "disable_liveness"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        state.func_ir.needs_liveness = state.func_ir.is_generator
        return False


class _FullPipeline(Compiler):  # type: ignore[misc]
    """All of numba's passes, for code that allocates arrays."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_FoldConstantFieldsPass, untyped_passes.InlineClosureLikes)
        pipeline.add_pass_after(_AssignmentCheckPass, typed_passes.NopythonTypeInference)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = EnvironmentLibrary(codegen, function.__qualname__)
        return super().compile_extra(function)


class _UserPipeline(_FullPipeline):
    """For users' code, whose array operations must give the same results as when interpreted."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(NumpyCallPass, _FoldConstantFieldsPass)
        pipeline.add_pass_after(OverlapPass, _AssignmentCheckPass)
        pipeline.finalize()
        return [pipeline]


class _UncheckedPassManager(PassManager):  # type: ignore[misc]
    """Omits the events, timers and IR consistency checks that numba adds around each pass."""

    def _runPass(self, _: int, compiler_pass: Any, state: Any) -> None:
        compiler_pass.run_pass(state)


class _MinimalPipeline(Compiler):  # type: ignore[misc]
    """For this package's non-allocating code, which has no closures and no array expressions.

    It counts no references, so it also needs no `del` statements, which are much of numba's IR.
    """

    _PASSES = (
        untyped_passes.TranslateByteCode,
        untyped_passes.FixupArgs,
        _DisableLivenessPass,
        untyped_passes.IRProcessing,
        _FoldConstantFieldsPass,
        _CountedLoopPass,
        untyped_passes.DeadBranchPrune,
        untyped_passes.GenericRewrites,
        untyped_passes.ReconstructSSA,
        untyped_passes.DeadBranchPrune,
        typed_passes.NopythonTypeInference,
        _AssignmentCheckPass,
        typed_passes.PreLowerStripPhis,
        typed_passes.InlineOverloads,
        typed_passes.NativeLowering,
        typed_passes.NoPythonBackend,
    )

    def define_pipelines(self) -> list[Any]:
        pipeline = _UncheckedPassManager("nopython")
        for compiler_pass in self._PASSES:
            pipeline.add_pass(compiler_pass)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = InlineLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = (
            super().compile_extra(function)._replace(entry_point=create_placeholder_entry_point())
        )
        context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


class _NonLiteralDispatcher(CPUDispatcher):  # type: ignore[misc]
    """Compiles one version for all integer arguments, where numba compiles one for each literal."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)


def create_inline_dispatcher(function: Any, is_user_code: bool, allocates: bool) -> Any:
    """Wrap `function` so that compiled code can call it.

    Args:
        function: A plain Python function.
        is_user_code: If so, array indices are checked, and arrays may be allocated.
        allocates: Whether it may allocate arrays, which requires reference counting.
    """
    options = {
        "nopython": True,
        "error_model": "numpy",
        "forceinline": True,
        "boundscheck": is_user_code,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": is_user_code or allocates,
    }
    dispatcher_class = CPUDispatcher if is_user_code else _NonLiteralDispatcher
    builtin_pipeline_class = _FullPipeline if allocates else _MinimalPipeline
    pipeline_class = _UserPipeline if is_user_code else builtin_pipeline_class
    return dispatcher_class(function, targetoptions=options, pipeline_class=pipeline_class)


def is_user_dispatcher(dispatcher: Any) -> bool:
    """Whether `create_inline_dispatcher` created `dispatcher` for user code."""
    return not isinstance(dispatcher, _NonLiteralDispatcher)


@rewrites.register_rewrite("after-inference")
class _IntegerPowerCheckPass(rewrites.Rewrite):  # type: ignore[misc]
    """In Python 2 ** -1 is 0.5, but numba makes it 0. This rejects it, and rewrites nothing."""

    def __init__(self, state: Any) -> None:
        is_user_code = not state.func_id.modname.startswith("v2x_sim.")
        self.is_enabled = is_user_code and isinstance(state.library, InlineLibrary)

    def match(self, _: Any, block: Any, typemap: Any, __: Any) -> bool:
        for power in block.find_exprs() if self.is_enabled else ():
            if power.op in ("binop", "inplace_binop") and power.fn in (operator.pow, operator.ipow):
                operand_types = typemap[power.lhs.name], typemap[power.rhs.name]
                is_safe = isinstance(power.static_rhs, int) and power.static_rhs >= 0
                are_integers = all(isinstance(operand, types.Integer) for operand in operand_types)
                if are_integers and not is_safe:
                    message = "a power of integers is truncated; write the base as 2.0, not 2"
                    raise errors.TypingError(message, loc=power.loc)
        return False
