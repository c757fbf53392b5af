#include "betastar/soft/stability.hpp"

#include "betastar/soft/policy.hpp"

namespace betastar {
namespace {

// In nats: what rounding does to a merge's gain, and to beta log c.
constexpr double kRoundedGain = 1e-15;
constexpr double kRoundedPrice = 1e-13;
// The central difference that stands for a derivative is accurate to about 1e-10, and its eigenvalue to this.
constexpr double kDifference = 1e-5;
constexpr double kRoundedGrowth = 1e-7;
constexpr Index kMostUpdates = 400;
// The pushes of one shake cancel round a ring about one time in twenty.
constexpr int kShakes = 3;
// A cluster is pushed up to this share of the way to its neighbour. It has come back if it is within this share of
// their squared distance, and its weight is as near as this.
constexpr double kPush = 0.3;
constexpr double kSamePlace = 1e-5;
constexpr double kSameLogWeight = 0.02;

}  // namespace

Refined Stability::polish(const Mixture& start, double beta) {
  const RefineLimits limits{
      .gain = 1e-25, .negligible = kRoundedGain, .most_updates = kMostUpdates, .merge_reach = policy::kMergeReach};
  return refine(iteration_, with_lifted_tails(start, iteration_.table(), iteration_.context()), {beta}, limits);
}

// Power iteration, on all clusters at once. The growth is the squared maximal correlation within the cluster, over
// beta.
Stability::Modes Stability::leading_modes(const Refined& solution, double beta) {
  const Table& table = iteration_.table();
  Context& context = iteration_.context();
  const Matrix centres = pad_columns(solution.mixture.sqrt_decoders, context);
  const Index count = solution.mixture.size();
  const Index width = centres.cols();
  const Vector offsets = table.p_x.log() - solution.log_norm;
  const RowVector log_weights = normalised_logs(solution.mixture.log_weights, width).max(kLogZero);
  const auto weigh = [&](const Block& block) {
    for (Index i = 0; i < block.rows.size(); ++i) {
      double* row = block.values.row(i);
      for (Index k = 0; k < width; k += Pack::size)
        exp(min(Pack::load(row + k) + offsets[block.rows.begin + i], 300)).store(row + k);
    }
  };
  Matrix scores, mass;
  const auto update = [&](Matrix decoders) {
    scores_from_roots(table, decoders, RowVector::Constant(width, 1 / beta), scores, context);
    iteration_.sweep().run(&scores, log_weights, 0, weigh, &mass);
    roots_from_mass(mass, column_sums(mass, context), decoders, context);
    return decoders;
  };
  const auto normalise = [&](Matrix& shifts) -> RowVector {
    const RowVector lengths = column_sums<double>(shifts.square(), context).sqrt();
    shifts.rowwise() /= lengths.max(1e-100);
    return lengths;
  };

  Modes modes{RowVector::Zero(width),
              centres * Matrix::NullaryExpr(centres.rows(), width, [&] { return random_.symmetric(); })};
  normalise(modes.shifts);
  for (Index step = 0; step < kMostUpdates; ++step) {
    modes.shifts = update(centres + kDifference * modes.shifts) - update(centres - kDifference * modes.shifts);
    const RowVector before = std::exchange(modes.growth, normalise(modes.shifts) / (2 * kDifference));
    // The estimates rise, and only their side of 1 matters.
    const auto open = modes.growth < 1 + kRoundedGrowth &&
                      300 * (modes.growth - before).abs() > (1 - modes.growth).max(kRoundedGrowth);
    if (step > 2 && !open.head(count).any()) break;
  }
  return modes;
}

Prices Stability::price(const Refined& solution, double beta, double tolerance) {
  PriceEffort effort = full_effort(iteration_.table(), solution.mixture.size());
  effort.most_steps = 100;
  effort.caution = policy::kCautionAlone;
  return pricer_.price(solution, beta, tolerance + 3 * solution.excess.abs().maxCoeff(), effort);
}

std::optional<Mixture> Stability::outgrown(const Refined& solution, double beta) {
  const Modes modes = leading_modes(solution, beta);
  Mixture mixture = solution.mixture;
  const auto shifted = [&](Index z, double by) -> Vector {
    return (solution.mixture.sqrt_decoders.col(z) + by * modes.shifts.col(z)).abs();
  };
  std::vector<Peak> halves;
  for (Index z = 0; z < mixture.size(); ++z) {
    if (modes.growth[z] > 1 + kRoundedGrowth && mixture.log_weights[z] > std::log(kRoundedPrice)) {
      const double apart = std::sqrt(beta * std::clamp(modes.growth[z] - 1, 1e-4, 0.1)) / 2;
      mixture.log_weights[z] -= kLn2;
      mixture.sqrt_decoders.col(z) = shifted(z, apart);
      halves.push_back({.log_weight = mixture.log_weights[z], .sqrt_decoder = shifted(z, -apart)});
    } else if (modes.growth[z] > 0.8) {
      // Unless the cluster is symmetric, a peak rises beside it shortly before it would split.
      for (const double by : {-0.3, -0.1, -0.03, 0.03, 0.1, 0.3}) pricer_.remember(shifted(z, by * std::sqrt(beta)));
    }
  }
  if (!halves.empty()) return with_columns(mixture, halves, iteration_.context());
  const std::vector<Peak> columns = price(solution, beta, kRoundedPrice).improving_columns;
  if (columns.empty()) return std::nullopt;
  for (const Peak& column : columns) pricer_.remember(column.sqrt_decoder);
  return with_columns(mixture, columns, iteration_.context());
}

Refined Stability::simplified(Refined optimum, double beta, Index fewest) {
  while (optimum.mixture.size() > fewest) {
    Refined fewer = polish(merge_down(iteration_, optimum.mixture, {beta}, optimum.mixture.size() - 1), beta);
    if (fewer.mixture.size() < fewest || fewer.bound < optimum.bound - 1e3 * kRoundedPrice || outgrown(fewer, beta))
      break;
    optimum = std::move(fewer);
  }
  return optimum;
}

// Optima at one beta share N(x). So another has a decoder with c = 1 that this one lacks, or other weights.
bool Stability::unique(const Refined& solution, double beta) {
  if (price(solution, beta, 100 * kRoundedPrice).tied) return false;
  for (int shake = 0; shake < kShakes; ++shake) {
    if (!comes_back(solution, beta)) return false;
  }
  return true;
}

bool Stability::comes_back(const Refined& solution, double beta) {
  Mixture shaken = solution.mixture;
  shaken.log_weights += RowVector::NullaryExpr(shaken.size(), [&] { return 0.3 * random_.symmetric(); });
  // Just after a birth, decoders that tie are too near for pricing to tell apart. They slide when pushed.
  Context& context = iteration_.context();
  const Matrix centres = pad_columns(shaken.sqrt_decoders, context);
  const Neighbours next = nearest_columns(centres, centres, shaken.size(), centres.rows(), context);
  for (Index z = 0; z < shaken.size(); ++z)
    shaken.sqrt_decoders.col(z) += kPush * random_.uniform() * (centres.col(next.index[z]) - centres.col(z));
  const Refined again = polish(shaken, beta);
  // Either a lower local optimum, or a valley too flat to converge in.
  if (again.bound < solution.bound - kRoundedPrice) return again.converged;
  if (again.mixture.size() != shaken.size()) return false;
  const Neighbours home = nearest_columns(pad_columns(again.mixture.sqrt_decoders, context), centres, shaken.size(),
                                          centres.rows(), context);
  for (Index z = 0; z < shaken.size(); ++z) {
    const Index was = home.index[z];
    if (std::abs(again.mixture.log_weights[z] - solution.mixture.log_weights[was]) > kSameLogWeight ||
        home.distance[z] > kSamePlace * next.distance[was])
      return false;
  }
  return true;
}

}  // namespace betastar
