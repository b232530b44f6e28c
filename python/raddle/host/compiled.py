"""rd.compile, and the code that it gives."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from raddle import _core
from raddle.host.backends import DEFAULT_TARGET, Target, mode
from raddle.host.cache import write_file
from raddle.host.callables import Kernel, Launchable
from raddle.host.compiling import decode_classes, fetch_or_compile
from raddle.host.linking import link
from raddle.host.loading import Loaded
from raddle.host.mapping import Mapping
from raddle.host.toolchain import check_target
from raddle.host.tracing import Launch, Trace, as_distinct
from raddle.model.chips import find_chip
from raddle.translator.printing import quoted
from raddle.translator.source import captured_sources

if TYPE_CHECKING:
    from raddle.advice import Advice

_LEVELS = ("tile", "aref", "llvm", "ptx", "amdgcn")


class _Shippable:
    """A bundle holds code for the example's array classes, and code for any arrays."""

    def _make_bundle(self) -> bytes:
        raise NotImplementedError

    @functools.cached_property
    def bundle(self) -> bytes:
        """The contents of a .rdl file."""
        return self._make_bundle()

    @functools.cached_property
    def _loaded(self) -> Loaded:
        return Loaded(self.bundle)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the bundle, as what `rd.load` gives would."""
        return self._loaded(*args, **kwargs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a bundle for `rd.load`, raddle-run and libraddle-rt."""
        write_file(path, self.bundle)

    def export_c(self, folder: str | os.PathLike[str], name: str | None = None) -> tuple[str, str]:
        """Writes NAME.h and NAME.o, which links with libraddle-rt alone, and gives their paths."""
        options = json.dumps({} if name is None else {"name": name})
        error, artifacts, _ = _core.export_c(self.bundle, options)
        if error is not None:
            raise ValueError(error)
        os.makedirs(folder, exist_ok=True)
        stem = os.path.join(folder, artifacts["name"].decode())
        write_file(f"{stem}.o", artifacts["object"])
        write_file(f"{stem}.h", artifacts["header"])
        return f"{stem}.h", f"{stem}.o"


class _Text(str):
    """Shows as it is at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class CompiledKernel(_Shippable):
    """One kernel's code for one target. All but the bundle describes the example's variant."""

    def __init__(self, launch: Launch, target: str) -> None:
        self._launch = launch
        # That of a call of this kernel alone, if its bundle must keep the conditions.
        self._trace: Trace | None = None
        self.name = launch.translation.name
        self.target = target
        self._artifacts = artifacts = launch.get_code(launch.example_classes(), [target]).artifacts
        self.asm = {
            key: artifacts[key].decode(errors="replace") for key in _LEVELS if key in artifacts
        }
        self.binary = artifacts["binary"]
        self.mapping = Mapping.from_dict(json.loads(artifacts["mapping"]))

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """The compiler's report, with the advice for the example's shapes."""
        advice = self.advise().to_dict()
        findings = advice.pop("findings")
        return {**json.loads(self._artifacts["report"]), "findings": findings, "advice": advice}

    def advise(self, *, counters: bool = False) -> Advice:
        """Why it is slow at the example's shapes, if it is.

        With `counters` it runs on the emulator, and under Nsight Compute where that is installed.
        """
        from raddle.advice import advise

        bundle = self._artifacts["bundle"] if counters else None
        return advise(self._launch, json.loads(self._artifacts["report"]), bundle)

    def explain(self, html: str | os.PathLike[str] | None = None, *, counters: bool = False) -> str:
        """The schedule, the fallbacks and the advice. `html` names a page to write as well."""
        if html is not None:
            write_file(html, self._make_page())
        schedule = self._artifacts["explanation"].decode(errors="replace")
        return _Text(f"{schedule}\n{self.advise(counters=counters)}")

    def optima(self, limit: int = 8) -> list[Mapping]:
        """Whole mappings whose schedules the model finds as good as this one, which comes first.

        The solver lists up to `limit` schedules of each loop, and those that give the same code are
        one. Only a GPU can tell which is fastest.
        """
        asked = self._launch.mapping
        # The other choices are made, so that only the loops are solved again.
        mapping = self.mapping.replace(
            loops=asked.loops, work=asked.work, seed=asked.seed, optima=limit
        )
        loops = json.loads(self._compile(mapping)["report"])["loops"]
        by_code = {self.binary: self.mapping}
        for loop, own in zip(loops, self.report["loops"], strict=True):
            # To avoid a spill, the compiler may have gone on to a longer period this time.
            listed = loop["optima"] if loop["ii"] <= own["ii"] else ()
            for each in map(Mapping.from_dict, listed):
                if each != self.mapping:
                    by_code.setdefault(self._compile(each)["binary"], each)
        return list(by_code.values())

    def _compile(self, mapping: Mapping, **more: Any) -> dict[str, bytes]:
        """Compiles the example's variant again, without repeating its warnings."""
        options = {"targets": [self.target], "mapping": mapping.to_dict(), "general": False}
        return fetch_or_compile(self._launch.translation, self._text(), options | more)

    def _text(self) -> str:
        return self._launch.translation.text(decode_classes(self._launch.example_classes()))

    def _make_page(self) -> bytes:
        text = self._text()
        sources = {
            file: "".join(lines)
            for file, lines in captured_sources().items()
            if f"{quoted(file)}:" in text
        }
        return self._compile(self._launch.mapping, html=True, sources=sources)["html"]

    def _make_bundle(self) -> bytes:
        return link([self._trace]) if self._trace else _kernel_bundle(self._launch, [self.target])

    def __repr__(self) -> str:
        return f"<compiled {self.name} for {self.target}>"


