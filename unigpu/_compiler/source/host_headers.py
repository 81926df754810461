"""The standard, POSIX and toolkit headers that a file with host code may include in vain."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CXX = """
    any atomic barrier bitset charconv chrono codecvt compare concepts condition_variable
    coroutine deque exception execution expected filesystem format forward_list fstream future
    iomanip ios iosfwd iostream istream latch list locale map memory memory_resource mutex numbers
    optional ostream print queue random ranges ratio regex scoped_allocator semaphore set
    shared_mutex source_location span sstream stack stdexcept stop_token streambuf string
    string_view strstream syncstream system_error thread typeindex typeinfo unordered_map
    unordered_set valarray variant vector version
    ccomplex cctype cerrno cfenv ciso646 clocale csetjmp csignal cstdalign cstdarg cstdbool ctgmath
    ctime cuchar cwchar cwctype
"""
_C_AND_POSIX = """
    aio alloca byteswap complex cpuid ctype dirent dlfcn endian err errno error execinfo fcntl
    features fenv fnmatch ftw getopt glob grp iconv ifaddrs iso646 langinfo libgen locale malloc
    memory mm_malloc mqueue netdb nl_types omp poll pthread pwd regex sched search semaphore setjmp
    signal spawn stdalign stdarg stdatomic stdnoreturn strings syscall sysexits syslog termios
    tgmath threads uchar ucontext ulimit unistd utime values wchar wctype wordexp
"""
# Also where they are installed, since none of them compiles as device code.
_HOST_ONLY = re.compile(
    "|".join(
        [
            *_CXX.split(),
            rf"(?:{'|'.join(_C_AND_POSIX.split())}|\w*intrin)\.h",
            r"(?:sys|arpa|net|netinet|linux|bits|experimental)/[\w+./]+",
            r"(?:cublas|cufft|cusparse|cusolver|cudnn|cupti|nccl|npp|nvjpeg|nvml|nvrtc|nvJitLink"
            r"|nvToolsExt|cutensor|cufile|cuda_profiler_api|cudaProfiler|cudaTypedefs|curand(?!_)"
            r"|cuda_\w+_interop|cuda_occupancy|cuda_texture_types|library_types"
            r"|cudaEGL|cudaGL|cudla)\w*\.h",
            r"nvtx3/.+|cub/(?:util_allocator|device/.+)\.cuh",
            r"thrust/(?!(?:complex|pair|tuple|swap|functional|extrema|version|detail/.+)\.h).+",
            r"(?:\w+/)?(?:(?:hip|roc)(?:blas|fft|sparse|solver|rtc|tx|tracer|m_smi|_ext)\w*"
            r"|hiprand|rocrand|rccl|miopen)\.h(?:pp)?",
        ]
    )
)
# Host code and device code both use these, so the real one is taken where there is one.
_SHARED = re.compile(
    r"(?:thrust|cub|hipcub|rocprim|hiprand|rocrand|cuda)/.+|(?:cu|hip)rand_\w+\.h"
    r"|(?:texture|surface|driver|channel|host|device)_(?:\w+_)?(?:types|functions|descriptor"
    r"|defines|config)\.h|cuda_device_runtime_api\.h|nvfunctional"
)
# What the libraries' headers include of the device API.
_BROUGHT = (
    (r"cublas|cufft|cusparse|cusolver", "cuComplex.h"),
    (r"(?:hip|roc)(?:blas|fft|sparse|solver)", "hip/hip_complex.h"),
    (r"cublas|cusparse|(?:hip|roc)blas", "cuda_fp16.h"),
    (r"cublas", "cuda_bf16.h"),
)
_USES_HIP = re.compile(r"\bhip(?:Thread|Block|Grid)(?:Idx|Dim)_|\bHIP_DYNAMIC_SHARED\b")


def built_in(source: str, headers: Iterable[str]) -> str:
    """What nvcc or hipcc gives a file that does not ask for it."""
    includes_hip = "hip_runtime" in source
    if includes_hip or _USES_HIP.search(source):
        start = "#define __HIPCC__ 1\n" + "#include <hip/hip_runtime.h>\n" * (not includes_hip)
    else:
        # Files hide their marks behind this. NVIDIA's headers read it too, so only those get it.
        start = "#define __NVCC__ 1\n" * any("__NVCC__" in text for text in (source, *headers))
    return f"{start}#include <cuda_runtime.h>\n#include <unigpu/host_macros.h>\n"


def stand_in(name: str, *, is_installed: bool) -> str | None:
    """The text to compile in its place, or None if it is not such a header."""
    if not (_HOST_ONLY.fullmatch(name) or (_SHARED.fullmatch(name) and not is_installed)):
        return None
    brought = [header for pattern, header in _BROUGHT if re.match(pattern, name)]
    return "".join(f"#include <{header}>\n" for header in ("unigpu/host_macros.h", *brought))
