#include "betastar/soft/refine.hpp"

#include <cmath>
#include <memory>

#include "betastar/kernels/precision.hpp"
#include "betastar/soft/curvature.hpp"
#include "betastar/soft/policy.hpp"
#include "betastar/soft/quasi_newton.hpp"
#include "betastar/soft/steering.hpp"

namespace betastar {
namespace {

// Of a value in double precision.
constexpr double kRounding = 1e-14;
// Single precision sees a gain of this many times beta noise^2. A long crawl may be noise alone, so it is cut short.
constexpr double kLeastSingleGain = 10;
constexpr Index kMostSingleUpdates = 300;
// A weight is held as a multiple of its first value, and starts afresh once it is this many times more or less.
constexpr double kWeightRange = 1e6;

// A weight's curvature alone is the share of its rows that it holds. Its neighbours move too, which makes it stiffer.
constexpr double kOfHeld = 1.3;
constexpr double kLeastStiffness = 0.01;
// The factors by which a step may change a weight, beyond what the plain update would.
constexpr double kSteepestFall = 0.1;
constexpr double kSteepestRise = 4;
// What is left to gain, in multiples of what the next step promises; and a promise so small that it is believed at
// once.
constexpr double kTailOfPromise = 3;
constexpr double kStill = 1e-4;
// Clusters that all hold this share of their rows barely meet, so no direction is slow and a promise is believed.
constexpr double kApart = 0.99;
// A young cluster holds less than this share of its rows.
constexpr double kYoung = 0.04;
constexpr double kLifeOfCurvature = 3;  // in updates
// A refinement that cannot reach its target may neglect this share of what it misses it by.
constexpr double kPinnedShare = 1e-3;
// In cells. A larger encoder is never held whole.
constexpr Index kLargestJoint = Index{1} << 21;

// What the update at a point shows of each cluster, in rows.
enum Note : Index {
  kUnit,          // of its weight in the point's last row
  kWeight,        // before the update
  kUpdated,       // and after it, which is c times as much
  kHeld,          // the mean of q(z|x) over its own rows
  kStepOfWeight,  // for each unit of gradient
  kNoteCount
};

template <class Real>
class Refiner {
 public:
  using State = MatrixOf<Real>;

  // `noise` is the relative error of an update.
  Refiner(IterationOf<Real>& iteration, Tradeoff tradeoff, const RefineLimits& limits, double noise, Steering* steering)
      : iteration_(iteration),
        context_(iteration.context()),
        tradeoff_(tradeoff),
        limits_(limits),
        noise_(noise),
        steering_(steering),
        rows_(iteration.table().cols()) {}

  // Goes on from a refinement in lower precision. If that converged, one update here confirms it.
  Refined confirm(Refined single, std::vector<Merge> merges) {
    vouched_for_ = single.converged;
    updates_ = single.updates;
    result_.dropped = std::move(single.dropped);
    merges_ = std::move(merges);
    return run(single.mixture);
  }

  // With `merges`, another refinement follows. It gets the pairs to weigh, and the result has only its mixture.
  Refined run(const Mixture& start, std::vector<Merge>* merges = nullptr) {
    start_at(start);
    for (Index next_pairing = updates_ + policy::kSurveySoon;;) {
      const bool weighed = vouched_for_ || !merges_.empty();
      MatrixOf<float> joint;
      const bool accepted = evaluate_trial(wants_curvature() ? &joint : nullptr);
      const bool spent = ++updates_ >= limits_.most_updates || context_.out_of_time();
      if (spent && !accepted) {
        // The result has to be the point that was evaluated last.
        trial_ = optimiser_->best;
        optimiser_->restart();
        if (steering_ != nullptr) steering_->predict();
        merges_.clear();
        continue;
      }
      const bool pruned = accepted && !spent && prune();
      if (pruned && weighed) next_pairing = updates_ + policy::kSurveySoon;
      merges_.clear();
      if (pruned) curvature_.clear();
      if (accepted && !pruned && !spent && joint.size() > 0) fit_curvature(std::move(joint));

      const double promised = propose_trial();
      result_.converged = accepted && !pruned && has_converged(promised);
      vouched_for_ = false;
      if (spent) break;
      if (result_.converged ? !weighed : updates_ >= next_pairing) {
        next_pairing = updates_ + policy::kSurveyLater;
        find_pairs();
      }
      if (result_.converged && (merges_.empty() || merges != nullptr)) break;
    }
    if (merges != nullptr) *merges = std::move(merges_);
    return finish(merges == nullptr);
  }

