// Whether a quadratic form is positive on the non-negative orthant.
#pragma once

#include "betastar/proofs/simplex.hpp"
#include "betastar/proofs/terms.hpp"

namespace betastar::proofs {

using Form = Eigen::Array<double, kMostLetters, kMostLetters>;

// True only if l' C l > 0 for all non-zero l >= 0, where C is the leading `size` rows and columns. Minimising over one
// weight removes its row; the row's positive entries may be dropped first, and both ways are tried.
inline bool copositive(const Form& matrix, Index size) {
  Index pivot = 0;
  for (Index i = 0; i < size; ++i) {
    if (!(matrix(i, i) > kTrusted)) return false;
    if (matrix(i, i) > matrix(pivot, pivot)) pivot = i;
  }
  if (size == 1) return true;
  const auto source = [&](Index i) { return i == pivot ? size - 1 : i; };
  Small row;
  bool any_positive = false, any_negative = false;
  for (Index i = 0; i + 1 < size; ++i) {
    row[i] = matrix(pivot, source(i));
    (row[i] > 0 ? any_positive : any_negative) = true;
  }
  const auto without_pivot = [&](double ceiling) {
    Form rest;
    for (Index i = 0; i + 1 < size; ++i) {
      const double factor = std::min(row[i], ceiling) / matrix(pivot, pivot);
      for (Index j = 0; j + 1 < size; ++j) {
        rest(i, j) = matrix(source(i), source(j)) - factor * std::min(row[j], ceiling);
      }
    }
    return copositive(rest, size - 1);
  };
  return without_pivot(0) || (any_positive && any_negative && without_pivot(kInfinity));
}

}  // namespace betastar::proofs
