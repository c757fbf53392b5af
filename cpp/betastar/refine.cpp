#include "betastar/refine.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "betastar/accelerator.hpp"
#include "betastar/memory.hpp"
#include "betastar/reduce.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

// Updates between looks for clusters to merge: at first or after finding some, and otherwise.
constexpr Index kSurveySoon = 3;
constexpr Index kSurveyLater = 10;
// In the log of a weight.
constexpr double kLongestWeightStep = 1.5;
constexpr double kSteepestFall = 4;
constexpr double kStaleWeightShift = 2.5;
constexpr double kLargestBoost = 400;
// A cluster is young while it holds so little of its rows that its boost is above this.
constexpr double kYoungBoost = 15;
constexpr double kLeastWeight = 1e-305;

RowVector normalised_logs(const RowVector& logs) {
  const RowVector shifted = logs - logs.maxCoeff();
  return shifted - std::log(shifted.exp().sum());
}

RowVector pad_log_weights(const RowVector& log_weights) {
  RowVector result = RowVector::Constant(padded(log_weights.size()), -kInfinity);
  result.head(log_weights.size()) = log_weights;
  return result;
}

// Adds a log a + b log b - (a + b) log(a + b) to `total`, for each entry a of a row and its partner b.
void add_split_entropies(const double* row, const std::vector<Index>& partners, double* total) {
  std::array<double, Pack::size> lanes;
  for (Index k = 0; k < std::ssize(partners); k += Pack::size) {
    for (Index lane = 0; lane < Pack::size; ++lane) lanes[lane] = row[partners[k + lane]];
    const Pack a = Pack::load(row + k);
    const Pack b = Pack::load(lanes.data());
    const Pack inverse = 1.0 / max(a + b, Pack(kLeastWeight));
    (a * log(a * inverse) + b * log(b * inverse)).add_to(total + k);
  }
}

// One update, with what would come of merging each cluster into its nearest neighbour.
struct Survey {
  double bound;
  std::vector<Index> partners;
  RowVector merge_gain;  // exact, and additive over separate pairs
  RowVector overlap;     // the mean of q(z|x)^2
};

// Adds p(x) q(z|x)^2 over a block to `total`.
void add_overlaps(const Table& table, const Block& block, double* total) {
  for (Index x = block.rows.begin; x < block.rows.end; ++x) {
    const double* row = block.values.row(x - block.rows.begin);
    const Pack inverse = 1 / table.p_x[x];
    for (Index k = 0; k < block.width; k += Pack::size)
      (Pack::load(row + k) * inverse * Pack::load(row + k)).add_to(total + k);
  }
}

Survey survey(Iteration& iteration, const Matrix& roots, Index count, Tradeoff tradeoff, Matrix& mass,
              Vector* log_norm) {
  const Table& table = iteration.table();
  Context& context = iteration.context();
  const Index width = roots.cols();
  Survey result{0, nearest_columns(roots, roots, count, table.cols(), context).index, {}, {}};
  const auto look = [&](const Block& block) {
    for (Index i = 0; i < block.rows.size(); ++i) add_split_entropies(block.values.row(i), result.partners, block.sums);
    add_overlaps(table, block, block.sums + width);
  };
  const Sweep::Step inspect = look;
  result.bound = iteration.update(&mass, {.log_norm = log_norm, .inspect = &inspect, .inspect_sums = 2 * width});
  result.overlap = iteration.inspected().tail(width);

  const RowVector by_y =
      sum_parts(context, mass.rows(), 80.0 * static_cast<double>(mass.size()), width, [&](Range part, double* total) {
        for (Index y = part.begin; y < part.end; ++y) add_split_entropies(&mass(y, 0), result.partners, total);
      });
  RowVector by_weight = RowVector::Zero(width);
  add_split_entropies(column_sums(mass, context).data(), result.partners, by_weight.data());
  result.merge_gain =
      tradeoff.beta * (tradeoff.alpha * iteration.inspected().head(width) - by_weight) - (by_y - by_weight);
  return result;
}

// Merges up to `most` separate pairs that gain at least `least_gain`, best first, leaving zero columns behind.
Index merge_pairs(const Survey& seen, Index count, double least_gain, Index most, Matrix& mass) {
  std::vector<bool> used(count, false);
  std::vector<Index> merged;
  for (const Index z : largest(seen.merge_gain.head(count).transpose(), count)) {
    const Index partner = seen.partners[z];
    if (seen.merge_gain[z] < least_gain || std::ssize(merged) == most) break;
    if (partner == z || used[z] || used[partner]) continue;
    used[z] = used[partner] = true;
    merged.push_back(z);
  }
  for (Index y = 0; y < mass.rows() && !merged.empty(); ++y) {
    for (const Index z : merged) mass(y, seen.partners[z]) += std::exchange(mass(y, z), 0.0);
  }
  return std::ssize(merged);
}

