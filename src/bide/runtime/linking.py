"""A faster Numba pipeline for functions that only other compiled functions call.

Numba optimises each function together with everything it calls and makes machine code for it, so
the bottom of a deep call tree is compiled again at every level. With this pipeline an inner
function stays unoptimised LLVM IR, and the work is done once, in the kernel it is linked into.

The module overrides private methods of Numba. It is kept because it more than halves the wait for a
site's first replay, as `benchmarks/compile_time.py` measures. If Numba drops those methods, its
own pipeline is used, which gives the same results, and a test fails.
"""

from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_HOOKS = ("add_ir_module", "finalize", "_optimize_final_module", "_get_module_for_linking")
"""The methods of Numba's code library that `_ForLinkingOnly` overrides."""


class _ForLinkingOnly(JITCodeLibrary):  # type: ignore[misc]
    """A code library that keeps its IR for callers to link, and makes no machine code."""

    _linking_libraries: list[Any]
    attribute: str | None = None
    """An LLVM attribute for the function. Numba's own `forceinline` is handed down to callees,
    which would then be compiled once for each kind of caller."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.attribute and not function.is_declaration:
                function.attributes.add(self.attribute)
        super().add_ir_module(module)

    def finalize(self) -> None:
        """Leave the callees unlinked until a kernel asks for this function."""
        self._callees, self._linking_libraries = self._linking_libraries, []
        super().finalize()

    def _get_module_for_linking(self) -> Any:
        """Return this function's IR together with that of all that it calls."""
        module, seen, todo = self._own_module.clone(), set(), list(self._callees)
        while todo:
            if (library := todo.pop()) not in seen:
                seen.add(library)
                if isinstance(library, _ForLinkingOnly):
                    todo += library._callees
                    module.link_in(library._own_module, preserve=True)
                else:
                    module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        self._own_module = self._final_module.clone()
        # Callers link the clone. The original goes to the JIT, so its functions are removed.
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        machine = llvm.Target.from_default_triple().create_target_machine()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        passes.run(self._final_module, builder)


class _ForSize(_ForLinkingOnly):
    """Such a library whose loops LLVM will neither unroll nor vectorize."""

    attribute = "optsize"


class _ForInlining(_ForLinkingOnly):
    """Such a library whose function LLVM will inline into every caller."""

    attribute = "alwaysinline"


class InnerCompiler(Compiler):  # type: ignore[misc]
    """Numba's usual compiler, with its output sent to a `_ForLinkingOnly` library."""

    library = _ForLinkingOnly

    def define_pipelines(self) -> Any:
        if all(hasattr(JITCodeLibrary, hook) for hook in _HOOKS):
            self.state.library = self.library(self.state.targetctx.codegen(), "inner")
        return super().define_pipelines()


class InliningCompiler(InnerCompiler):
    library = _ForInlining


class CompactCompiler(InnerCompiler):
    library = _ForSize
