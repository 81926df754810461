// The overloads by which the standard's <complex> treats a real number as a complex one. Like
// interface.h, and after it, this is included inside a library's namespace.

// An integer counts as a double.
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
