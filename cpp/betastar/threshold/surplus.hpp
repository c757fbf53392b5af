// A row's part of the cost of a tilt.
#pragma once

#include "betastar/base/simd.hpp"

namespace betastar {

// e s - e + 1 for e = exp(s). It is never negative, and keeps its relative accuracy near s = 0.
template <class Real>
EIGEN_ALWAYS_INLINE PackOf<Real> surplus_term(PackOf<Real> s, PackOf<Real> e) {
  constexpr auto kTerm = [](int n) { return (n + 1) * inverse_factorial(n + 2); };
  const PackOf<Real> series = s * s * polynomial<(kSingle<Real> ? 6 : 4), kTerm>(s);
  return select(abs(s) < (kSingle<Real> ? 0.25 : 4e-3), series, fma(e, s, 1.0 - e));
}

}  // namespace betastar
