"""Numba's compiler, less the work that kernels do not need. That is a fifth of the wait for a first fit."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    """Leaves unoptimised the wrapper that unpacks Python's arguments, which can be longer than its kernel."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _HelperLibrary(JITCodeLibrary):
    """A helper runs only where it was inlined, so it is optimised there, and gets no machine code here."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps the copy that kernels inline
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


class Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()
