#include "betastar/kernels/sweep.hpp"

#include "betastar/base/reduce.hpp"
#include "betastar/base/simd.hpp"
#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// A private copy of the mass pays for itself once a part holds this many cells for each column.
constexpr double kCellsPerColumnInPart = 48;
constexpr Index kLargestCachedMass = Index{1} << 15;
// When columns are shared out, every thread visits every sparse row. For a state this narrow that costs more than
// copies.
constexpr Index kNarrowBytes = 128;
constexpr double kCellsPerColumnInNarrowPart = 12;
constexpr Index kMostStreamedColumns = 512;
constexpr Index kSharedBytes = Index{1} << 23;

// Like `share`, but cut where the products' tiles end.
Range share_in_tiles(Index rows, Index parts, Index part) {
  constexpr Index kTileRows = 6;
  const Range tiles = share(ceil_div(rows, kTileRows), parts, part);
  return {std::min(kTileRows * tiles.begin, rows), std::min(kTileRows * tiles.end, rows)};
}

template <class Buffer>
void reserve(Buffer& buffer, Index size) {
  if (buffer.size() < size) resize_large(buffer, size);
}

}  // namespace

double sweep_cost(const Table& table) {
  const double per_cell = table.sparse() ? 6 : 2;
  return per_cell * static_cast<double>(table.stored()) + 32.0 * static_cast<double>(table.rows()) +
         128.0 * static_cast<double>(table.cols());
}

template <class Real>
RowVector prior_scores(const Table& table, const MatrixOf<Real>& scores, Context& context) {
  return sum_down<Real>(table.cols(), scores.cols(), 4, context,
                        [&](Index y, Index k) { return PackOf<Real>::load(&scores(y, k)) * table.prior[y]; });
}

template <class Real>
void SweepOf<Real>::run(const MatrixOf<Real>* scores, const RowVector& bias, Index sum_count, Step step,
                        MatrixOf<Real>* mass) {
  step_sums_ = sum_count;
  if (table_.smoothed()) return run_smoothed(scores, bias, step, mass);
  run_stored(scores, bias, sum_count, step, mass);
}

// The prior adds a term of rank one to each product, so that the table stays sparse.
template <class Real>
void SweepOf<Real>::run_smoothed(const MatrixOf<Real>* scores, const RowVector& bias, Step step, MatrixOf<Real>* mass) {
  const Index width = bias.size();
  RowVectorOf<Real> offsets(width);
  offsets = bias.cast<Real>();
  RowVectorOf<Real> of_prior;
  if (scores != nullptr) of_prior = prior_scores(table_, *scores, context_).template cast<Real>();
  const auto step_with_prior = [&](const BlockOf<Real>& block) {
    const double* shares = table_.prior_share.data() + block.rows.begin;
    for (Index i = 0; scores != nullptr && i < block.rows.size(); ++i) {
      for (Index k = 0; k < width; k += PackOf<Real>::size) {
        const auto own = fma(PackOf<Real>::load(block.values.row(i) + k), PackOf<Real>(1 - shares[i]),
                             PackOf<Real>::load(&offsets[k]));
        fma(PackOf<Real>::load(&of_prior[k]), PackOf<Real>(shares[i]), own).store(block.values.row(i) + k);
      }
    }
    step(block);
    for (Index k = 0; mass != nullptr && k < width; k += PackOf<Real>::size) {
      PackOf<Real> to_prior = 0.0;
      for (Index i = 0; i < block.rows.size(); ++i) {
        const auto weights = PackOf<Real>::load(block.values.row(i) + k);
        to_prior = fma(weights, PackOf<Real>(shares[i]), to_prior);
        (weights * (1 - shares[i])).store(block.values.row(i) + k);
      }
      to_prior.add_to(block.sums + step_sums_ + k);
    }
  };
  run_stored(scores, RowVector::Zero(width), step_sums_ + width, step_with_prior, mass);
  if (mass == nullptr) return;
  const RowVectorOf<Real> to_prior = tallies_.row(0).segment(step_sums_, width).template cast<Real>();
  for_parts(context_, table_.cols(), 4.0 * static_cast<double>(mass->size()), [&](Range part) {
    for (Index y = part.begin; y < part.end; ++y) mass->row(y) += static_cast<Real>(table_.prior[y]) * to_prior;
  });
}

