// The kernels of the two products for a sparse table, each on one panel of columns. They are bound by memory.
#pragma once

#include "betastar/base/simd.hpp"
#include "betastar/kernels/products.hpp"

namespace betastar {

inline constexpr int kSparsePacks = 8;
// Beyond this many bytes a state misses the second-level cache, and sparse rows fetch ahead.
inline constexpr Index kCachedBytes = Index{1} << 20;
inline constexpr Index kFetchAhead = 16;

template <int Packs, class Real>
EIGEN_ALWAYS_INLINE void fetch(const Real* row) {
  for (Index i = 0; i < Packs * PackOf<Real>::size; i += 64 / sizeof(Real)) Eigen::internal::prefetch(row + i);
}

// The cells below which it is safe and useful to fetch the state's row for a later one.
template <class Scalar>
Index fetch_limit(const MatrixView& w, Strided<Scalar> state) {
  return w.cols * state.stride * Index{sizeof(Scalar)} > kCachedBytes ? w.stored() - kFetchAhead : 0;
}

template <int Packs, class Real>
void gather_sparse(const MatrixView& w, Range rows, Strided<const Real> scores, const Real* bias, Strided<Real> out) {
  using Pack = PackOf<Real>;
  const double* values = w.values;
  const std::int32_t* columns = w.columns;
  const Index fetch_below = fetch_limit(w, scores);
  for (Index x = rows.begin; x < rows.end; ++x) {
    Pack sums[Packs];
    for (int j = 0; j < Packs; ++j) sums[j] = Pack::load(bias + j * Pack::size);
    for (Index cell = w.starts[x], end = w.starts[x + 1]; cell < end; ++cell) {
      if (cell < fetch_below) fetch<Packs>(scores.row(columns[cell + kFetchAhead]));
      const Real* line = scores.row(columns[cell]);
      for (int j = 0; j < Packs; ++j) sums[j] = fma(Pack(values[cell]), Pack::load(line + j * Pack::size), sums[j]);
    }
    for (int j = 0; j < Packs; ++j) sums[j].store(out.row(x - rows.begin) + j * Pack::size);
  }
}

// The cells of a sparse row that lie within some columns. Counting has no branch to mispredict, unlike a search.
inline Range cells_within(const MatrixView& w, Index row, Range cols) {
  const Range all{w.starts[row], w.starts[row + 1]};
  if (cols.size() == w.cols) return all;
  const auto first = static_cast<std::int32_t>(cols.begin);
  const auto last = static_cast<std::int32_t>(cols.end);
  std::int32_t before_first = 0;
  std::int32_t before_last = 0;
  for (Index cell = all.begin; cell < all.end; ++cell) {
    before_first += w.columns[cell] < first;
    before_last += w.columns[cell] < last;
  }
  return {all.begin + before_first, all.begin + before_last};
}

template <int Packs, class Real>
void scatter_sparse(const MatrixView& w, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out) {
  using Pack = PackOf<Real>;
  const double* values = w.values;
  const std::int32_t* columns = w.columns;
  const bool far = fetch_limit(w, out) > 0;
  Range next = cells_within(w, rows.begin, cols);
  for (Index x = rows.begin; x < rows.end; ++x) {
    const Range cells = std::exchange(next, x + 1 < rows.end ? cells_within(w, x + 1, cols) : Range{0, 0});
    Pack line[Packs];
    for (int j = 0; j < Packs; ++j) line[j] = Pack::load(weights.row(x - rows.begin) + j * Pack::size);
    // The next row's cells are fetched beside this one's.
    Index ahead = far ? next.begin : next.end;
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      if (ahead < next.end) fetch<Packs>(out.row(columns[ahead++]));
      Real* target = out.row(columns[cell]);
      const Pack value = values[cell];
      for (int j = 0; j < Packs; ++j) {
        fma(value, line[j], Pack::load(target + j * Pack::size)).store(target + j * Pack::size);
      }
    }
    while (ahead < next.end) fetch<Packs>(out.row(columns[ahead++]));
  }
}

// The same sums in the same order, from the transpose of W.
template <int Packs, class Real>
void collect_sparse(const MatrixView& transpose, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out,
                    bool overwrite) {
  using Pack = PackOf<Real>;
  const double* values = transpose.values;
  const std::int32_t* row_of = transpose.columns;
  for (Index y = cols.begin; y < cols.end; ++y) {
    const Range cells = cells_within(transpose, y, rows);
    if (cells.size() == 0 && !overwrite) continue;
    Pack sums[Packs];
    for (int j = 0; j < Packs; ++j) sums[j] = overwrite ? Pack(0.0) : Pack::load(out.row(y) + j * Pack::size);
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      const Real* line = weights.row(row_of[cell] - rows.begin);
      for (int j = 0; j < Packs; ++j) sums[j] = fma(Pack(values[cell]), Pack::load(line + j * Pack::size), sums[j]);
    }
    for (int j = 0; j < Packs; ++j) sums[j].store(out.row(y) + j * Pack::size);
  }
}

}  // namespace betastar