class Refiner {
 public:
  Refiner(Iteration& iteration, Tradeoff tradeoff, const RefineLimits& limits)
      : iteration_(iteration),
        context_(iteration.context()),
        tradeoff_(tradeoff),
        limits_(limits),
        rows_(iteration.table().cols()) {}

  Refined run(const Mixture& start) {
    load(start);
    Index next_survey = 2;
    for (Index update = 1;; ++update) {
      const bool settled = has_settled(update);
      const bool spent = update >= limits_.most_updates || context_.out_of_time();
      const bool last = settled || spent;
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): advancing makes the accelerator
      if (last && advanced_) point_ = accelerator_->best_point();
      log_weights_ = pad_log_weights(normalised_logs(origin_ + point_.row(rows_).head(count_) / weight_units_));
      iteration_.set_roots(point_, log_weights_, tradeoff_);

      Vector log_norm;
      std::optional<Survey> seen;
      if (last || (advanced_ && update >= next_survey)) {
        seen = survey(iteration_, point_, count_, tradeoff_, mass_, last ? &log_norm : nullptr);
      }
      const double bound = seen ? seen->bound : advanced_ ? iteration_.update(&mass_) : first_update();
      weights_ = column_sums(mass_, context_);
      log_c_ = (weights_.max(kLeastWeight).log() - log_weights_).head(count_);
      // Dropping a cluster can lower the bound, and the new mixture is judged against itself.
      const bool improved = last || !advanced_ || bound >= best_bound_ - kSlack;
      bounds_.push_back(bounds_.empty() ? bound : bounds_.back() + std::max(bound - best_bound_, 0.0));
      if (improved) best_bound_ = bound;

      if (seen && improved && !spent) {
        const bool pruned = prune(*seen);
        next_survey = update + (pruned ? kSurveySoon : kSurveyLater);
        // The scale of each weight's step holds only while the weight stays near where it was.
        if (pruned || (!last && (log_weights_.head(count_) - origin_).abs().maxCoeff() > kStaleWeightShift)) {
          load(Mixture::of_state(mass_));
          continue;
        }
      }
      if (last)
        return {{point_.topLeftCorner(rows_, count_), log_weights_.head(count_)},
                bound,
                tradeoff_.beta * log_c_,
                std::move(log_norm),
                update,
                settled};
      advance(bound, improved);
    }
  }

 private:
  static constexpr double kSlack = 1e-14;

  bool has_settled(Index update) const {
    if (bounds_.empty()) return false;
    const Index span = std::max<Index>(limits_.gain_share > 0 ? 4 : 8, std::ssize(bounds_) / 7);
    const double recent_gain = std::ssize(bounds_) > span ? bounds_.back() - bounds_.end()[-1 - span] : kInfinity;
    const double enough = limits_.gain + limits_.gain_share * std::abs(bounds_.back());
    // Where the update converges fast, its step alone shows that little is left.
    const bool still = std::max(residual_, excess_ * excess_) <= 1e-4 * limits_.gain;
    // A young cluster gains little in each update, but may go on to take a good part of a neighbour's weight.
    const double promise = young_excess_ / static_cast<double>(count_);
    const bool polished = excess_ <= limits_.excess && promise <= 20 * enough;
    return (recent_gain <= enough || still) && (polished || update > limits_.most_polishing_updates);
  }

  // The point's last row holds each log weight's distance from `origin_`, in `weight_units_`.
  void load(const Mixture& mixture) {
    count_ = mixture.size();
    accelerator_.reset();
    resize_large(point_, rows_ + 1, padded(count_));
    point_.setZero();
    point_.topLeftCorner(rows_, count_) = mixture.roots;
    origin_ = normalised_logs(mixture.log_weights);
    weight_units_ = RowVector::Ones(count_);
    resize_large(plain_, point_.rows(), point_.cols());
    advanced_ = false;
    excess_ = residual_ = kInfinity;
  }

  // Also measures how much of its rows each cluster holds. The objective's curvature in a log weight is proportional to
  // that share, so a cluster that shares its rows takes steps longer than the plain update's.
  double first_update() {
    const auto look = [&](const Block& block) { add_overlaps(iteration_.table(), block, block.sums); };
    const Sweep::Step inspect = look;
    const double bound = iteration_.update(&mass_, {.inspect = &inspect, .inspect_sums = point_.cols()});
    overlaps_ = iteration_.inspected().head(count_);
    return bound;
  }

  void advance(double bound, bool improved) {
    const Index width = point_.cols();
    const RowVector rise = log_c_.max(-kSteepestFall);
    if (!advanced_) {
      const RowVector held = overlaps_ / weights_.head(count_).max(kLeastWeight);
      boosts_ = (1.5 * held + 1 / kLargestBoost + rise.abs() + (1 - tradeoff_.alpha)).min(1.0).inverse();
      // In these units a cluster's weight is the whole of its metric.
      weight_units_ = (tradeoff_.beta / boosts_).sqrt() / 2;
      const Index memory = point_.size() > 500000 ? 5 : 8;  // each pair costs a state
      accelerator_.emplace(point_.rows(), width, memory, Accelerator::Columns::kCoupled, context_);
    }
    roots_from_mass(mass_, weights_, plain_, context_);
    plain_.row(rows_) = point_.row(rows_);
    plain_.row(rows_).head(count_) += weight_units_ * boosts_ * rise;
    const RowVector metric = (weights_ + log_weights_.exp()) / 2;
    // NOLINTBEGIN(bugprone-unchecked-optional-access): the first step makes the accelerator
    accelerator_->advance(point_, plain_, RowVector::Constant(width, bound), metric,
                          RowVector::Constant(width, kSlack));
    advanced_ = true;
    if (improved) {
      excess_ = tradeoff_.beta * log_c_.maxCoeff();
      young_excess_ = tradeoff_.beta * (boosts_ > kYoungBoost).select(log_c_, 0.0).maxCoeff();
      residual_ = accelerator_->residual();
      best_rise_ = rise;
    }
    // The model barely sees a light cluster, so it may not move that weight far. A plain step is unboosted, so it
    // cannot fall.
    const auto from = accelerator_->best_point().row(rows_).head(count_);
    auto to = point_.row(rows_).head(count_);

    if (accelerator_->plain_next()) {
      // NOLINTEND(bugprone-unchecked-optional-access)
      to = from + weight_units_ * best_rise_;
    } else {
      to = to.min(from + weight_units_ * best_rise_.max(kLongestWeightStep))
               .max(from + weight_units_ * best_rise_.min(-kLongestWeightStep));
    }
  }

  // Merges and drops clusters in `mass_`, and returns whether there were any.
  bool prune(const Survey& seen) {
    if (count_ == 1) return false;
    Index changes = merge_pairs(seen, count_, -limits_.negligible, count_, mass_);
    const RowVector left = changes > 0 ? column_sums(mass_, context_) : weights_;
    for (Index z = 0; z < count_; ++z) {
      // A light cluster whose weight would still fall at zero is dying.
      const bool dying = tradeoff_.alpha == 1 && seen.overlap[z] < 0.1 * -weights_[z] * std::max(log_c_[z], -0.1);
      if (left[z] != weights_[z] || (!dying && weights_[z] > kLeastWeight)) continue;
      mass_.col(z).setZero();
      ++changes;
    }
    return changes > 0;
  }

  Iteration& iteration_;
  Context& context_;
  Tradeoff tradeoff_;
  RefineLimits limits_;
  Index rows_;
  Index count_ = 0;
  std::optional<Accelerator> accelerator_;
  bool advanced_ = false;
  double excess_ = kInfinity;
  double young_excess_ = 0;
  double residual_ = kInfinity;
  double best_bound_ = 0;
  std::vector<double> bounds_;  // the first bound and every rise since, after each update
  Matrix point_, plain_, mass_;
  RowVector origin_, weight_units_, boosts_, overlaps_, best_rise_;
  RowVector log_weights_, weights_, log_c_;  // before and after the last update, and their difference
};

}  // namespace

