// The class `complex` with its operators and functions. Files overload and specialise on each
// library's class, so each needs its own: it includes this inside its namespace, after storage.h.
//
// UNIGPU_COMPLEX_IS_ALIGNED says whether the class is aligned to its whole size.
// UNIGPU_COMPLEX_IS_STANDARD says whether it starts at zero and narrows only with a cast.

template <class Part>
class complex : public ::unigpu::detail::complex_storage::base_t<Part, UNIGPU_COMPLEX_IS_ALIGNED,
                                                                 UNIGPU_COMPLEX_IS_STANDARD> {
  using Base = ::unigpu::detail::complex_storage::base_t<Part, UNIGPU_COMPLEX_IS_ALIGNED,
                                                         UNIGPU_COMPLEX_IS_STANDARD>;
  // The base of any library's class, so that they convert to one another.
  template <class Other, size_t Alignment>
  using Fields = ::unigpu::detail::complex_storage::Fields<Other, Alignment>;
  template <class Other, bool Wanted>
  using if_implicit_t = ::unigpu::detail::enable_if_t<
      (!UNIGPU_COMPLEX_IS_STANDARD || sizeof(Other) <= sizeof(Part)) == Wanted, int>;

 public:
  using value_type = Part;

  complex() = default;
  __host__ __device__ constexpr complex(const Part& re, const Part& im = Part()) : Base(re, im) {}
  template <class Other, size_t Alignment, if_implicit_t<Other, true> = 0>
  __host__ __device__ constexpr complex(const Fields<Other, Alignment>& z)
      : Base(Part(z._M_re), Part(z._M_im)) {}
  template <class Other, size_t Alignment, if_implicit_t<Other, false> = 0>
  __host__ __device__ constexpr explicit complex(const Fields<Other, Alignment>& z)
      : Base(Part(z._M_re), Part(z._M_im)) {}
  template <class Same, ::unigpu::detail::enable_if_t<
                            ::unigpu::detail::is_one_of<Same, complex>::value, int> = 0>
  __host__ __device__ complex(const volatile Same& z) : Base(z._M_re, z._M_im) {}
  template <class Other>
  __host__ __device__ constexpr complex(::unigpu::detail::complex_math::Value<Other> z)
      : Base(z.re, z.im) {}

  __host__ __device__ constexpr Part real() const { return this->_M_re; }
  __host__ __device__ constexpr Part imag() const { return this->_M_im; }
  __host__ __device__ constexpr void real(Part re) { this->_M_re = re; }
  __host__ __device__ constexpr void imag(Part im) { this->_M_im = im; }
  __host__ __device__ Part real() const volatile { return this->_M_re; }
  __host__ __device__ Part imag() const volatile { return this->_M_im; }
  __host__ __device__ void real(Part re) volatile { this->_M_re = re; }
  __host__ __device__ void imag(Part im) volatile { this->_M_im = im; }

  __host__ __device__ constexpr complex& operator=(const Part& re) { return *this = complex(re); }
  template <class Other, size_t Alignment>
  __host__ __device__ constexpr complex& operator=(const Fields<Other, Alignment>& z) {
    return *this = complex(z);
  }
  // As a template this leaves the class trivially copyable.
  template <class = void>
  __host__ __device__ void operator=(const complex& z) volatile {
    real(z.real());
    imag(z.imag());
  }
  template <class Other, size_t Alignment>
  __host__ __device__ void operator=(const volatile Fields<Other, Alignment>& z) volatile {
    real(z._M_re);
    imag(z._M_im);
  }

#define UNIGPU_COMPOUND(compound, symbol)                                             \
  __host__ __device__ constexpr complex& operator compound(const Part& x) {           \
    return *this = *this symbol x;                                                    \
  }                                                                                   \
  template <class Other = Part>                                                       \
  __host__ __device__ constexpr complex& operator compound(const complex<Other>& z) { \
    return *this = *this symbol z;                                                    \
  }
  UNIGPU_COMPOUND(+=, +)
  UNIGPU_COMPOUND(-=, -)
  UNIGPU_COMPOUND(*=, *)
  UNIGPU_COMPOUND(/=, /)
#undef UNIGPU_COMPOUND
};

