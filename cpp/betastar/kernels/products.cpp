#include "betastar/kernels/products.hpp"

#include "betastar/base/reduce.hpp"
#include "betastar/kernels/sparse_products.hpp"

namespace betastar {
namespace {

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
constexpr int kAccumulators = 24;
constexpr int kTilePacks = 4;
#else
constexpr int kAccumulators = 12;
constexpr int kTilePacks = 3;
#endif
constexpr Index kDepthBlock = 128;
constexpr Index kRoundedRows = 48;

// A left factor, whose element (i, k) is at data[i * row_step + k * depth_step]. One of the steps is 1.
template <class Real>
struct Factor {
  const Real* data;
  Index row_step;
  Index depth_step;
  Factor from(Index row, Index depth) const {
    return {data + row * row_step + depth * depth_step, row_step, depth_step};
  }
};

// The rest of out = start + left * right. `start` may be `out`, or one row with a stride of zero.
template <class Real>
struct Operands {
  Strided<const Real> right;
  Strided<const Real> start;
  Strided<Real> out;
  Operands from(Index row, Index depth, Index col) const {
    return {
        {right.row(depth) + col, right.stride}, {start.row(row) + col, start.stride}, {out.row(row) + col, out.stride}};
  }
};

// out(i) = start(i) + the sum over k of left(i, k) * right(k), where all but `left` give a row of Packs packs.
template <int Height, int Packs, class Real>
EIGEN_ALWAYS_INLINE void tile(Index depth, const auto& left, const auto& right, const auto& start, const auto& out) {
  using Pack = PackOf<Real>;
  Pack sums[Height][Packs];
  // In single precision the start is added last, since a large one would swallow small terms.
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) sums[i][j] = kSingle<Real> ? Pack(0.0) : Pack::load(start(i) + j * Pack::size);
  }
#pragma GCC unroll 4
  for (Index k = 0; k < depth; ++k) {
    const Real* source = right(k);
    Pack line[Packs];
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) line[j] = Pack::load(source + j * Pack::size);
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      const Pack factor = left(i, k);
#pragma GCC unroll 8
      for (int j = 0; j < Packs; ++j) sums[i][j] = fma(factor, line[j], sums[i][j]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Height; ++i) {
    Real* target = out(i);
#pragma GCC unroll 8
    for (int j = 0; j < Packs; ++j) {
      (kSingle<Real> ? sums[i][j] + Pack::load(start(i) + j * Pack::size) : sums[i][j]).store(target + j * Pack::size);
    }
  }
}

// One panel of columns, in the tallest tiles that fit the registers and then in ever shorter ones. Meanwhile it
// fetches the same part of `ahead`.
template <int Packs, int Height = std::min(8, kAccumulators / Packs), class Real, class Source>
void panel(Factor<Real> left, Factor<Source> ahead, Operands<Real> with, Index rows, Index depth) {
  for (; rows >= Height; rows -= Height) {
    const auto right = [&](Index k) {
      // One fetch in each step covers the tile, whichever way it lies.
      Eigen::internal::prefetch(ahead.from(k % 8, k).data);
      return with.right.row(k);
    };
    tile<Height, Packs, Real>(
        depth, [&](int i, Index k) { return *left.from(i, k).data; }, right, [&](int i) { return with.start.row(i); },
        [&](int i) { return with.out.row(i); });
    left = left.from(Height, 0);
    ahead = ahead.from(Height, 0);
    with = with.from(Height, 0, 0);
  }
  if constexpr (Height > 1) {
    if (rows > 0) panel<Packs, (Height > 4 ? 4 : Height / 2)>(left, ahead, with, rows, depth);
  }
}

// Cuts a width into nearly equal panels, and calls body.template operator()<packs>(first column) on each.
template <int MostPacks, class Real, class Body>
void for_panels(Index width, const Body& body) {
  constexpr Index kPack = PackOf<Real>::size;
  const Index panels = ceil_div(width / kPack, MostPacks);
  for (Index index = 0; index < panels; ++index) {
    const Range part = share(width / kPack, panels, index);
    [&]<int... Less>(std::integer_sequence<int, Less...>) {
      ((part.size() == Less + 1 ? body.template operator()<Less + 1>(part.begin * kPack) : void()), ...);
    }(std::make_integer_sequence<int, MostPacks>{});
  }
}

