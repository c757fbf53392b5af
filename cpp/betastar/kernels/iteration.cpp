#include "betastar/kernels/iteration.hpp"

#include <cmath>

#include "betastar/base/reduce.hpp"
#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// Calls body(first row, visit) for groups of rows, where visit(each) calls each(i) for the rows of the group, unrolled.
// Working on a few rows side by side hides the latency of each.
constexpr int kGroupRows = 4;
template <class Body>
EIGEN_ALWAYS_INLINE void for_row_groups(Index rows, const Body& body) {
  Index first = 0;
  for (; first + kGroupRows <= rows; first += kGroupRows)
    body(first, [](const auto& each) { each(0), each(1), each(2), each(3); });
  for (; first < rows; ++first) body(first, [](const auto& each) { each(0); });
}

// Turns logits into p(x) q(z|x). Adds the mean of log N(x) to sums[0] and, if asked, H(Z|X) to sums[1].
template <bool WithEntropy, class Real>
[[gnu::flatten]] void softmax(const BlockOf<Real>& block, const double* p_x, double* log_norm) {
  using Logits = PackOf<Real>;
  using Group = std::array<Logits, kGroupRows>;
  const Index rows = block.rows.size();
  const Index width = block.width;
  const Strided<Real> values = block.values;
  std::array<Real, kMostBlockRows> peaks;
  std::array<Real, kMostBlockRows> norms;
  [[maybe_unused]] std::array<Real, kMostBlockRows> moments;
  for_row_groups(rows, [&](Index first, const auto& each) {
    Group peak;
    each([&](int i) { peak[i] = Logits::load(values.row(first + i)); });
    for (Index k = Logits::size; k < width; k += Logits::size)
      each([&](int i) { peak[i] = max(peak[i], Logits::load(values.row(first + i) + k)); });
    each([&](int i) { peaks[first + i] = peak[i].largest(); });
  });
  for_row_groups(rows, [&](Index first, const auto& each) {
    Group peak, norm, logit;
    [[maybe_unused]] Group moment;
    each([&](int i) {
      peak[i] = peaks[first + i];
      norm[i] = moment[i] = 0.0;
    });
    for (Index k = 0; k < width; k += Logits::size) {
      each([&](int i) { logit[i] = Logits::load(values.row(first + i) + k) - peak[i]; });
      each([&](int i) {
        const Logits weight = exp(logit[i]);
        weight.store(values.row(first + i) + k);
        norm[i] = norm[i] + weight;
        if constexpr (WithEntropy) moment[i] = fma(weight, max(logit[i], Format<Real>::kLowestExponent), moment[i]);
      });
    }
    each([&](int i) {
      norms[first + i] = norm[i].sum();
      if constexpr (WithEntropy) moments[first + i] = moment[i].sum();
    });
  });
  std::array<double, kMostBlockRows> log_norms;
  Pack bound = 0.0;
  Pack entropy = 0.0;
  for (Index i = 0; i < rows; i += Pack::size) {
    const Pack p = Pack::load(p_x + i, rows - i, 0);
    const Pack norm = Pack::load(&norms[i], rows - i, 1);
    const Pack log_sum = log(norm);
    const Pack log_total = log_sum + Pack::load(&peaks[i], rows - i, 0);
    bound = fma(p, log_total, bound);
    if constexpr (WithEntropy) entropy = fma(p, log_sum - Pack::load(&moments[i], rows - i, 0) / norm, entropy);
    log_total.store(&log_norms[i]);
    (p / norm).store(&norms[i]);
  }
  block.sums[0] += bound.sum();
  block.sums[1] += entropy.sum();
  if (log_norm != nullptr) std::copy_n(log_norms.data(), rows, log_norm);
  for_row_groups(rows, [&](Index first, const auto& each) {
    Group scale;
    each([&](int i) { scale[i] = norms[first + i]; });
    for (Index k = 0; k < width; k += Logits::size)
      each([&](int i) { (Logits::load(values.row(first + i) + k) * scale[i]).store(values.row(first + i) + k); });
  });
}