template <class Real>
void SweepOf<Real>::run_stored(const MatrixOf<Real>* scores, const RowVector& bias, Index sum_count, Step step,
                               MatrixOf<Real>* mass) {
  scores_ = scores;
  bias_ = bias.cast<Real>();
  step_ = &step;
  width_ = bias.size();
  stride_ =
      width_ % 128 == 0 ? width_ + 64 / Index{sizeof(Real)} : width_;  // a power of two would crowd a few cache sets
  block_rows_ = width_ * table_.cols() <= 2048 && width_ > 32 ? kMostBlockRows / 2 : kMostBlockRows;
  sum_count_ = sum_count;
  const double work = sweep_cost(table_) * static_cast<double>(width_);

  // The schedule depends on the shape alone, never on the threads, so that the bits do not either.
  const Index mass_size = table_.cols() * width_;
  if (mass == nullptr) {
    run_fused(part_count(ceil_div(table_.rows(), 24), work, 1e5), nullptr);
    return;
  }
  resize_large(*mass, table_.cols(), width_);
  if constexpr (kSingle<Real>) {
    if (table_.bands && scores != nullptr) return run_banded(*table_.bands, *mass);
  }
  const bool cached = mass_size <= kLargestCachedMass;
  const bool narrow = table_.sparse() && width_ * Index{sizeof(Real)} <= kNarrowBytes;
  const double share_of_part = (cached ? kCellsPerColumnInPart : kCellsPerColumnInNarrowPart) *
                               static_cast<double>(table_.cols()) / static_cast<double>(table_.stored());
  const Index parts = part_count(ceil_div(table_.rows(), 24), work, std::max(1.5e5, share_of_part * work));
  if (work < 6e5 || ((cached || narrow) && parts >= 2 && !table_.short_columns())) {
    run_fused(parts, mass);
  } else {
    run_by_columns(*mass);
  }
}

template <class Real>
void SweepOf<Real>::weigh(const MatrixView& w, Range in_w, Range rows, Strided<Real> values, Index part) {
  if (scores_ != nullptr) gather<Real>(w, in_w, {scores_->data(), width_}, bias_.data(), values, width_);
  double* tally = &tallies_(part, 0);
  (*step_)({rows, values, width_, tally, tally + sum_count_});
}

// For a tall table: each part of the rows adds into its own copy of the mass while the block is in cache.
template <class Real>
void SweepOf<Real>::run_fused(Index parts, MatrixOf<Real>* mass) {
  const Index mass_size = mass != nullptr ? mass->size() : 0;
  // The parts run in waves, so that the copies of a large mass are no more than the threads.
  const Index wave =
      std::min(parts, std::max<Index>(context_.threads(), kSharedBytes / (1 + mass_size * Index{sizeof(Real)})));
  reserve(shared_, (wave == parts ? wave - 1 : wave) * mass_size);
  const auto mass_of = [&](Index part) {
    return part == 0 ? mass->data() : shared_.data() + (part - 1) % wave * mass_size;
  };
  // A table too large for a rounded copy is also too large for the caches.
  const bool streamed = !table_.sparse() && table_.stored() > kLargestRoundedCopy &&
                        table_.cols() <= kMostStreamedColumns && mass != nullptr && scores_ != nullptr;
  const auto run_part = [&](Index part, int worker) {
    reserve(scratch_[worker], block_rows_ * (stride_ + (streamed && kSingle<Real> ? table_.cols() : 0)));
    float* copy = nullptr;
    if constexpr (kSingle<Real>) copy = scratch_[worker].data() + block_rows_ * stride_;
    const Strided<Real> values{scratch_[worker].data(), stride_};
    if (mass != nullptr) std::fill_n(mass_of(part), mass_size, Real{0});
    const Range own = table_.rows_holding(share(table_.stored(), parts, part));
    for (Index first = own.begin; first < own.end; first += block_rows_) {
      const Range rows{first, std::min(first + block_rows_, own.end)};
      const MatrixView w = streamed ? block_of(table_.channel(), rows, copy) : table_.channel();
      const Range in_w = streamed ? Range{0, rows.size()} : rows;
      weigh(w, in_w, rows, values, part);
      if (mass == nullptr) continue;
      scatter<Real>(w, in_w, {0, table_.cols()}, {values.data, stride_}, {mass_of(part), width_}, width_);
    }
  };
  clear_tallies(parts);
  for (Index first = 0; first < parts; first += wave) {
    const Index count = std::min(wave, parts - first);
    const double work = sweep_cost(table_) * static_cast<double>(width_ * count) / static_cast<double>(parts);
    context_.parallel_for(count, work, [&](Index index, int worker) { run_part(first + index, worker); });
    if (mass == nullptr || parts == 1) continue;
    for_parts(context_, table_.cols(), 8.0 * static_cast<double>(count * mass_size), [&](Range cols) {
      for (Index part = std::max<Index>(first, 1); part < first + count; ++part) {
        mass->middleRows(cols.begin, cols.size()) +=
            Eigen::Map<const MatrixOf<Real>>(mass_of(part) + cols.begin * width_, cols.size(), width_);
      }
    });
  }
  total_tallies(parts);
}

