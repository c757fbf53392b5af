// Arithmetic on Eigen's widest packet of doubles, so that each kernel is written once for every instruction set.
#pragma once

#include <algorithm>
#include <array>

#include "betastar/types.hpp"

namespace betastar {

struct Pack {
  using Packet = Eigen::internal::packet_traits<double>::type;
  static constexpr Index size = sizeof(Packet) / sizeof(double);

  using Narrow = float __attribute__((vector_size(size * sizeof(float)), aligned(sizeof(float))));

  // A comparison's outcome in each lane.
  struct Mask {
    Packet bits;
    friend Mask operator&(Mask a, Mask b) { return {Eigen::internal::pand(a.bits, b.bits)}; }
  };

  Packet lanes;

  Pack() = default;
  Pack(Packet packet) : lanes(packet) {}
  Pack(double value) : lanes(Eigen::internal::pset1<Packet>(value)) {}

  static Pack load(const double* from) { return Eigen::internal::ploadu<Packet>(from); }
  void store(double* to) const { Eigen::internal::pstoreu(to, lanes); }
  static Pack load(const float* from) {
#ifdef EIGEN_VECTORIZE_AVX512
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));  // GCC would convert in two halves
#else
    return __builtin_convertvector(*reinterpret_cast<const Narrow*>(from), Packet);
#endif
  }
  void store(float* to) const { *reinterpret_cast<Narrow*>(to) = __builtin_convertvector(lanes, Narrow); }
  void add_to(double* to) const { (load(to) + *this).store(to); }

  // The first `count` values, then `filler`.
  static Pack load(const double* from, Index count, double filler) {
    if (count >= size) return load(from);
    std::array<double, size> padded;
    for (Index lane = 0; lane < size; ++lane) padded[lane] = lane < count ? from[lane] : filler;
    return load(padded.data());
  }

  double sum() const { return Eigen::internal::predux(lanes); }
  double largest() const { return Eigen::internal::predux_max(lanes); }

  friend Pack operator+(Pack a, Pack b) { return Eigen::internal::padd(a.lanes, b.lanes); }
  friend Pack operator-(Pack a, Pack b) { return Eigen::internal::psub(a.lanes, b.lanes); }
  friend Pack operator*(Pack a, Pack b) { return Eigen::internal::pmul(a.lanes, b.lanes); }
  friend Pack operator/(Pack a, Pack b) { return Eigen::internal::pdiv(a.lanes, b.lanes); }
  friend Mask operator<(Pack a, Pack b) { return {Eigen::internal::pcmp_lt(a.lanes, b.lanes)}; }
  friend Mask operator>(Pack a, Pack b) { return b < a; }
  friend Pack fma(Pack a, Pack b, Pack c) { return Eigen::internal::pmadd(a.lanes, b.lanes, c.lanes); }
  friend Pack max(Pack a, Pack b) { return Eigen::internal::pmax(a.lanes, b.lanes); }
  friend Pack min(Pack a, Pack b) { return Eigen::internal::pmin(a.lanes, b.lanes); }
  friend Pack abs(Pack a) { return Eigen::internal::pabs(a.lanes); }
  friend Pack sqrt(Pack a) { return Eigen::internal::psqrt(a.lanes); }
};

EIGEN_ALWAYS_INLINE Pack select(Pack::Mask mask, Pack yes, Pack no) {
  return Eigen::internal::pselect(mask.bits, yes.lanes, no.lanes);
}

// The width of a matrix that has `count` columns in use.
constexpr Index padded(Index count) { return ceil_div(count, Pack::size) * Pack::size; }

// The sum over i of term(i) * x^i for i below Terms, as two interleaved Horner chains.
template <int Terms, auto term>
EIGEN_ALWAYS_INLINE Pack polynomial(Pack x) {
  static_assert(Terms % 2 == 0);
  static constexpr auto coefficients = [] {
    std::array<double, Terms> values{};
    for (int i = 0; i < Terms; ++i) values[i] = term(i);
    return values;
  }();
  const Pack square = x * x;
  Pack even = coefficients[Terms - 2];
  Pack odd = coefficients[Terms - 1];
  for (int i = Terms - 4; i >= 0; i -= 2) {
    even = fma(even, square, Pack(coefficients[i]));
    odd = fma(odd, square, Pack(coefficients[i + 1]));
  }
  return fma(odd, x, even);
}