Information information_of(const Table& table, const Matrix& joint, double conditional_entropy, Context& context) {
  const RowVector marginal = column_sums(joint, context);
  Information result;
  if ((marginal > 0).count() < 2) return result;
  const RowVector share = marginal / marginal.sum();
  result.entropy = -(share * share.max(std::numeric_limits<double>::min()).log()).sum();
  result.relevance = (marginal * column_divergences(table, joint, marginal, context)).sum();
  // The rate is a difference, so near the origin rounding could put it below the relevance, where it never is.
  result.rate = std::max(result.entropy - conditional_entropy, result.relevance);
  return result;
}

}  // namespace

void Iteration::set_state(const Matrix& state, Tradeoff tradeoff) {
  tradeoff_ = tradeoff;
  const double scale = 1 / (tradeoff.beta * tradeoff.alpha);
  bias_ = scores_from_mass(table(), state, scale, scores_, context());
  for (Index k = 0; k < bias_.size(); k += Pack::size) {
    const Pack weight = Pack::load(&bias_[k]);
    select(weight > 0.0, log(weight) * (1 / tradeoff.alpha - scale), kLogZero).store(&bias_[k]);
  }
}

template <class Real>
void IterationOf<Real>::set_roots(MatrixOf<Real>& roots, const RowVector& log_weights, Tradeoff tradeoff) {
  tradeoff_ = tradeoff;
  const double scale = 1 / (tradeoff.beta * tradeoff.alpha);
  scores_from_roots(table(), roots, RowVector::Constant(roots.cols(), scale), scores_, context());
  bias_ = (log_weights / tradeoff.alpha).max(kSingle<Real> ? -1e37 : kLogZero);
}

template <class Real>
double IterationOf<Real>::update(MatrixOf<Real>* next, const Extras& extras) {
  const auto step = [&](const BlockOf<Real>& block) {
    const double* p_x = table().p_x.data() + block.rows.begin;
    double* log_norm = extras.log_norm != nullptr ? extras.log_norm->data() + block.rows.begin : nullptr;
    (extras.conditional_entropy != nullptr ? softmax<true, Real> : softmax<false, Real>)(block, p_x, log_norm);
    if (extras.inspect != nullptr)
      (*extras.inspect)({block.rows, block.values, block.width, block.sums + kOwnSums, block.maxima});
  };
  if (extras.log_norm != nullptr) extras.log_norm->resize(table().rows());
  sweep_.run(&scores_, bias_, kOwnSums + extras.inspect_sums, step, next);
  if (extras.conditional_entropy != nullptr) *extras.conditional_entropy = sweep_.sums()[1];
  return tradeoff_.beta * tradeoff_.alpha * sweep_.sums()[0];
}

template <class Real>
double IterationOf<Real>::rate_of_update(const MatrixOf<Real>& next) const {
  const RowVector scores = sum_down<Real>(next.rows(), next.cols(), 6, context(), [&](Index y, Index k) {
    return PackOf<Real>::load(&next(y, k)) * PackOf<Real>::load(&scores_(y, k));
  });
  return scores.sum() - sweep_.sums()[0];
}

// H(Z|X) is the mean of log N(x) less that of the logits, whose rounding grows as 1 / beta.
template <class Real>
std::optional<Information> IterationOf<Real>::information_of_update(const Matrix& next) const
  requires(!kSingle<Real>)
{
  if (tradeoff_.beta * tradeoff_.alpha < 1e-3 || table().smallest_marginal < 1e-100) return std::nullopt;
  const RowVector logits = sum_down<double>(next.rows(), next.cols(), 6, context(), [&](Index y, Index k) {
    return Pack::load(&next(y, k)) * (Pack::load(&scores_(y, k)) + Pack::load(&bias_[k]));
  });
  return information_of(table(), next, std::max(sweep_.sums()[0] - logits.sum(), 0.0), context());
}

template class IterationOf<float>;
template class IterationOf<double>;