// For a wide table, where copies of the mass would cost too much: threads share out a run of rows to weigh, and then
// the columns to add them into.
template <class Real>
void SweepOf<Real>::run_by_columns(MatrixOf<Real>& mass) {
  const Index runs = ceil_div(table_.rows() * stride_ * Index{sizeof(Real)}, kSharedBytes);
  const Index longest = ceil_div(table_.rows(), runs);
  const double work = sweep_cost(table_) * static_cast<double>(width_) / static_cast<double>(2 * runs);
  const Index row_parts = part_count(ceil_div(longest, 48), work, 1e5);
  // Without the transpose, a sparse row is searched once for each part of the columns, so those parts are few.
  const bool transposed = table_.short_columns() || (table_.has_transpose() && context_.threads() > 2);
  const Index column_parts =
      table_.sparse() ? context_.threads() : std::min<Index>(context_.threads(), ceil_div(table_.cols(), 12));
  const auto column_edge = [&](Index part) -> Index {
    const auto& before = table_.cells_before;
    return std::ranges::lower_bound(before, table_.stored() * part / column_parts) - before.begin();
  };
  reserve(shared_, longest * stride_);
  clear_tallies(row_parts);
  for (Index index = 0; index < runs; ++index) {
    const Range run = share(table_.rows(), runs, index);
    context_.parallel_for(row_parts, work, [&](Index part, int) {
      const Range own = share_in_tiles(run.size(), row_parts, part);
      for (Index first = own.begin; first < own.end; first += block_rows_) {
        const Range rows{run.begin + first, run.begin + std::min(first + block_rows_, own.end)};
        weigh(table_.channel(), rows, rows, {shared_.data() + first * stride_, stride_}, part);
      }
    });
    if (transposed) {
      const MatrixView transpose = table_.transpose();
      table_.for_column_parts(work, context_, [&](Range cols) {
        collect<Real>(transpose, run, cols, {shared_.data(), stride_}, {mass.data(), width_}, width_, index == 0);
      });
      continue;
    }
    context_.parallel_for(column_parts, work, [&](Index part, int) {
      const Range cols{column_edge(part), column_edge(part + 1)};
      scatter<Real>(table_.channel(), run, cols, {shared_.data(), stride_}, {mass.data(), width_}, width_, index == 0);
    });
  }
  total_tallies(row_parts);
}

// A band's rows lie anywhere, so each stage runs over the whole table.
template <class Real>
void SweepOf<Real>::run_banded(const BandedTable& bands, MatrixOf<Real>& mass)
  requires kSingle<Real>
{
  reserve(shared_, table_.rows() * stride_);
  const auto multiply = [&](const Bands& left, Strided<const Real> right, const Real* bias, Strided<Real> out) {
    const double work = static_cast<double>(std::ssize(left.values) * width_);
    for_parts(context_, left.size(), work / 8,
              [&](Range part) { multiply_bands(left, part, right, bias, out, width_); });
  };
  multiply(bands.by_row, {scores_->data(), width_}, bias_.data(), {shared_.data(), stride_});
  const Index blocks = ceil_div(table_.rows(), kMostBlockRows);
  clear_tallies(blocks);
  context_.parallel_for(blocks, 16.0 * static_cast<double>(table_.rows() * width_), [&](Index block, int) {
    const Range rows = share(table_.rows(), blocks, block);
    double* tally = &tallies_(block, 0);
    (*step_)({rows, {shared_.data() + rows.begin * stride_, stride_}, width_, tally, tally + sum_count_});
  });
  total_tallies(blocks);
  bias_.setZero();
  multiply(bands.by_column, {shared_.data(), stride_}, bias_.data(), {mass.data(), width_});
}

template <class Real>
void SweepOf<Real>::clear_tallies(Index parts) {
  const Index size = ceil_div(sum_count_ + width_, 8) * 8;
  if (tallies_.rows() < parts || tallies_.cols() < size) tallies_.resize(std::max(parts, tallies_.rows()), size);
  tallies_.topLeftCorner(parts, sum_count_).setZero();
  tallies_.block(0, sum_count_, parts, width_).setConstant(-kInfinity);
}

template <class Real>
void SweepOf<Real>::total_tallies(Index parts) {
  for (Index part = 1; part < parts; ++part) {
    tallies_.row(0).head(sum_count_) += tallies_.row(part).head(sum_count_);
    tallies_.row(0).segment(sum_count_, width_) = maxima().max(tallies_.row(part).segment(sum_count_, width_));
  }
}

template RowVector prior_scores(const Table&, const Matrix&, Context&);
template class SweepOf<float>;
template class SweepOf<double>;

}  // namespace betastar