 private:
  auto note(Note row) { return notes_.row(row).head(count_); }
  double beta() const { return tradeoff_.beta; }
  // The chance that a row goes to two different clusters in two draws.
  double overlap() { return 1 - (note(kHeld) * note(kWeight)).sum(); }
  double enough() const {
    return limits_.gain + limits_.gain_share * std::abs(result_.bound) +
           (steering_ != nullptr ? kPinnedShare * steering_->forgone() : 0);
  }

  void start_at(const Mixture& start) {
    count_ = start.size();
    trial_ = pad_columns<Real>(start.sqrt_decoders, context_, 1);
    trial_.row(rows_).head(count_).setOnes();
    notes_.setZero(kNoteCount, trial_.cols());
    note(kUnit) = (start.log_weights - start.log_weights.maxCoeff()).exp().max(kLeastWeight);
    note(kUnit) /= note(kUnit).sum();
    optimiser_ = std::make_unique<QuasiNewton<Real>>(context_);
    optimiser_->metric.resize(2, trial_.cols());
    gains_.reserve(32);
  }

  // Makes one update, and sets the slope and the updated weights.
  Survey update_trial(MatrixOf<float>* joint, RowVector& updated) {
    using Cells = PackOf<Real>;
    if (steering_ != nullptr) tradeoff_.beta = steering_->beta();
    const Index width = trial_.cols();
    weights_ = trial_.row(rows_).template cast<double>() * notes_.row(kUnit);
    const double normaliser = 1 / weights_.sum();
    trial_.row(rows_) *= static_cast<Real>(normaliser);
    weights_ *= normaliser;
    log_weights_.resize(width);
    for (Index k = 0; k < width; k += Pack::size) log(Pack::load(&weights_[k])).store(&log_weights_[k]);
    log_weights_.tail(width - count_) = -kInfinity;
    iteration_.set_roots(trial_, log_weights_, tradeoff_);
    Survey seen = survey(iteration_, mass_, merges_, &result_.log_norm, joint);

    updated = column_sums(mass_, context_);
    resize_large(slope_, rows_ + 1, width);
    for (Index k = 0; k < width; k += Pack::size) {
      const Pack after = Pack::load(&updated[k]);
      select(after > kLeastMass, 1.0 / after, 0.0).store(&slope_(rows_, k));
    }
    for_parts(context_, rows_, 20.0 * static_cast<double>(mass_.size()), [&](Range part) {
      for (Index y = part.begin; y < part.end; ++y) {
        for (Index k = 0; k < width; k += Cells::size)
          (sqrt(Cells::load(&mass_(y, k)) * Cells::load(&slope_(rows_, k))) - Cells::load(&trial_(y, k)))
              .store(&slope_(y, k));
      }
    });
    slope_.row(rows_) = (beta() * (updated - weights_) / updated.max(weights_).max(kLeastWeight)).template cast<Real>();
    return seen;
  }

  // Returns whether the trial became the best point.
  bool evaluate_trial(MatrixOf<float>* joint) {
    RowVector updated;
    Survey seen = update_trial(joint, updated);
    for (; steering_ != nullptr; ++updates_, seen = update_trial(joint, updated)) {
      result_.rate = iteration_.rate_of_update(mass_);
      if (!steering_->repeats(slope_, count_, seen.bound, result_.rate, enough(), noise_)) break;
    }
    const double value = steering_ != nullptr ? steering_->correct(slope_, count_) : seen.bound;
    const std::optional<double> gain = optimiser_->judge(trial_, slope_, value, std::max(beta() * noise_, kRounding));
    // Noise alone would seem to gain a little for ever.
    gains_.push_back((gains_.empty() ? 0 : gains_.back()) + std::max(gain.value_or(0) - beta() * noise_ * noise_, 0.0));
    if (!gain) return false;
    if (steering_ != nullptr) steering_->accept();
    result_.bound = seen.bound;
    notes_.row(kWeight) = weights_;
    notes_.row(kUpdated) = updated;
    notes_.row(kHeld) = seen.overlap / updated.max(kLeastWeight);
    return true;
  }

