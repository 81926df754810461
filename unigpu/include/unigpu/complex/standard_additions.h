// What the standard's <complex> has beyond interface.h. Like that file, and after it, this is
// included inside a library's namespace.

// A real number stands for a complex one, and an integer counts as a double.
#define UNIGPU_OF_A_REAL(specifier, name)                                                          \
  template <class Number, class = ::unigpu::detail::complex_math::if_number_t<Number>>             \
  __host__ __device__ specifier auto name(Number x) {                                              \
    using Part =                                                                                   \
        ::unigpu::detail::conditional_t<::unigpu::detail::is_real<Number>::value, Number, double>; \
    return name(complex<Part>(Part(x)));                                                           \
  }
UNIGPU_OF_A_REAL(constexpr, real)
UNIGPU_OF_A_REAL(constexpr, imag)
UNIGPU_OF_A_REAL(constexpr, norm)
UNIGPU_OF_A_REAL(constexpr, conj)
UNIGPU_OF_A_REAL(inline, arg)
UNIGPU_OF_A_REAL(inline, proj)
#undef UNIGPU_OF_A_REAL

// Literal suffixes without an underscore are reserved for the standard library. The compilers do
// not know that this header is part of it, and would warn.
#if defined(UNIGPU_CUDA)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 2506, 20208
#elif defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wuser-defined-literals"
#else
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wliteral-suffix"
#endif

inline namespace literals {
inline namespace complex_literals {
__host__ __device__ constexpr complex<double> operator""i(long double x) { return {0, double(x)}; }
__host__ __device__ constexpr complex<float> operator""if(long double x) { return {0, float(x)}; }
__host__ __device__ constexpr complex<double> operator""i(unsigned long long x) {
  return {0, double(x)};
}
__host__ __device__ constexpr complex<float> operator""if(unsigned long long x) {
  return {0, float(x)};
}
}  // namespace complex_literals
}  // namespace literals

#if defined(UNIGPU_CUDA)
#pragma nv_diagnostic pop
#else
#pragma GCC diagnostic pop
#endif
