#include "betastar/products.hpp"

#include "betastar/reduce.hpp"
#include "betastar/simd.hpp"

namespace betastar {
namespace {

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
constexpr int kAccumulators = 24;
constexpr int kTilePacks = 4;
#else
constexpr int kAccumulators = 12;
constexpr int kTilePacks = 3;
#endif
constexpr int kSparsePacks = 8;
constexpr Index kDepthBlock = 128;
// Beyond this many doubles a state misses the second-level cache, and sparse rows fetch ahead.
constexpr Index kCachedDoubles = Index{1} << 16;
constexpr Index kFetchAhead = 12;

template <int Height, int Packs>
EIGEN_ALWAYS_INLINE void tile(Factor left, ConstRows right, ConstRows start, Rows out, Index depth) {
  const double* ahead = left.data + (left.row_step == 1 ? 16 : Height * left.row_step);
  Pack sums[Height][Packs];
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) sums[i][j] = Pack::load(start.row(i) + j * Pack::size);
  }
  for (Index k = 0; k < depth; ++k) {
    // One fetch in each step covers the next tile of the left factor, whichever way that lies.
    Eigen::internal::prefetch(ahead + (k % 8) * left.row_step + k * left.depth_step);
    Pack line[Packs];
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) line[j] = Pack::load(right.row(k) + j * Pack::size);
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const Pack factor = left.data[i * left.row_step + k * left.depth_step];
#pragma GCC unroll 8
      for (int j = 0; j < Packs; ++j) sums[i][j] = fma(factor, line[j], sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) sums[i][j].store(out.row(i) + j * Pack::size);
  }
}

// One panel of columns, in the tallest tiles that fit the registers and then in ever shorter ones.
template <int Packs, int Height = std::min(8, kAccumulators / Packs)>
void panel(Factor left, ConstRows right, ConstRows start, Rows out, Index rows, Index depth) {
  for (; rows >= Height; rows -= Height) {
    tile<Height, Packs>(left, right, start, out, depth);
    left.data += Height * left.row_step;
    start.data += Height * start.stride;
    out.data += Height * out.stride;
  }
  if constexpr (Height > 1) {
    if (rows > 0) panel<Packs, (Height > 4 ? 4 : Height / 2)>(left, right, start, out, rows, depth);
  }
}

// Cuts a width into nearly equal panels, and calls body.template operator()<packs>(first column) on each.
template <int MostPacks, class Body>
void for_panels(Index width, const Body& body) {
  const Index packs = width / Pack::size;
  const Index panels = ceil_div(packs, MostPacks);
  for (Index index = 0; index < panels; ++index) {
    const Range part = share(packs, panels, index);
    [&]<int... Less>(std::integer_sequence<int, Less...>) {
      ((part.size() == Less + 1 ? body.template operator()<Less + 1>(part.begin * Pack::size) : void()), ...);
    }(std::make_integer_sequence<int, MostPacks>{});
  }
}

template <int Packs>
EIGEN_ALWAYS_INLINE void fetch(const double* row) {
  for (Index i = 0; i < Packs * Pack::size; i += 8) Eigen::internal::prefetch(row + i);
}

template <int Packs>
void gather_sparse(const MatrixView& w, Range rows, ConstRows scores, const double* bias, Rows out) {
  const double* values = w.values;
  const std::int32_t* columns = w.columns;
  const Index fetch_below = w.cols * scores.stride > kCachedDoubles ? w.stored() - kFetchAhead : 0;
  for (Index x = rows.begin; x < rows.end; ++x) {
    Pack sums[Packs];
    for (int j = 0; j < Packs; ++j) sums[j] = Pack::load(bias + j * Pack::size);
    for (Index cell = w.starts[x], end = w.starts[x + 1]; cell < end; ++cell) {
      if (cell < fetch_below) fetch<Packs>(scores.row(columns[cell + kFetchAhead]));
      const double* line = scores.row(columns[cell]);
      for (int j = 0; j < Packs; ++j) sums[j] = fma(Pack(values[cell]), Pack::load(line + j * Pack::size), sums[j]);
    }
    for (int j = 0; j < Packs; ++j) sums[j].store(out.row(x - rows.begin) + j * Pack::size);
  }
}

