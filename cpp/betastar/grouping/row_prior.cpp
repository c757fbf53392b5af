#include "betastar/grouping/row_prior.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "betastar/base/simd.hpp"

namespace betastar {
namespace {

constexpr Index kMostComponents = 32;
constexpr Index kMostSteps = 16;
constexpr Index kRefitSteps = 3;
constexpr double kSettled = 0.2;  // nats that a step must gain
constexpr double kWeakest = 0.05;
constexpr double kStrongest = 1000;  // times the largest row, beyond which a strength is as good as infinite
constexpr double kNudge = 0.05;      // in the logarithm of the strength, for its derivatives
constexpr double kMeanPadding = 1;   // the draws from p(y) that are added to each component

// Rows are of a few kinds if they vary within each by less than this share of their sampling variance. That is a strong
// claim, which must beat every other prior by the second number of nats.
constexpr double kKindSpread = 0.15;
constexpr double kKindsMargin = 8;

// The charge for a component, in nats. A spurious one gains about half a nat for each column and one or two for the
// choice of where to split, so this is three times that.
double charge(Index cols) { return 1.5 * static_cast<double>(cols) + 2; }

// log Gamma(x), less a constant, to 1e-9: Stirling's series at x + 4.
Pack log_gamma(Pack x) {
  const Pack far = x + 4.0;
  const Pack inverse = Pack(1.0) / far;
  const Pack square = inverse * inverse;
  const Pack series = inverse * fma(square, fma(square, fma(square, -1.0 / 1680, 1.0 / 1260), -1.0 / 360), 1.0 / 12);
  return fma(far - 0.5, log(far), series) - far - log(x * (x + 1.0) * (x + 2.0) * (x + 3.0));
}

// Expectation maximisation for a prior.
class Fit {
 public:
  Fit(const DistinctRows& rows, const RowPrior& prior)
      : rows_(rows), count_(prior.components()), width_(padded(count_)), logits_(width_) {}

  // For each cell and component, the logarithm of its factor in a row's chance: a rising factorial.
  void tabulate(const RowPrior& prior, double strength, Matrix& factors) {
    bases_.setConstant(rows_.cols + 1, width_, strength);
    bases_.topLeftCorner(rows_.cols, count_) = (strength * prior.means).max(1e-300);
    offsets_.resizeLike(bases_);
    for (Index i = 0; i < bases_.size(); i += Pack::size) log_gamma(Pack::load(&bases_(i))).store(&offsets_(i));
    factors.resize(std::ssize(rows_.cells), width_);
    for (Index cell = 0; cell < factors.rows(); ++cell) {
      const auto [count, y] = rows_.cells[cell];
      const double sign = y < rows_.cols ? 1 : -1;
      for (Index j = 0; j < width_; j += Pack::size) {
        const Pack rising = log_gamma(Pack::load(&bases_(y, j)) + count) - Pack::load(&offsets_(y, j));
        (rising * sign).store(&factors(cell, j));
      }
    }
  }

  // Calls visit(row, shares) with the chances that each row came from each component. Returns the log-likelihood.
  template <class Visit>
  double expect(const RowPrior& prior, const Visit& visit) {
    tabulate(prior, prior.strength, factors_);
    RowVector log_weights = RowVector::Constant(width_, -1e300);
    log_weights.head(count_) = prior.weights.log();
    Vector tops(rows_.size()), sums(rows_.size());
    for (Index x = 0; x < rows_.size(); ++x) {
      Pack highest = -kInfinity;
      for (Index j = 0; j < width_; j += Pack::size) {
        Pack logit = Pack::load(&log_weights[j]);
        for (const Index cell : rows_.cells_of(x)) logit = logit + Pack::load(&factors_(cell, j));
        logit.store(&logits_[j]);
        highest = max(highest, logit);
      }
      tops[x] = highest.largest();
      Pack total = 0.0;
      for (Index j = 0; j < width_; j += Pack::size) {
        const Pack share = exp(Pack::load(&logits_[j]) - tops[x]);
        share.store(&logits_[j]);
        total = total + share;
      }
      sums[x] = total.sum();
      const Pack scale = rows_.repeats[x] / sums[x];
      for (Index j = 0; j < width_; j += Pack::size) (Pack::load(&logits_[j]) * scale).store(&logits_[j]);
      visit(x, logits_.data());
    }
    return (Eigen::Map<const Vector>(rows_.repeats.data(), rows_.size()) * (tops + sums.log())).sum();
  }

