// The maths functions that libm lacks, under the names that AMD's device library gives them.
#pragma once

namespace unigpu {
namespace detail {

constexpr double pi = 3.14159265358979323846;
constexpr double root_two = 1.41421356237309504880;
constexpr double root_pi = 1.77245385090551602730;

// libm's fmin and fmax are calls, which stop vectorisation. Nor do they promise that -0 is less
// than +0, as it is on a GPU.
template <class T>
__forceinline__ T fmin(T x, T y) {
  T merged = bit_cast<T>(bit_cast<bits_t<T>>(x) | bit_cast<bits_t<T>>(y));
  T least = ((y < x) | (x != x)) ? y : x;
  return x == y ? merged : least;
}
template <class T>
__forceinline__ T fmax(T x, T y) {
  T merged = bit_cast<T>(bit_cast<bits_t<T>>(x) & bit_cast<bits_t<T>>(y));
  T greatest = ((x < y) | (x != x)) ? y : x;
  return x == y ? merged : greatest;
}

__forceinline__ float rsqrt(float x) { return 1 / __builtin_sqrtf(x); }
__forceinline__ double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
inline double rcbrt(double x) { return 1 / __builtin_cbrt(x); }
inline double rhypot(double x, double y) { return 1 / __builtin_hypot(x, y); }
inline double len3(double x, double y, double z) {
  return __builtin_hypot(__builtin_hypot(x, y), z);
}
inline double rlen3(double x, double y, double z) { return 1 / len3(x, y, z); }

// The argument is reduced before it is multiplied by pi, so that the zeros are exact.
inline double sinpi(double x) {
  double turn = __builtin_remainder(x, 2), size = __builtin_fabs(turn);
  double sine = __builtin_sin(pi * (size > 0.5 ? 1 - size : size));
  return __builtin_copysign(sine, sine == 0 ? x : turn);
}
inline double cospi(double x) {
  return __builtin_sin(pi * (0.5 - __builtin_fabs(__builtin_remainder(x, 2))));
}

inline double erfcx(double x) {
  if (x > 26) {  // erfc is about to underflow, and the asymptotic series has converged.
    double sum = 1, term = 1;
    for (int k = 1; k < 9; ++k) sum += term *= (0.5 - k) / (x * x);
    return sum / x / root_pi;
  }
  double square = x * x;
  if (square > 710) return __builtin_inf();
  return __builtin_exp(square) * (1 + __builtin_fma(x, x, -square)) * __builtin_erfc(x);
}

// Newton's method on erf, for |y| <= 0.5.
inline double central_erfinv(double y) {
  double x = y * root_pi / 2;
  for (int step = 0; step < 5; ++step) {
    x -= (__builtin_erf(x) - y) * __builtin_exp(x * x) * root_pi / 2;
  }
  return x;
}

// Newton's method on the logarithm of erfc, for y <= 0.5. It is concave, so the steps descend.
inline double tail_erfcinv(double y) {
  if (y == 0) return __builtin_inf();
  double target = __builtin_log(y), x = __builtin_sqrt(-target);
  for (int step = 0; step < 6; ++step) {
    double scaled = erfcx(x);
    x += (__builtin_log(scaled) - x * x - target) * scaled * root_pi / 2;
  }
  return x;
}

inline double erfinv(double y) {
  double size = __builtin_fabs(y);
  return __builtin_copysign(size <= 0.5 ? central_erfinv(size) : tail_erfcinv(1 - size), y);
}
inline double erfcinv(double y) { return y < 0.5 ? tail_erfcinv(y) : erfinv(1 - y); }
inline double ncdf(double x) { return __builtin_erfc(-x / root_two) / 2; }
inline double ncdfinv(double p) { return -root_two * erfcinv(2 * p); }

// The power series of the modified Bessel function. Its terms have one sign, so nothing cancels.
inline double bessel_i(int order, double x) {
  double term = order ? x / 2 : 1, sum = term;
  for (int k = 1; __builtin_fabs(term) > 1e-18 * __builtin_fabs(sum); ++k) {
    sum += term *= x * x / (4.0 * k * (k + order));
  }
  return x != x ? x : sum;
}
inline double i0(double x) { return bessel_i(0, x); }
inline double i1(double x) { return bessel_i(1, x); }

}  // namespace detail
}  // namespace unigpu