template <int Packs>
void scatter_sparse(const MatrixView& w, Range rows, Range cols, ConstRows weights, Rows out) {
  const double* values = w.values;
  const std::int32_t* columns = w.columns;
  for (Index x = rows.begin; x < rows.end; ++x) {
    Pack line[Packs];
    for (int j = 0; j < Packs; ++j) line[j] = Pack::load(weights.row(x - rows.begin) + j * Pack::size);
    const Index end = w.starts[x + 1];
    Index cell = w.starts[x];
    if (cols.begin > 0) cell = std::lower_bound(columns + cell, columns + end, cols.begin) - columns;
    for (; cell < end && columns[cell] < cols.end; ++cell) {
      double* target = out.row(columns[cell]);
      const Pack value = values[cell];
      for (int j = 0; j < Packs; ++j) {
        fma(value, line[j], Pack::load(target + j * Pack::size)).store(target + j * Pack::size);
      }
    }
  }
}

}  // namespace

void multiply(Factor left, ConstRows right, ConstRows start, Rows out, Index rows, Index depth, Index width) {
  const Index blocks = std::max<Index>(1, ceil_div(depth, kDepthBlock));
  for (Index index = 0; index < blocks; ++index) {
    const Range block = share(depth, blocks, index);
    const Factor slice{left.data + block.begin * left.depth_step, left.row_step, left.depth_step};
    for_panels<kTilePacks>(width, [&]<int Packs>(Index col) {
      panel<Packs>(slice, {right.row(block.begin) + col, right.stride}, {start.data + col, start.stride},
                   {out.data + col, out.stride}, rows, block.size());
    });
    start = {out.data, out.stride};
  }
}

void gather(const MatrixView& w, Range rows, ConstRows scores, const double* bias, Rows out, Index width) {
  if (!w.sparse()) {
    multiply({w.values + rows.begin * w.cols, w.cols, 1}, scores, {bias, 0}, out, rows.size(), w.cols, width);
    return;
  }
  for_panels<kSparsePacks>(width, [&]<int Packs>(Index col) {
    gather_sparse<Packs>(w, rows, {scores.data + col, scores.stride}, bias + col, {out.data + col, out.stride});
  });
}

void scatter(const MatrixView& w, Range rows, Range cols, ConstRows weights, Rows out, Index width, bool overwrite) {
  if (!w.sparse()) {
    const Rows target{out.row(cols.begin), out.stride};
    const RowVector zeros = RowVector::Zero(overwrite ? width : 0);
    const ConstRows start = overwrite ? ConstRows{zeros.data(), 0} : ConstRows{target.data, target.stride};
    multiply({w.values + rows.begin * w.cols + cols.begin, 1, w.cols}, weights, start, target, cols.size(), rows.size(),
             width);
    return;
  }
  for (Index col = cols.begin; col < cols.end && overwrite; ++col) std::fill_n(out.row(col), width, 0.0);
  for_panels<kSparsePacks>(width, [&]<int Packs>(Index col) {
    scatter_sparse<Packs>(w, rows, cols, {weights.data + col, weights.stride}, {out.data + col, out.stride});
  });
}

Matrix column_products(const Matrix& left, const Matrix& right, Index rows, Context& context) {
  const Index height = left.cols();
  const Index width = right.cols();
  const double work = static_cast<double>(rows * height * width);
  const RowVector sums = sum_parts(context, rows, work, height * width, [&](Range part, double* total) {
    multiply({&left(part.begin, 0), 1, height}, {&right(part.begin, 0), width}, {total, width}, {total, width}, height,
             part.size(), width);
  });
  return Eigen::Map<const Matrix>(sums.data(), height, width);
}

}  // namespace betastar