  // Whether convergence has been slow for long enough to pay for the curvature.
  bool wants_curvature() {
    const Table& table = iteration_.table();
    const auto made = static_cast<double>(gains_.size());
    if (made < 1 || count_ < 3 || tradeoff_.alpha < 1 || count_ * table.rows() > kLargestJoint) return false;
    const double cost = Curvature::cost(table, count_);
    const double payback = policy::kCurvaturePayback * cost;
    const double wait = payback + (overlap() > policy::kOverlapping ? 1 : policy::kUpdatesBeforeCurvature);
    const double interval = payback + (curvature_.fitted() ? kLifeOfCurvature : 0);
    return made >= wait && made >= fitted_at_ + interval && single_precision_error(table, beta());
  }

  void fit_curvature(MatrixOf<float> joint) {
    fitted_at_ = static_cast<double>(gains_.size());
    MatrixOf<float> decoders = MatrixOf<float>::Zero(rows_, joint.cols());
    decoders.leftCols(count_) = optimiser_->best.topLeftCorner(rows_, count_).template cast<float>();
    std::vector<Index> neighbours = nearest_columns(decoders, decoders, count_, rows_, context_).index;
    neighbours.resize(count_);
    const auto imbalances = optimiser_->gradient.row(rows_).head(count_).template cast<double>().abs() / beta();
    curvature_.fit(iteration_.table(), std::move(joint), std::move(decoders),
                   {std::move(neighbours), note(kUpdated), note(kHeld), imbalances}, beta(), context_);
  }

  void precondition(State& gradient) {
    auto weights = gradient.row(rows_).head(count_);
    if (!curvature_.fitted()) {
      weights *= note(kStepOfWeight).template cast<Real>();
      return;
    }
    curvature_.solve(gradient, context_);
    weights /= note(kUnit).template cast<Real>();
  }

  // Sets the next trial, and returns the gain that it promises.
  double propose_trial() {
    State& metric = optimiser_->metric;
    const State& best = optimiser_->best;
    metric.row(0) = (2 * (notes_.row(kWeight) + notes_.row(kUpdated))).template cast<Real>();
    metric.row(1) = notes_.row(kUnit).template cast<Real>();
    // Newton's step for each weight alone. One that shares its rows with others goes much farther than the plain
    // update.
    const auto rise = optimiser_->gradient.row(rows_).head(count_).template cast<double>().abs() / beta();
    const auto stiffness = (kOfHeld * note(kHeld) + rise + (kLeastStiffness + 1 - tradeoff_.alpha)).min(1.0);
    note(kStepOfWeight) = note(kWeight).max(note(kUpdated)) / (beta() * stiffness * note(kUnit));

    const auto multiples = note(kUpdated) / note(kUnit);
    const bool in_range = multiples.maxCoeff() < kWeightRange && multiples.minCoeff() > 1 / kWeightRange;
    if (!in_range || optimiser_->needs_plain_step()) {
      assign(trial_, best + optimiser_->gradient, context_);
      if (!in_range) {
        note(kUnit) = note(kUpdated).max(kLeastWeight);
        optimiser_->restart();
      }
      trial_.row(rows_).head(count_) = (note(kUpdated).max(kLeastWeight) / note(kUnit)).template cast<Real>();
      if (steering_ != nullptr) steering_->predict();
      return kInfinity;
    }
    const double promised = optimiser_->propose(trial_, [&](State& step) { precondition(step); });
    // No coordinate has a use for a longer step, and a wild one must not overflow.
    assign(trial_.topRows(rows_), best.topRows(rows_) + trial_.topRows(rows_).min(Real{10}).max(Real{-10}), context_);
    const auto from = best.row(rows_).head(count_);
    auto weights = trial_.row(rows_).head(count_);
    weights = (from + weights)
                  .max((from * static_cast<Real>(kSteepestFall)).min(multiples.template cast<Real>()))
                  .min((from * static_cast<Real>(kSteepestRise)).max(multiples.template cast<Real>()));
    if (steering_ != nullptr) steering_->predict(best, trial_, metric, count_);
    return promised;
  }

