#include "betastar/refine.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "betastar/accelerator.hpp"
#include "betastar/knob.hpp"
#include "betastar/reduce.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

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

Survey survey(Iteration& iteration, const Matrix& roots, Index count, Tradeoff tradeoff, Matrix& mass,
              Vector* log_norm) {
  const Table& table = iteration.table();
  Context& context = iteration.context();
  const Index width = roots.cols();
  Survey result{0, nearest_columns(roots, roots, count, table.cols(), context).index, {}, {}};
  const auto look = [&](const Block& block) {
    for (Index x = block.rows.begin; x < block.rows.end; ++x) {
      const double* row = block.values.row(x - block.rows.begin);
      add_split_entropies(row, result.partners, block.sums);
      const Pack inverse = 1 / table.p_x[x];
      for (Index k = 0; k < width; k += Pack::size)
        (Pack::load(row + k) * inverse * Pack::load(row + k)).add_to(block.sums + width + k);
    }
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
    std::vector<double> bounds;
    Index next_survey = KNOB(first, 2);
    for (Index update = 1;; ++update) {
      const Index window = KNOB(window, 8);
      const Index span = std::max<Index>(window, KNOB(wfrac, 0.15) * std::ssize(bounds));
      const double recent_gain = std::ssize(bounds) > span ? bounds.back() - bounds.end()[-1 - span] : kInfinity;
      const bool settled = (recent_gain <= limits_.gain && excess_ <= limits_.excess) ||
                           (residual_ <= 1e-7 * limits_.gain && excess_ <= std::min(limits_.excess, limits_.gain)) ||
                           recent_gain <= 1e-17;
      const bool spent = update >= limits_.most_updates || context_.out_of_time();
      if (settled || spent) retreat();
      const RowVector log_weights = read_weights();
      iteration_.set_roots(point_, log_weights, tradeoff_);

      Refined result;
      std::optional<Survey> seen;
      if (update >= next_survey || settled || spent)
        seen = survey(iteration_, point_, count_, tradeoff_, mass_, &result.log_norm);
      const double bound = seen ? seen->bound : iteration_.update(&mass_);
      const RowVector weights = column_sums(mass_, context_);
      const RowVector log_c = (weights.max(kLeastWeight).log() - log_weights).head(count_);
      const bool improved = bounds.empty() || bound >= bounds.back() - kSlack || settled || spent;
      if (KNOB(trace, 0) > 2)
        std::printf("    update %ld K %ld bound %.13f excess %.2e res %.2e %s\n", update, count_, bound / kLn2,
                    tradeoff_.beta * log_c.maxCoeff(), residual_, improved ? "" : "refused");

      if (seen && improved && !spent) {
        next_survey = update + KNOB(period, 8);
        if (prune(*seen, weights, log_c)) {
          load(Mixture::of_state(mass_));
          bounds.push_back(bound);
          next_survey = update + KNOB(again, 3);
          continue;
        }
      }
      if (settled || spent) {
        result.mixture = {point_.topLeftCorner(rows_, count_), log_weights.head(count_)};
        result.mixture.roots.rowwise() /= column_sums(point_.topRows(rows_).square(), context_).head(count_).sqrt();
        result.bound = bound;
        result.excess = tradeoff_.beta * log_c.maxCoeff();
        result.updates = update;
        result.settled = settled;
        return result;
      }
      advance(bound, weights, log_weights, log_c, improved);
      bounds.push_back(improved ? bound : bounds.back());
    }
  }

 private:
  static constexpr double kSlack = 1e-14;

  // The last row holds log weights, scaled so that a cluster's weight is the whole of its metric.
  double weight_unit() const { return std::sqrt(tradeoff_.beta / KNOB(boost, 1)) / 2; }

  void load(const Mixture& mixture) {
    count_ = mixture.size();
    accelerator_.reset();
    point_ = Matrix::Zero(rows_ + 1, padded(count_));
    point_.topLeftCorner(rows_, count_) = mixture.roots;
    point_.row(rows_).head(count_) = weight_unit() * normalised_logs(mixture.log_weights);
    plain_.resize(point_.rows(), point_.cols());
    const Index memory = point_.size() > 500000 ? 4 : KNOB(mem, 8);
    accelerator_.emplace(point_.rows(), point_.cols(), memory, Accelerator::Columns::kCoupled, context_);
    advanced_ = false;
    excess_ = residual_ = kInfinity;
  }

  RowVector read_weights() { return pad_log_weights(normalised_logs(point_.row(rows_).head(count_) / weight_unit())); }

  // Goes back from the last proposal to the best point.
  void retreat() {
    if (advanced_) point_ = accelerator_->best_point();
  }

  void advance(double bound, const RowVector& weights, const RowVector& log_weights, const RowVector& log_c,
               bool improved) {
    const Index width = point_.cols();
    roots_from_mass(mass_, weights, plain_, context_);
    const RowVector rise = log_c.max(-KNOB(fall, 4));
    plain_.row(rows_) = point_.row(rows_);
    plain_.row(rows_).head(count_) += weight_unit() * KNOB(boost, 1) * rise;
    RowVector metric = RowVector::Zero(width);
    metric.head(count_) = (weights.head(count_) + log_weights.head(count_).exp()) / 2;
    const RowVector plain_weights = plain_.row(rows_);
    accelerator_->advance(point_, plain_, RowVector::Constant(width, bound), metric,
                          RowVector::Constant(width, kSlack));
    advanced_ = true;
    if (improved) {
      excess_ = tradeoff_.beta * log_c.maxCoeff();
      residual_ = accelerator_->residual();
    }
    // The model barely sees a light cluster, so it may not move that cluster's weight far.
    const double reach = KNOB(wreach, 1.5) * weight_unit();
    const auto from = accelerator_->best_point().row(rows_);
    const RowVector to = improved ? plain_weights : RowVector(from);
    point_.row(rows_) = point_.row(rows_).min(from.max(to) + reach).max(from.min(to) - reach);
  }

  // Merges and drops clusters in `mass_`, and returns whether there were any.
  bool prune(const Survey& seen, const RowVector& weights, const RowVector& log_c) {
    if (count_ == 1) return false;
    Index changes = merge_pairs(seen, count_, -limits_.negligible, count_, mass_);
    const RowVector left = changes > 0 ? column_sums(mass_, context_) : weights;
    for (Index z = 0; z < count_; ++z) {
      // A light cluster whose weight would still fall at zero is dying.
      const bool dying =
          tradeoff_.alpha == 1 && seen.overlap[z] < KNOB(dying, 0.1) * -weights[z] * std::max(log_c[z], -0.1);
      if (left[z] != weights[z] || (!dying && weights[z] > kLeastWeight)) continue;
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
  double residual_ = kInfinity;
  Matrix point_, plain_, mass_;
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

Neighbours nearest_columns(const Matrix& roots, const Matrix& others, Index count, Index rows, Context& context) {
  const Matrix products = column_products(roots, others, rows, context);
  const bool same = &roots == &others;
  const RowVector lengths = same ? RowVector(products.matrix().diagonal().transpose().array().max(1e-300).rsqrt())
                                 : RowVector::Ones(others.cols());
  Neighbours result{std::vector<Index>(roots.cols()), Vector::Constant(roots.cols(), kInfinity)};
  for (Index k = 0; k < roots.cols(); ++k) {
    result.index[k] = same ? k : 0;
    for (Index z = 0; z < count; ++z) {
      const double distance = 2 - 2 * products(k, z) * lengths[z] * (same ? lengths[k] : 1);
      if (distance >= result.distance[k] || (same && z == k)) continue;
      result.distance[k] = distance;
      result.index[k] = z;
    }
  }
  return result;
}

Refined refine(Iteration& iteration, Mixture start, Tradeoff tradeoff, const RefineLimits& limits) {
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