#define UNIGPU_ARITHMETIC(specifier, symbol, name)       \
  UNIGPU_COMPLEX_BINARY(specifier complex<Part>, symbol, \
                        math::name(math::operand<Part>(a), math::operand<Part>(b)))
UNIGPU_ARITHMETIC(constexpr, operator+, add)
UNIGPU_ARITHMETIC(constexpr, operator-, subtract)
UNIGPU_ARITHMETIC(constexpr, operator*, multiply)
UNIGPU_ARITHMETIC(constexpr, operator/, divide)
UNIGPU_ARITHMETIC(inline, pow, pow)
#undef UNIGPU_ARITHMETIC

UNIGPU_COMPLEX_BINARY(constexpr bool, operator==,
                      math::equal(math::widened<Part>(a), math::widened<Part>(b)))
UNIGPU_COMPLEX_BINARY(constexpr bool, operator!=,
                      !math::equal(math::widened<Part>(a), math::widened<Part>(b)))

template <class Part>
__host__ __device__ constexpr complex<Part> operator+(const complex<Part>& z) {
  return z;
}
template <class Part>
__host__ __device__ constexpr complex<Part> operator-(const complex<Part>& z) {
  return complex<Part>(-z.real(), -z.imag());
}
template <class Part>
__host__ __device__ constexpr complex<Part> conj(const complex<Part>& z) {
  return complex<Part>(z.real(), -z.imag());
}

template <class Part>
__host__ __device__ constexpr Part real(const complex<Part>& z) {
  return z.real();
}
template <class Part>
__host__ __device__ constexpr Part imag(const complex<Part>& z) {
  return z.imag();
}
template <class Part>
__host__ __device__ constexpr Part norm(const complex<Part>& z) {
  return z.real() * z.real() + z.imag() * z.imag();
}
template <class Part>
__host__ __device__ inline Part abs(const complex<Part>& z) {
  namespace math = ::unigpu::detail::complex_math;
  return math::abs(math::operand<Part>(z));
}
template <class Part>
__host__ __device__ inline Part arg(const complex<Part>& z) {
  namespace math = ::unigpu::detail::complex_math;
  return math::arg(math::operand<Part>(z));
}

template <class Part>
__host__ __device__ inline complex<Part> polar(const Part& radius, const Part& angle = Part()) {
  return ::unigpu::detail::complex_math::polar(radius, angle);
}
// The first template parameter is not a type, so that polar<float>(1, 0.5) cannot match this.
template <int = 0, class Radius, class Angle>
__host__ __device__ inline auto polar(const Radius& radius, const Angle& angle)
    -> complex<::unigpu::detail::complex_math::common_part_t<complex, complex<Radius>, Angle>> {
  return polar<decltype(radius + angle)>(radius, angle);
}

UNIGPU_COMPLEX_FUNCTION(proj)
UNIGPU_COMPLEX_FUNCTION(sqrt)
UNIGPU_COMPLEX_FUNCTION(exp)
UNIGPU_COMPLEX_FUNCTION(log)
UNIGPU_COMPLEX_FUNCTION(log10)
UNIGPU_COMPLEX_FUNCTION(sin)
UNIGPU_COMPLEX_FUNCTION(cos)
UNIGPU_COMPLEX_FUNCTION(tan)
UNIGPU_COMPLEX_FUNCTION(sinh)
UNIGPU_COMPLEX_FUNCTION(cosh)
UNIGPU_COMPLEX_FUNCTION(tanh)
UNIGPU_COMPLEX_FUNCTION(asin)
UNIGPU_COMPLEX_FUNCTION(acos)
UNIGPU_COMPLEX_FUNCTION(atan)
UNIGPU_COMPLEX_FUNCTION(asinh)
UNIGPU_COMPLEX_FUNCTION(acosh)
UNIGPU_COMPLEX_FUNCTION(atanh)

#undef UNIGPU_COMPLEX_IS_ALIGNED
#undef UNIGPU_COMPLEX_IS_STANDARD
