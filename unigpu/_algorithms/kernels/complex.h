// The type of complex64 and complex128 elements in an operator's code.
#pragma once

#include <unigpu/reduction/bits.h>

namespace unigpu::detail::reduction {

template <class T>
struct Complex {
  using Vendor = conditional_t<sizeof(T) == 4, float2, double2>;
  T x, y;

  Complex() = default;
  UNIGPU_DETAIL_INLINE Complex(T real, T imaginary = 0) : x(real), y(imaginary) {}
  UNIGPU_DETAIL_INLINE Complex(const Vendor& z) : x(z.x), y(z.y) {}
  template <class U>
  UNIGPU_DETAIL_INLINE Complex(const Complex<U>& z) : x(T(z.x)), y(T(z.y)) {}
  UNIGPU_DETAIL_INLINE operator Vendor() const { return Vendor{x, y}; }

  UNIGPU_DETAIL_INLINE T real() const { return x; }
  UNIGPU_DETAIL_INLINE T imag() const { return y; }

  UNIGPU_DETAIL_INLINE Complex operator-() const { return {-x, -y}; }
  UNIGPU_DETAIL_INLINE Complex& operator+=(Complex z) { return *this = *this + z; }
  UNIGPU_DETAIL_INLINE Complex& operator-=(Complex z) { return *this = *this - z; }
  UNIGPU_DETAIL_INLINE Complex& operator*=(Complex z) { return *this = *this * z; }
  UNIGPU_DETAIL_INLINE Complex& operator/=(Complex z) { return *this = *this / z; }

  friend UNIGPU_DETAIL_INLINE Complex conj(Complex z) { return {z.x, -z.y}; }
  friend UNIGPU_DETAIL_INLINE T norm(Complex z) { return z.x * z.x + z.y * z.y; }
  friend UNIGPU_DETAIL_INLINE T abs(Complex z) { return ::hypot(z.x, z.y); }
  friend UNIGPU_DETAIL_INLINE bool operator==(Complex a, Complex b) {
    return a.x == b.x && a.y == b.y;
  }
  friend UNIGPU_DETAIL_INLINE bool operator!=(Complex a, Complex b) { return !(a == b); }
  friend UNIGPU_DETAIL_INLINE Complex operator+(Complex a, Complex b) {
    return {a.x + b.x, a.y + b.y};
  }
  friend UNIGPU_DETAIL_INLINE Complex operator-(Complex a, Complex b) {
    return {a.x - b.x, a.y - b.y};
  }
  friend UNIGPU_DETAIL_INLINE Complex operator*(Complex a, Complex b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
  }

  // Smith's method: dividing by the larger part first avoids squares, which overflow early.
  friend UNIGPU_DETAIL_INLINE Complex operator/(Complex a, Complex b) {
    if (b.x == 0 && b.y == 0) return {a.x / T(0), a.y / T(0)};
    if (::fabs(b.x) < ::fabs(b.y)) {
      a = {a.y, -a.x};
      b = {b.y, -b.x};
    }
    const T ratio = b.y / b.x, scale = T(1) / (b.x + b.y * ratio);
    return {(a.x + a.y * ratio) * scale, (a.y - a.x * ratio) * scale};
  }
};

template <class T>
constexpr bool kComplex = false;
template <class T>
constexpr bool kComplex<Complex<T>> = true;

}  // namespace unigpu::detail::reduction