  bool has_converged(double promised) {
    const double enough = this->enough();
    // The slower the convergence has been, the longer the quiet spell that is needed to believe in it.
    const Index count = std::ssize(gains_);
    const auto gain_over = [&](Index span) {
      return count > std::max<Index>(span, kSingle<Real> ? 0 : 1) ? gains_.back() - gains_.end()[-1 - span] : kInfinity;
    };
    const Index longest = std::max<Index>(limits_.gain_share > 0 ? 4 : 8, count / 7);
    const Index span =
        limits_.gain_share > 0 ? longest : std::min(count / 4, overlap() < policy::kLittleOverlap ? 1 : longest);
    const bool believed = vouched_for_ || note(kHeld).minCoeff() > kApart;
    const bool quiet = gain_over(span) + kTailOfPromise * promised <= enough || gain_over(longest) <= enough ||
                       promised <= (believed ? enough : kStill * limits_.gain);
    if (!quiet || (steering_ != nullptr && !steering_->settled(enough, kInfinity, count_))) return false;
    if (updates_ > limits_.most_polishing_updates || (steering_ != nullptr && steering_->pinned())) return true;

    // A young cluster holds so little of its rows that it gains little in each update, but it may go on to take a good
    // part of a neighbour's weight.
    const auto excess = optimiser_->gradient.row(rows_).head(count_).template cast<double>() - beta() * noise_;
    const double young = (note(kHeld) < kYoung).select(excess, 0.0).maxCoeff() / static_cast<double>(count_);
    if (young > policy::kYoungPromise * enough) return false;
    const bool settled = steering_ == nullptr || steering_->settled(enough, limits_.excess, count_);
    return (settled && excess.maxCoeff() <= limits_.excess) || ++polishing_updates_ > limits_.patience_for_excess;
  }

  void find_pairs() {
    // A cluster of next to no weight can be merged from any distance.
    const RowVector reach = (note(kWeight) < 1e3 * limits_.negligible)
                                .select(kInfinity, RowVector::Constant(count_, limits_.merge_reach * beta()));
    if (limits_.negligible > -kInfinity)
      merges_ = nearest_pairs(optimiser_->best, note(kWeight), reach, iteration_.table(), context_);
  }

  // Merges and drops clusters of the best point, and returns whether there were any.
  bool prune() {
    if (count_ == 1) return false;
    choose_merges(merges_, count_, -limits_.negligible, count_);
    for (const Merge& pair : merges_) {
      if (steering_ == nullptr || steering_->spares(pair.rate, pair.gain + limits_.negligible)) merge(pair);
    }

    std::vector<ColumnMove> moves;
    for (Index z = count_ - 1; z >= 0 && count_ > 1; --z) {
      // A cluster is dying if Newton's step for its weight would end far below zero.
      const double fall = -optimiser_->gradient(rows_, z) / beta() - noise_;
      const bool dying = tradeoff_.alpha == 1 && gains_.size() > 1 && notes_(kHeld, z) < policy::kDying * fall &&
                         (steering_ == nullptr || steering_->spares_cluster(z, notes_(kWeight, z), beta() * fall));
      if (!dying && notes_(kUpdated, z) > kLeastMass) continue;
      if (dying) report_dropped(z);
      moves.push_back({--count_, z});
      if (steering_ != nullptr) steering_->move_column(count_, z);
      notes_.col(z) = notes_.col(count_);
      notes_.col(count_).setZero();
    }
    if (moves.empty()) return false;
    optimiser_->rearrange(moves, padded<Real>(count_));
    notes_.conservativeResize(kNoteCount, padded<Real>(count_));
    return true;
  }

  void report_dropped(Index z) {
    // A cluster that got no mass has no updated decoder.
    if (std::ssize(result_.dropped) >= limits_.most_dropped || notes_(kUpdated, z) <= kLeastMass) return;
    result_.dropped.emplace_back(
        (optimiser_->best.col(z) + optimiser_->gradient.col(z)).head(rows_).template cast<double>());
  }

  void merge(const Merge& pair) {
    // Before convergence, a merge can gain and yet be a mistake.
    if (pair.gain > limits_.gain) report_dropped(pair.lighter);
    const auto total = [&](Note row) { return notes_(row, pair.lighter) + notes_(row, pair.heavier); };
    const auto share = static_cast<Real>(notes_(kWeight, pair.lighter) / total(kWeight));
    for (State* state : {&optimiser_->best, &optimiser_->gradient})
      state->col(pair.heavier) += share * (state->col(pair.lighter) - state->col(pair.heavier));
    notes_(kHeld, pair.heavier) = std::min(total(kHeld), 1.0);
    notes_(kWeight, pair.heavier) = notes_(kUnit, pair.heavier) = total(kWeight);
    notes_(kUpdated, pair.heavier) = total(kUpdated);
    optimiser_->best(rows_, pair.heavier) = 1;
    optimiser_->forget(pair.heavier);
    notes_(kUpdated, pair.lighter) = 0;
    notes_(kHeld, pair.lighter) = kInfinity;
  }