Mixture Mixture::of_state(const Matrix& state) {
  RowVector weights = RowVector::Zero(state.cols());
  for (Index y = 0; y < state.rows(); ++y) weights += state.row(y);
  std::vector<Index> kept;
  for (Index z = 0; z < weights.size(); ++z) {
    if (weights[z] > kLeastWeight) kept.push_back(z);
  }
  const RowVector kept_weights = weights(kept);
  Mixture result{state(Eigen::placeholders::all, kept), kept_weights.log()};
  const RowVector inverse = kept_weights.inverse();
  for (Index y = 0; y < state.rows(); ++y) result.roots.row(y) = (result.roots.row(y) * inverse).sqrt();
  return result;
}

Matrix Mixture::state() const { return roots.square().rowwise() * RowVector(normalised_logs(log_weights).exp()); }

Refined refine(Iteration& iteration, const Mixture& start, Tradeoff tradeoff, const RefineLimits& limits) {
  return Refiner(iteration, tradeoff, limits).run(start);
}

Mixture merge_down(Iteration& iteration, Mixture mixture, Tradeoff tradeoff, Index count) {
  Matrix mass;
  while (mixture.size() > count) {
    Matrix roots = pad_columns(mixture.roots);
    iteration.set_roots(roots, pad_log_weights(normalised_logs(mixture.log_weights)), tradeoff);
    const Survey seen = survey(iteration, roots, mixture.size(), tradeoff, mass, nullptr);
    merge_pairs(seen, mixture.size(), -kInfinity, std::min(mixture.size() - count, 1 + mixture.size() / 8), mass);
    mixture = Mixture::of_state(mass);
  }
  return mixture;
}

}  // namespace betastar
