#include "betastar/soft/curvature.hpp"

#include "betastar/kernels/sweep.hpp"
#include "betastar/soft/policy.hpp"

namespace betastar {
namespace {

using Cells = PackOf<float>;

// For each cell, the log of its neighbour's cell in the same row over its own.
MatrixOf<float> log_ratios(const MatrixOf<float>& values, const std::vector<Index>& neighbours, Context& context) {
  MatrixOf<float> ratios(values.rows(), values.cols());
  for_parts(context, values.rows(), 40.0 * static_cast<double>(values.size()), [&](Range part) {
    for (Index row = part.begin; row < part.end; ++row) {
      for (Index z = 0; z < values.cols(); ++z)
        ratios(row, z) = values(row, z < std::ssize(neighbours) ? neighbours[z] : z);
    }
    const auto floored = [](const float* cells) { return max(Cells::load(cells), 1e-36); };
    for (Index at = part.begin * values.cols(); at < part.end * values.cols(); at += Cells::size)
      log(floored(ratios.data() + at) / floored(values.data() + at)).store(ratios.data() + at);
  });
  return ratios;
}

// The inner products between columns, on and above the diagonal.
MatrixOf<float> upper_products(const MatrixOf<float>& columns, Context& context) {
  constexpr Index kPanel = std::max<Index>(Cells::size, 16);
  const Index width = columns.cols();
  MatrixOf<float> products = MatrixOf<float>::Zero(width, width);
  context.parallel_for(ceil_div(width, kPanel), static_cast<double>(columns.size() * width) / 2, [&](Index panel, int) {
    const Index first = panel * kPanel;
    const Strided<const float> from{&columns(0, first), width};
    add_column_products(from, std::min(kPanel, width - first), from, width - first, columns.rows(),
                        {&products(first, first), width});
  });
  return products;
}

// target += factor * source, over the packs that a run touches. It must start at a whole pack.
EIGEN_ALWAYS_INLINE void add_multiple(float factor, const float* source, Range run, float* target) {
  for (Index k = run.begin; k < run.end; k += Cells::size)
    fma(Cells(factor), Cells::load(source + k), Cells::load(target + k)).store(target + k);
}

}  // namespace

double Curvature::cost(const Table& table, Index clusters) {
  const auto count = static_cast<double>(clusters);
  const auto lines = static_cast<double>(table.rows() + table.cols());
  const double fit = 2 * count * count * (static_cast<double>(table.rows()) + count) + 100 * count * lines + 1e5;
  return fit / (sweep_cost(table) * static_cast<double>(padded<float>(clusters)) + 1e5);
}

void Curvature::fit(const Table& table, MatrixOf<float> joint, MatrixOf<float> sqrt_decoders, const Clusters& clusters,
                    double beta, Context& context) {
  const Index count = clusters.weights.size();
  const Index width = joint.cols();
  const auto down = [&](const MatrixOf<float>& left, const MatrixOf<float>& right) {
    return sum_down<float>(left.rows(), width, 6, context, [&](Index row, Index k) {
      return Cells::load(&left(row, k)) * Cells::load(&right(row, k));
    });
  };
  // A move towards the neighbour is linear in the logs of the decoder, so it shifts each logit by their difference.
  directions_ = log_ratios(sqrt_decoders, clusters.neighbours, context) * sqrt_decoders;
  const RowVector means = down(directions_, sqrt_decoders);
  directions_ -= sqrt_decoders.rowwise() * means.cast<float>();
  const RowVector inverse_lengths = down(directions_, directions_).max(1e-10).rsqrt();
  directions_.rowwise() *= inverse_lengths.cast<float>().eval();
  RowVector offsets = 2 * means / beta;
  offsets.head(count) += (clusters.weights(clusters.neighbours) / clusters.weights).log();
  MatrixOf<float> shifts = log_ratios(joint, clusters.neighbours, context);
  shifts = (shifts.rowwise() - offsets.cast<float>().eval()).rowwise() * inverse_lengths.cast<float>().eval();
  const MatrixOf<float> moved = joint * shifts;

  weights_ = clusters.weights;
  scales_.resize(2 * count);
  scales_ << (4 * weights_).rsqrt(), (beta * weights_ * clusters.held.max(1e-6)).rsqrt();
  const RowVectorOf<float> units = (std::sqrt(beta) * scales_).cast<float>();
  MatrixOf<float> slopes = MatrixOf<float>::Zero(table.rows(), padded<float>(2 * count));
  for (Index x = 0; x < table.rows(); ++x) {
    const auto unit = static_cast<float>(1 / std::sqrt(table.p_x[x]));
    slopes.row(x).head(count) = moved.row(x).head(count) * unit * units.head(count);
    slopes.row(x).segment(count, count) = joint.row(x).head(count) * unit * units.tail(count);
  }
  // Clusters compete for rows, which couples them, and each has a curvature of its own.
  MatrixOf<float> hessian = upper_products(slopes, context);
  const RowVector spreads = down(moved, shifts);
  for (Index z = 0; z < count; ++z) {
    hessian(z, z) += static_cast<float>(1 - beta * spreads[z] / (4 * weights_[z]));
    hessian(count + z, count + z) += static_cast<float>(clusters.imbalances[z] / std::max(clusters.held[z], 1e-6));
  }
  // Levenberg's damping, as little as keeps the curvature positive.
  count_ = count;
  for (damping_ = std::max(damping_ / 4, policy::kLeastDamping); !factorise(hessian);) {
    damping_ *= 4;
    if (damping_ > 1) return clear();
  }
}

// Cholesky's method, a panel of rows at a time, so that nearly all of the work is one matrix product.
bool Curvature::factorise(const MatrixOf<float>& hessian) {
  const Index size = 2 * count_;
  const Index width = hessian.cols();
  upper_.resize(size, width);
  inverse_pivots_.setZero(width);
  for (Index first = 0; first < size; first += Cells::size) {
    const Index height = std::min(Cells::size, size - first);
    upper_.block(first, first, height, width - first) = -hessian.block(first, first, height, width - first);
    const Strided<const float> above{&upper_(0, first), width};
    add_column_products(above, height, above, width - first, first, {&upper_(first, first), width});
    for (Index j = first; j < first + height; ++j) {
      float* own = &upper_(j, 0);
      const auto pivot = static_cast<float>(damping_ - own[j]);
      // A smaller pivot means that most of the damping went on making the curvature positive.
      if (!(pivot > 0.7 * damping_)) return false;
      inverse_pivots_[j] = 1 / std::sqrt(pivot);
      std::fill(own + first, own + j + 1, 0.0F);
      for (Index k = first; k < width; k += Cells::size) (Cells::load(own + k) * -inverse_pivots_[j]).store(own + k);
      for (Index i = j + 1; i < first + height; ++i) add_multiple(own[i], own, {first, width}, &upper_(i, 0));
    }
  }
  lower_.setZero(size, width);
  for (Index j = 1; j < size; ++j) lower_.row(j).head(j) = upper_.col(j).head(j).transpose();
  return true;
}

template <class Real>
void Curvature::solve(MatrixOf<Real>& gradient, Context& context) const {
  using Own = PackOf<Real>;
  const Index rows = directions_.rows();
  const Index size = 2 * count_;
  RowVector along = sum_down<Real>(rows, gradient.cols(), 6, context, [&](Index y, Index k) {
    return Own::load(&gradient(y, k)) * Own::load(&directions_(y, k));
  });
  RowVector sides(size);
  sides << 4 * weights_ * along.head(count_), weights_ * gradient.row(rows).head(count_).template cast<double>();
  RowVectorOf<float> rest = RowVectorOf<float>::Zero(upper_.cols());
  rest.head(size) = (sides * scales_).cast<float>();
  for (Index j = 0; j < size; ++j)
    add_multiple(-rest[j] * inverse_pivots_[j], &upper_(j, 0), {j - j % Cells::size, size}, rest.data());
  rest *= inverse_pivots_;
  for (Index j = size - 1; j > 0; --j) add_multiple(-rest[j] * inverse_pivots_[j], &lower_(j, 0), {0, j}, rest.data());
  sides = (rest * inverse_pivots_).head(size).cast<double>() * scales_;

  gradient.row(rows).head(count_) = (sides.tail(count_) * weights_).template cast<Real>();
  along.head(count_) = sides.head(count_) - along.head(count_);
  const RowVectorOf<Real> extra = along.cast<Real>();
  for (Index y = 0; y < rows; ++y) {
    for (Index k = 0; k < gradient.cols(); k += Own::size)
      fma(Own::load(&directions_(y, k)), Own::load(&extra[k]), Own::load(&gradient(y, k))).store(&gradient(y, k));
  }
}

template void Curvature::solve(MatrixOf<float>&, Context&) const;
template void Curvature::solve(Matrix&, Context&) const;

}  // namespace betastar
