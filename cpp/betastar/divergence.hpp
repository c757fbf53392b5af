// Kullback-Leibler divergence from non-negative terms, so that it keeps its relative accuracy near p.
#pragma once

#include "betastar/simd.hpp"

namespace betastar {

// r log(r/p) - r + p, for r = p + change.
EIGEN_ALWAYS_INLINE Pack divergence_term(Pack change, Pack p) {
  const Pack u = change / p;
  const Pack r = max(p + change, Pack(0.0));
  const Pack series =
      change * u * polynomial<8, [](int i) { return (i % 2 == 0 ? 1.0 : -1.0) / ((i + 1) * (i + 2)); }>(u);
  return select(abs(u) < 0.02, series, r * log(max(u + 1.0, Pack(0.0))) - change);
}

// D(p + change || p) for a positive p.
inline double divergence_of_change(const double* change, const double* p, Index size) {
  Pack total = 0.0;
  for (Index i = 0; i < size; i += Pack::size) {
    total = total + divergence_term(Pack::load(change + i, size - i, 0), Pack::load(p + i, size - i, 1));
  }
  return total.sum();
}

inline double divergence_of_change(const Vector& change, const Vector& p) {
  return divergence_of_change(change.data(), p.data(), p.size());
}

inline double divergence(const Vector& r, const Vector& p) { return divergence_of_change(r - p, p); }

}  // namespace betastar