  // Scores the prior, and then improves it.
  void step(RowPrior& prior, const RowVector& p_y) {
    shares_.setZero(std::ssize(rows_.cells), width_);
    const double likelihood = expect(prior, [&](Index x, const double* shares) {
      const Index width = width_;
      double* sums = shares_.data();
      for (const Index cell : rows_.cells_of(x)) {
        for (Index j = 0; j < width; j += Pack::size) Pack::load(shares + j).add_to(sums + cell * width + j);
      }
    });
    prior.score = likelihood - charge(rows_.cols) * static_cast<double>(count_ - 1);

    // A factor's slope in the logarithm of the strength is the number of its samples that were fresh draws from the
    // component's mean, and the new mean counts those (Minka's fixed point).
    tabulate(prior, prior.strength * std::exp(kNudge), above_);
    tabulate(prior, prior.strength * std::exp(-kNudge), below_);
    const double curvature = (shares_ * (above_ + below_ - 2 * factors_)).sum() / (kNudge * kNudge);
    above_ = shares_ * (above_ - below_) / (2 * kNudge);
    Matrix draws = Matrix::Zero(rows_.cols + 1, width_);
    double largest = 1;
    for (Index cell = 0; cell < shares_.rows(); ++cell) {
      const auto [count, y] = rows_.cells[cell];
      draws.row(y) += y < rows_.cols ? above_.row(cell) : shares_.row(cell);
      largest = std::max(largest, count);
    }
    prior.weights = draws.row(rows_.cols).head(count_) + 0.5;
    prior.weights /= prior.weights.sum();
    prior.means = draws.topLeftCorner(rows_.cols, count_).max(0.0).colwise() + kMeanPadding * p_y.transpose();
    prior.means.rowwise() /= prior.means.colwise().sum().eval();
    // Newton's step, or a long one uphill where the curve is not concave.
    const double slope = above_.sum();
    const double move = slope / std::max({-curvature, std::abs(slope) / 1.5, 1e-3});
    prior.strength = std::clamp(prior.strength * std::exp(move), kWeakest, kStrongest * largest);
  }