def _kernel_bundle(launch: Launch, targets: Sequence[str]) -> bytes:
    return launch.get_code(launch.example_classes(), targets, general=True).artifacts["bundle"]


class CompiledFunction(_Shippable, list[CompiledKernel]):
    """The kernels in launch order, target after target. It is saved with one entry point."""

    def __init__(self, callee: Launchable, traces: Sequence[Trace]) -> None:
        list.__init__(
            self, (CompiledKernel(each, t.target.name) for t in traces for each in t.launches)
        )
        self._is_kernel = isinstance(callee, Kernel)
        self._traces = traces
        for kernel, trace in zip(self, traces, strict=False) if self._is_kernel else ():
            kernel._trace = trace if trace.has_tuned_constants else None

    def advise(self, *, counters: bool = False) -> list[Advice]:
        return [kernel.advise(counters=counters) for kernel in self]

    def explain(self, *, counters: bool = False) -> str:
        return _Text("\n".join(kernel.explain(counters=counters) for kernel in self))

    def _make_bundle(self) -> bytes:
        if self._is_kernel and len(self._traces) == 1:
            return self[0].bundle
        return link(self._traces)


def compile(
    callee: Launchable, /, *args: Any, target: str | Sequence[str] | None = None, **kwargs: Any
) -> CompiledFunction:
    """Compiles a kernel or an rd.function for example arguments, and runs nothing.

    An array is an `rd.Spec` or a real one. `target` is one name or several; by default that of the
    enclosing `rd.emulate`, else "sm_90a".
    """
    if not isinstance(callee, Launchable):
        raise TypeError(f"rd.compile takes an rd.kernel or an rd.function, not {callee!r}")
    chosen = mode.get()
    if target is None:
        target = chosen.target.name if chosen else DEFAULT_TARGET
    names = list(dict.fromkeys(target.split(",") if isinstance(target, str) else target))
    if not names:
        raise ValueError("rd.compile: 'target' names no target")
    if "sm_80" in names and "sm_86" in names:
        raise ValueError(
            "rd.compile: a bundle holds sm_80 or sm_86, not both; the code for either runs on both"
        )
    # An example that is given twice stands for two arrays.
    described = as_distinct(callee._dispatcher.describe(args, kwargs))
    traces = []
    for name in names:
        check_target(name)
        chip = Target(name, find_chip(name).shared_bytes, find_chip(name).processors)
        traces.append(Trace(callee.__name__, chip).run(callee, described))
    return CompiledFunction(callee, traces)