template <class Real, class Source>
void multiply_block(Factor<Real> left, Factor<Source> ahead, Operands<Real> with, Index rows, Index depth,
                    Index width) {
  for_panels<kTilePacks, Real>(
      width, [&]<int Packs>(Index col) { panel<Packs>(left, ahead, with.from(0, 0, col), rows, depth); });
}

void round_cells(const double* source, Index length, float* target) {
  if (length < Pack::size) std::copy_n(source, length, target);
  // The last pack overlaps the one before.
  for (Index at = 0; at < length && length >= Pack::size; at += Pack::size) {
    const Index from = std::min(at, length - Pack::size);
    Pack::load(source + from).store(target + from);
  }
}

// A large table is rounded to single precision a cache's worth at a time, since a copy would take half its memory
// again.
void multiply_block(Factor<double> left, Factor<double> ahead, Operands<float> with, Index rows, Index depth,
                    Index width) {
  alignas(64) std::array<float, kRoundedRows * kDepthBlock> rounded;
  const bool by_rows = left.depth_step == 1;
  const Index stride = by_rows ? padded<float>(depth) : kRoundedRows;
  for (Index first = 0; first < rows; first += kRoundedRows) {
    const Index height = std::min(kRoundedRows, rows - first);
    for (Index line = 0; line < (by_rows ? height : depth); ++line) {
      const double* source = (by_rows ? left.from(first + line, 0) : left.from(first, line)).data;
      round_cells(source, by_rows ? depth : height, &rounded[line * stride]);
    }
    const Factor<float> copy{rounded.data(), by_rows ? stride : 1, by_rows ? 1 : stride};
    multiply_block(copy, ahead.from(first, 0), with.from(first, 0, 0), height, depth, width);
  }
}

template <class Left, class Source, class Real>
void multiply(Factor<Left> left, Factor<Source> ahead, Operands<Real> with, Index rows, Index depth, Index width) {
  const Index blocks = std::max<Index>(1, ceil_div(depth, kDepthBlock));
  for (Index index = 0; index < blocks; ++index) {
    const Range block = share(depth, blocks, index);
    multiply_block(left.from(0, block.begin), ahead.from(0, block.begin), with.from(0, block.begin, 0), rows,
                   block.size(), width);
    with.start = {with.out.data, with.out.stride};
  }
}

template <class Left, class Real>
void multiply(Factor<Left> left, Operands<Real> with, Index rows, Index depth, Index width) {
  const Index lead = !std::is_same_v<Left, Real> ? kRoundedRows : left.row_step == 1 ? 128 / Index{sizeof(Real)} : 8;
  multiply(left, left.from(lead, 0), with, rows, depth, width);
}

// The left factor is the dense table from cell `first` on.
template <class Real>
void multiply_table(const MatrixView& w, Index first, bool transposed, Operands<Real> with, Index rows, Index depth,
                    Index width) {
  const auto with_values = [&]<class Stored>(const Stored* values) {
    const Factor<Stored> left{values + first, transposed ? 1 : w.cols, transposed ? w.cols : 1};
    if (w.next == nullptr) return multiply(left, with, rows, depth, width);
    // Each of the two products fetches half, so that neither waits for memory.
    const Index half = ceil_div(w.cols, 2);
    using Ahead = Factor<double>;
    multiply(left, transposed ? Ahead{w.next + w.stored() / 2, 1, half} : Ahead{w.next, half, 1}, with, rows, depth,
             width);
  };
  if constexpr (kSingle<Real>) {
    if (w.rounded != nullptr) return with_values(w.rounded);
  }
  with_values(w.values);
}

}  // namespace

MatrixView block_of(const MatrixView& w, Range rows, float* copy) {
  const double* cells = w.values + rows.begin * w.cols;
  MatrixView block{.rows = rows.size(), .cols = w.cols, .values = cells, .row_stride = w.cols, .rounded = copy};
  block.next = cells + block.stored();
  if (copy != nullptr) round_cells(cells, block.stored(), copy);
  return block;
}

template <class Real>
void gather(const MatrixView& w, Range rows, Strided<const Real> scores, const Real* bias, Strided<Real> out,
            Index width) {
  if (!w.sparse())
    return multiply_table<Real>(w, rows.begin * w.cols, false, {scores, {bias, 0}, out}, rows.size(), w.cols, width);
  for_panels<kSparsePacks, Real>(width, [&]<int Packs>(Index col) {
    gather_sparse<Packs, Real>(w, rows, {scores.data + col, scores.stride}, bias + col, {out.data + col, out.stride});
  });
}