  // The point that was evaluated last, or else the one that was proposed.
  Refined finish(bool evaluated) {
    if (evaluated) trial_.swap(optimiser_->best);
    optimiser_.reset();  // to make room
    // The floor is part of the encoder that was refined.
    Mixture& mixture = result_.mixture;
    resize_large(mixture.sqrt_decoders, rows_, count_);
    for_parts(context_, rows_, 10.0 * static_cast<double>(trial_.size()), [&](Range part) {
      for (Index y = part.begin; y < part.end; ++y) {
        const double floor = std::sqrt(kDecoderFloor * iteration_.table().p_y[y]);
        mixture.sqrt_decoders.row(y) = trial_.row(y).head(count_).template cast<double>().abs().max(floor);
      }
    });
    result_.updates = updates_;
    result_.beta = beta();
    result_.pinned = steering_ != nullptr && steering_->pinned();
    if (!evaluated) {
      mixture.log_weights = (trial_.row(rows_).head(count_).template cast<double>() * note(kUnit)).log();
      return std::move(result_);
    }
    mixture.log_weights = log_weights_.head(count_);
    result_.excess = beta() * (note(kUpdated).max(kLeastWeight).log() - mixture.log_weights);
    if constexpr (!kSingle<Real>) result_.information = iteration_.information_of_update(mass_);
    return std::move(result_);
  }

  static constexpr double kLeastMass = kSingle<Real> ? 1e-37 : kLeastWeight;

  IterationOf<Real>& iteration_;
  Context& context_;
  Tradeoff tradeoff_;
  RefineLimits limits_;
  double noise_;
  Steering* steering_;  // or null
  Index rows_;
  Index count_ = 0;
  Index updates_ = 0;
  Index polishing_updates_ = 0;
  bool vouched_for_ = false;
  std::unique_ptr<QuasiNewton<Real>> optimiser_;
  Curvature curvature_;
  double fitted_at_ = 0;       // in updates
  Matrix notes_;               // for the best point
  std::vector<double> gains_;  // in all, after each update
  std::vector<Merge> merges_;  // for the next update to weigh
  State trial_, slope_, mass_;
  RowVector weights_, log_weights_;  // of the trial
  Refined result_{};
};

}  // namespace

Mixture join(const Mixture& first, const Mixture& second, Context& context) {
  return {join_columns(first.sqrt_decoders, second.sqrt_decoders, context),
          join_columns(first.log_weights, second.log_weights, context)};
}

Mixture with_lifted_tails(Mixture mixture, const Table& table, Context& context) {
  const auto lift = [&](Range part) {
    for (Index y = part.begin; y < part.end; ++y)
      mixture.sqrt_decoders.row(y) = mixture.sqrt_decoders.row(y).max(std::sqrt(policy::kLiftedTail * table.p_y[y]));
  };
  if (mixture.size() > 1)
    for_parts(context, table.cols(), 10.0 * static_cast<double>(mixture.sqrt_decoders.size()), lift);
  return mixture;
}

Refined refine(Iteration& iteration, const Mixture& start, Tradeoff tradeoff, const RefineLimits& limits) {
  const Table& table = iteration.table();
  const std::optional<double> noise = single_precision_noise(table, tradeoff.beta * tradeoff.alpha, start.size());
  const bool rough = limits.gain_share > 0;
  const auto steering =
      limits.aim ? std::make_unique<Steering>(*limits.aim, tradeoff.beta, iteration.context()) : nullptr;
  Refiner<double> exact(iteration, tradeoff, limits, 0, steering.get());
  if (!noise || limits.most_updates == 1 ||
      (!rough && limits.gain < kLeastSingleGain * tradeoff.beta * *noise * *noise))
    return exact.run(start);

  RefineLimits coarse = limits;
  coarse.excess = kInfinity;
  coarse.most_updates = std::min(limits.most_updates, kMostSingleUpdates);
  std::vector<Merge> merges;
  Refined single = [&] {
    IterationOf<float> rounded(table, iteration.context());
    return Refiner(rounded, tradeoff, coarse, *noise, steering.get()).run(start, rough ? nullptr : &merges);
  }();
  if (rough && (single.converged || single.updates >= limits.most_updates)) return single;
  return exact.confirm(std::move(single), std::move(merges));
}

}  // namespace betastar
