"""The cpu backend's entry point."""

from __future__ import annotations

from unigpu._lazy import importing
from unigpu.backend import PROTOCOL_VERSION, Compiler, Driver, Probe
from unigpu.backend.errors import UnavailableError
from unigpu.cpu import engine, toolchain
from unigpu.cpu.variant import OPTIONS, Variant


class CpuBackend:
    """Has one device for each set of options."""

    protocol_version = PROTOCOL_VERSION
    options = OPTIONS

    def probe(self) -> Probe:
        try:
            libraries = {"engine": engine.library_path()}
            engine.load()
        except UnavailableError as error:
            return Probe("broken", str(error))
        reason, versions = "", {}
        try:
            tools = toolchain.find()
        except UnavailableError as error:
            reason = str(error)
        else:
            libraries["compiler"], versions["compiler"] = tools.command[0], tools.version
        capabilities = Variant.from_options(frozenset()).capabilities(has_compiler=not reason)
        return Probe(
            "available",
            reason,
            device_count=1,
            capabilities=capabilities,
            libraries=libraries,
            versions=versions,
        )

    def compiler(self, architecture: str, options: frozenset[str]) -> Compiler:
        with importing():
            from unigpu.cpu.compiler import CpuCompiler

        if architecture:
            raise ValueError(
                f"the cpu target takes no architecture, but got {architecture!r}: it is built for "
                "this machine. For another processor, pass an option such as '-march=x86-64-v3'"
            )
        return CpuCompiler(Variant.from_options(options))

    def open(self, index: int, options: frozenset[str]) -> Driver:
        with importing():
            from unigpu.cpu.driver import CheckingDriver, CpuDriver

        if index != 0:
            raise UnavailableError(f"the cpu backend has one device, so cpu:{index} does not exist")
        variant = Variant.from_options(options)
        return CheckingDriver(variant) if variant.check else CpuDriver(variant)