template <class Real>
void scatter(const MatrixView& w, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out, Index width,
             bool overwrite) {
  if (!w.sparse()) {
    const RowVectorOf<Real> zeros = RowVectorOf<Real>::Zero(overwrite ? width : 0);
    Real* target = out.row(cols.begin);
    const Operands<Real> with{
        weights, {overwrite ? zeros.data() : target, overwrite ? 0 : out.stride}, {target, out.stride}};
    return multiply_table(w, rows.begin * w.cols + cols.begin, true, with, cols.size(), rows.size(), width);
  }
  for (Index col = cols.begin; col < cols.end && overwrite; ++col) std::fill_n(out.row(col), width, Real{0});
  for_panels<kSparsePacks, Real>(width, [&]<int Packs>(Index col) {
    scatter_sparse<Packs, Real>(w, rows, cols, {weights.data + col, weights.stride}, {out.data + col, out.stride});
  });
}

void multiply_bands(const Bands& bands, Range which, Strided<const float> right, const float* bias, Strided<float> out,
                    Index width) {
  constexpr int kHeight = Bands::kHeight;
  for_panels<kAccumulators / kHeight, float>(width, [&]<int Packs>(Index col) {
    for (Index band = which.begin; band < which.end; ++band) {
      const std::int32_t* rows = &bands.rows[band * kHeight];
      const std::int32_t* columns = bands.columns.data() + bands.starts[band];
      const float* values = bands.values.data() + Index{bands.starts[band]} * kHeight;
      tile<kHeight, Packs, float>(
          bands.starts[band + 1] - bands.starts[band], [&](int i, Index k) { return values[k * kHeight + i]; },
          [&](Index k) { return right.row(columns[k]) + col; }, [&](int) { return bias + col; },
          [&](int i) { return out.row(rows[i]) + col; });
    }
  });
}

template <class Real>
void add_column_products(Strided<const Real> left, Index height, Strided<const Real> right, Index width, Index rows,
                         Strided<Real> out) {
  multiply(Factor<Real>{left.data, 1, left.stride}, Operands<Real>{right, {out.data, out.stride}, out}, height, rows,
           width);
}

template <class Real>
void collect(const MatrixView& transpose, Range rows, Range cols, Strided<const Real> weights, Strided<Real> out,
             Index width, bool overwrite) {
  for_panels<kSparsePacks, Real>(width, [&]<int Packs>(Index col) {
    collect_sparse<Packs, Real>(transpose, rows, cols, {weights.data + col, weights.stride},
                                {out.data + col, out.stride}, overwrite);
  });
}

template <class Real>
Matrix column_products(const MatrixOf<Real>& left, const MatrixOf<Real>& right, Index rows, Context& context) {
  const Index height = left.cols();
  const Index width = right.cols();
  const double work = static_cast<double>(rows * height * width);
  const RowVector sums = sum_parts<Real>(context, rows, work, height * width, [&](Range part, Real* total) {
    add_column_products<Real>({&left(part.begin, 0), height}, height, {&right(part.begin, 0), width}, width,
                              part.size(), {total, width});
  });
  return Eigen::Map<const Matrix>(sums.data(), height, width);
}

template void gather(const MatrixView&, Range, Strided<const float>, const float*, Strided<float>, Index);
template void gather(const MatrixView&, Range, Strided<const double>, const double*, Strided<double>, Index);
template void scatter(const MatrixView&, Range, Range, Strided<const float>, Strided<float>, Index, bool);
template void scatter(const MatrixView&, Range, Range, Strided<const double>, Strided<double>, Index, bool);
template void collect(const MatrixView&, Range, Range, Strided<const float>, Strided<float>, Index, bool);
template void collect(const MatrixView&, Range, Range, Strided<const double>, Strided<double>, Index, bool);
template void add_column_products(Strided<const float>, Index, Strided<const float>, Index, Index, Strided<float>);
template void add_column_products(Strided<const double>, Index, Strided<const double>, Index, Index, Strided<double>);
template Matrix column_products(const MatrixOf<float>&, const MatrixOf<float>&, Index, Context&);
template Matrix column_products(const Matrix&, const Matrix&, Index, Context&);

}  // namespace betastar