Information Iteration::measure(const SoftEncoder& encoder, Matrix* joint) {
  Matrix next = pad_columns(encoder.state, context());
  set_state(next, encoder.tradeoff);
  double conditional_entropy = 0;
  update(&next, {.conditional_entropy = &conditional_entropy});
  if (joint != nullptr) *joint = next.leftCols(encoder.clusters());
  return information_of(table(), next, conditional_entropy, context());
}

Matrix joint_of_encoder(const Table& table, const MatrixView& encoder, Context& context) {
  // The caller's rows, grouped by their row of W.
  std::vector<std::int32_t> first(table.rows(), -1);
  std::vector<std::int32_t> following(encoder.rows, -1);
  for (Index row = encoder.rows - 1; row >= 0; --row) {
    if (table.row_class[row] >= 0) following[row] = std::exchange(first[table.row_class[row]], row);
  }
  const auto fill = [&](const Block& block) {
    for (Index x = block.rows.begin; x < block.rows.end; ++x) {
      double* target = block.values.row(x - block.rows.begin);
      std::fill_n(target, block.width, 0.0);
      for (Index row = first[x]; row >= 0; row = following[row]) encoder.add_row(row, table.row_mass[row], target);
    }
  };
  Matrix joint;
  Sweep(table, context).run(nullptr, RowVector::Zero(padded(encoder.cols)), 0, fill, &joint);
  return joint.leftCols(encoder.cols);
}

Information measure_encoder(const Table& table, const MatrixView& encoder, Context& context) {
  const double work = 30.0 * static_cast<double>(encoder.stored());
  const RowVector conditional_entropy = sum_parts(context, encoder.rows, work, 1, [&](Range part, double* total) {
    for (Index row = part.begin; row < part.end; ++row) {
      const auto cells = encoder.cells(row);
      *total -= table.row_mass[row] * (cells * cells.max(std::numeric_limits<double>::min()).log()).sum();
    }
  });
  return information_of(table, pad_columns(joint_of_encoder(table, encoder, context), context), conditional_entropy[0],
                        context);
}

void write_encoder(const Table& table, const SoftEncoder& encoder, double* out, Context& context) {
  const Index clusters = encoder.clusters();
  const Index rows = table.row_mass.size();
  const auto row_of = [&](Index row) { return Eigen::Map<RowVector>(out + row * clusters, clusters); };
  std::vector<std::int32_t> first(table.rows(), -1);
  for (Index row = rows - 1; row >= 0; --row) {
    if (table.row_class[row] >= 0) first[table.row_class[row]] = static_cast<std::int32_t>(row);
  }
  const auto write = [&](const Block& block) {
    for (Index x = block.rows.begin; x < block.rows.end; ++x) {
      const Eigen::Map<const RowVector> weights(block.values.row(x - block.rows.begin), clusters);
      row_of(first[x]) = weights / table.p_x[x];
      Eigen::Map<RowVector>(block.sums, clusters) += weights;
    }
  };
  const Sweep::Step inspect = write;
  Iteration iteration(table, context);
  iteration.set_state(pad_columns(encoder.state, context), encoder.tradeoff);
  iteration.update(nullptr, {.inspect = &inspect, .inspect_sums = clusters});
  for (Index row = 0; row < rows; ++row) {
    const Index x = table.row_class[row];
    if (x < 0) row_of(row) = iteration.inspected();
    if (x >= 0 && first[x] != row) row_of(row) = row_of(first[x]);
  }
}

SoftEncoder blahut_arimoto(const Table& table, const Matrix& state, Tradeoff tradeoff, Index& iterations,
                           Context& context) {
  Iteration iteration(table, context);
  Matrix current = pad_columns(state, context);
  // The last update is the one that reading the encoder makes.
  Index made = 1;
  for (; made < iterations && !context.out_of_time(); ++made) {
    context.set_progress(static_cast<double>(made) / static_cast<double>(iterations));
    iteration.set_state(current, tradeoff);
    iteration.update(&current);
  }
  iterations = made;
  return {current.leftCols(state.cols()), tradeoff};
}

}  // namespace betastar