constexpr double inverse_factorial(int n) { return n < 2 ? 1.0 : inverse_factorial(n - 1) / n; }

inline constexpr double kLowestExponent = -709;
inline constexpr double kLn2 = 0.6931471805599453;
// In two parts, the first so short that its multiples are exact.
inline constexpr double kLn2High = 0.6931471803691238;
inline constexpr double kLn2Low = 1.9082149292705877e-10;

namespace bits {
using Integers = Eigen::internal::packet_traits<std::int64_t>::type;
EIGEN_ALWAYS_INLINE Integers of(Pack x) { return Eigen::internal::preinterpret<Integers>(x.lanes); }
EIGEN_ALWAYS_INLINE Pack as_pack(Integers x) { return Eigen::internal::preinterpret<Pack::Packet>(x); }
}  // namespace bits

// exp(x) for x up to 709; exactly zero from kLowestExponent down. Eigen's own spends half its time on other ranges.
EIGEN_ALWAYS_INLINE Pack exp(Pack x) {
#ifdef EIGEN_VECTORIZE_AVX512
  // A table of 2^(i/16) fits in two registers here, and halves the polynomial.
  alignas(64) static constexpr auto kPowers = [] {
    std::array<double, 16> powers{};
    for (int i = 0; i < 16; ++i) {
      long double sum = 0;
      for (int n = 24; n > 0; --n) sum = 1 + sum * 0.69314718055994530942L * i / 16 / n;
      powers[i] = static_cast<double>(sum);
    }
    return powers;
  }();
  constexpr double kSixteenths = 0x1.8p48;  // adding it leaves the table's index in the low bits
  const __mmask8 live = _mm512_cmp_pd_mask(x.lanes, Pack(kLowestExponent).lanes, _CMP_GT_OQ);
  const Pack shifted = fma(x, Pack(1 / kLn2), Pack(kSixteenths));
  const Pack steps = shifted - kSixteenths;
  const Pack small = fma(steps, Pack(-kLn2Low), fma(steps, Pack(-kLn2High), x));
  const Pack entry =
      _mm512_permutex2var_pd(Pack::load(&kPowers[0]).lanes, bits::of(shifted), Pack::load(&kPowers[8]).lanes);
  const Pack value = fma(polynomial<6, [](int i) { return inverse_factorial(i + 1); }>(small), small * entry, entry);
  return _mm512_maskz_scalef_pd(live, value.lanes, steps.lanes);
#else
  constexpr double kRounder = 0x1.8p52 + 1023;  // adding it leaves the biased exponent in the low bits
  x = max(x, Pack(kLowestExponent));
  const Pack rounded = fma(x, Pack(1 / kLn2), Pack(kRounder));
  const Pack power = rounded - kRounder;
  const Pack rest = fma(power, Pack(-kLn2Low), fma(power, Pack(-kLn2High), x));
  const Pack scale = bits::as_pack(Eigen::internal::plogical_shift_left<52>(bits::of(rounded)));
  return fma(polynomial<12, [](int i) { return inverse_factorial(i + 1); }>(rest), rest, Pack(1.0)) * scale;
#endif
}

// log(x) for a positive normal x; zero and denormals give about kLowestExponent.
EIGEN_ALWAYS_INLINE Pack log(Pack x) {
  using namespace Eigen::internal;
  // Offset the bits so that the mantissa lands between the square roots of 1/2 and 2.
  const auto offset = psub(bits::of(1.0), bits::of(0.7071067811865476));
  const auto biased = plogical_shift_right<52>(padd(bits::of(x), offset));
  const Pack power = bits::as_pack(por(biased, bits::of(0x1p52))) - (0x1p52 + 1023);
  const Pack mantissa = bits::as_pack(padd(psub(bits::of(x), plogical_shift_left<52>(biased)), bits::of(1.0)));
  const Pack s = (mantissa - 1.0) / (mantissa + 1.0);
  return fma(power, Pack(kLn2), s * polynomial<10, [](int i) { return 2.0 / (2 * i + 1); }>(s * s));
}

}  // namespace betastar