 private:
  const DistinctRows& rows_;
  Index count_;
  Index width_;
  RowVector logits_;
  Matrix bases_, offsets_, factors_, above_, below_, shares_;
};

// Gives up once the steps that are left could not reach the score of a rival, even at the pace of the last.
void improve(RowPrior& prior, const DistinctRows& rows, const RowVector& p_y, Index steps, double rival,
             Context& context) {
  Fit fit(rows, prior);
  double before = -kInfinity;
  for (Index left = steps - 1; left >= 0; --left) {
    fit.step(prior, p_y);
    context.checkpoint();
    const double gain = prior.score - std::exchange(before, prior.score);
    if (gain < kSettled || prior.score + gain * static_cast<double>(left) < rival || context.out_of_time()) break;
  }
}

// A prior whose components are these groups of the rows.
RowPrior prior_of(const Rung& groups, const DistinctRows& rows, double strength) {
  RowVector weights = RowVector::Zero(groups.decoder.rows());
  for (Index x = 0; x < rows.size(); ++x) weights[groups.labels[x]] += rows.repeats[x];
  return {groups.decoder.transpose(), weights / weights.sum(), strength};
}

}  // namespace

DistinctRows::DistinctRows(const MatrixView& counts) : cols(counts.cols), of_row(counts.rows, -1) {
  // Cells and rows are told apart by hashes of 64 bits. Small whole counts, which are most, are looked up directly.
  const auto mixed = [](std::uint64_t hash, std::uint64_t more) { return Random(Random(hash).bits() ^ more).bits(); };
  const Index small = std::clamp<Index>(4 * counts.stored() / (cols + 1), 1, 1024);
  Labels small_cells(small * (cols + 1), -1);
  std::unordered_map<std::uint64_t, std::int32_t> large_cells, known_rows;
  std::uint64_t hash = 0;
  const auto add = [&](Index y, double count) {
    const bool direct = count < static_cast<double>(small) && count == std::floor(count);
    std::int32_t& cell = direct
                             ? small_cells[y * small + static_cast<Index>(count)]
                             : large_cells.try_emplace(mixed(y, std::bit_cast<std::uint64_t>(count)), -1).first->second;
    if (cell < 0) cell = static_cast<std::int32_t>(cells.size()), cells.push_back({count, y});
    members.push_back(cell);
    hash = mixed(hash, cell);
  };
  for (Index x = 0; x < counts.rows; ++x) {
    double total = 0;
    hash = 0;
    counts.for_row(x, [&](Index y, double count) {
      if (count > 0) add(y, count), total += count;
    });
    if (total == 0) continue;
    add(cols, total);
    samples += total;
    const auto [place, fresh] = known_rows.try_emplace(hash, static_cast<std::int32_t>(size()));
    if (fresh) repeats.push_back(0), starts.push_back(std::ssize(members));
    members.resize(starts.back());
    ++repeats[of_row[x] = place->second];
  }
}

void refit(RowPrior& prior, const DistinctRows& rows, const RowVector& p_y, Context& context) {
  improve(prior, rows, p_y, kRefitSteps, -kInfinity, context);
}

RowPrior fit_row_prior(const DistinctRows& rows, const RowVector& p_y, double strength, Index limit, Random& random,
                       Context& context) {
  limit = std::min(limit, kMostComponents);
  RowPrior best{p_y.transpose(), RowVector::Ones(1), strength};
  improve(best, rows, p_y, kMostSteps, -kInfinity, context);
  // Each mixture starts from groups of the plainly shrunk rows, and from a strength that leaves them room to move.
  const double start = 4 * best.strength;
  const std::vector<Rung> rungs = group_rows(posterior_means(rows, best), limit, 0, random, context);
  const double mean_size = rows.samples / std::accumulate(rows.repeats.begin(), rows.repeats.end(), 0.0);
  const auto merit = [](const RowPrior& prior) { return prior.score - (prior.of_kinds ? kKindsMargin : 0); };
  for (Index size = 2; size <= limit && rungs[size - 1].decoder.rows() == size && !context.out_of_time(); ++size) {
    RowPrior prior = prior_of(rungs[size - 1], rows, start * static_cast<double>(size));
    improve(prior, rows, p_y, kMostSteps, merit(best), context);
    prior.of_kinds = mean_size < kKindSpread * prior.strength;
    if (merit(prior) > merit(best)) best = std::move(prior);
  }
  return best;
}

MixedRows posterior_means(const DistinctRows& rows, const RowPrior& prior) {
  MixedRows means;
  means.distributions = prior.means;
  // With few columns, it is cheaper to add the prior's part to the cells.
  const bool narrow = rows.cols <= 8;
  if (narrow) means.distributions.resize(rows.cols, 0);
  Fit(rows, prior).expect(prior, [&](Index x, const double* shares) {
    const double total = rows.cells[rows.members[rows.starts[x + 1] - 1]].count;
    const double scale = total / (total + prior.strength);
    const auto add = [&](Index column, double mass) {
      means.columns.push_back(static_cast<std::int32_t>(column));
      means.masses.push_back(scale * mass);
    };
    const Index first = means.starts.back();
    for (Index y = 0; narrow && y < rows.cols; ++y)
      add(y, prior.strength * (prior.means.row(y) * Eigen::Map<const RowVector>(shares, prior.components())).sum());
    for (Index j = 0; !narrow && j < prior.components(); ++j) add(rows.cols + j, prior.strength * shares[j]);
    for (Index i = rows.starts[x]; i + 1 < rows.starts[x + 1]; ++i) {
      const auto [count, y] = rows.cells[rows.members[i]];
      if (narrow) {
        means.masses[first + y] += scale * rows.repeats[x] * count;
      } else {
        add(y, rows.repeats[x] * count);
      }
    }
    means.starts.push_back(std::ssize(means.masses));
  });
  return means;
}

}  // namespace betastar
