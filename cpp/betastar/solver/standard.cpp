#include "betastar/solver/standard.hpp"

#include <cmath>

#include "betastar/kernels/state.hpp"
#include "betastar/partition/exact.hpp"
#include "betastar/partition/search.hpp"
#include "betastar/soft/policy.hpp"

namespace betastar {
namespace {

// In stored cells. A small table is partitioned afresh at each beta, a larger one once, and a huge one not at all.
constexpr Index kSmallToPartition = 5000;
constexpr Index kLargestToPartition = 5000000;

// A small table gets this many starts for its partition, or with so few rows the exact one.
constexpr Index kPartitionStarts = 4;
constexpr Index kFewRows = 10;
// Where I(Z;X) is less than this share of H(Z), a large table's partition is not worth its time.
constexpr double kNearlyHard = 0.9;

// In cells. A larger state is not built with a cluster for each row, if most of them would be merged away.
constexpr Index kLargeState = 400000;
// Following an optimum stops once a few updates gain this share of the tolerance. Less pins its rate more closely.
constexpr double kFollowGain = 0.04;

// A search is aimed at a target whose relevance is at least this many tolerances, and that is not within this share of
// the far end. Its beta may fall to this share of the first guess, and may pass beta* a little, so that it can
// settle there.
constexpr double kLeastAim = 1e4;
constexpr double kNearestEnd = 1e-9;
constexpr double kLowestAim = 1e-3;
constexpr double kHighestAim = 1.02;
// Many curves stay steep to their end, and too low a guess costs more than too high a one. So none is under this share
// of the slope from end to end.
constexpr double kLeastChordShare = 0.7;

// The slope at the target of the curve I(X;Y) (1 - (1 - R / H(X))^k) that leaves the origin at the slope beta*.
double likely_beta(const Table& table, double critical, const Target& target) {
  const double power = std::max(critical * table.entropy / table.mutual_information, 1.0);
  const double share = target.is_floor() ? std::pow(1 - target.amount / table.mutual_information, 1 - 1 / power)
                                         : std::pow(1 - target.amount / table.entropy, power - 1);
  return critical * std::min(std::max(share, kLeastChordShare / power), 0.98);
}

Point best_partition(const Table& table, SolveOptions options, Index starts, double beta, Context& context) {
  options.starts = starts;
  return PartitionSearch(table, options, context).solve({beta}, {});
}

// Z = the component is a function of Y as well as of X. Components beyond the limit share clusters.
Point component_point(const Table& table, Index limit) {
  Labels labels = components(table);
  for (std::int32_t& label : labels) label = static_cast<std::int32_t>(label % limit);
  Point point = hard_point(table, std::move(labels));
  point.information.relevance = point.cost;  // exactly
  return point;
}

// The distance in log beta to the nearest of the points that a search starts from.
double step_from(std::span<const Point> from, double beta, const Mixture& start) {
  if (from.size() == 1 && from[0].beta == 0 && from[0].hard())
    return policy::kStepFromSharp * static_cast<double>(from[0].clusters()) / static_cast<double>(start.size());
  double step = kInfinity;
  for (const Point& near : from) step = std::min(step, std::abs(std::log(near.beta / beta)));
  return step;
}

}  // namespace

StandardSolver::StandardSolver(const Table& table, const SolveOptions& options, Threshold threshold, Context& context)
    : Solver(table, options, context),
      threshold_(std::move(threshold)),
      search_(iteration_, options, options.clusters > 0 ? options.clusters : most_dense_clusters(table),
              threshold_.peaks),
      large_search_(iteration_, options),
      path_(context) {}

StandardSolver::StandardSolver(const Table& table, const SolveOptions& options, Context& context)
    : StandardSolver(table, options, find_threshold(table, {.seed = options.seed}, context), context) {}

std::unique_ptr<Solver> StandardSolver::sibling(const SolveOptions& options, Context& context) const {
  auto other = std::make_unique<StandardSolver>(table(), options, threshold_, context);
  other->large_search_.share_graph_with(large_search_);
  return other;
}

bool StandardSolver::starts_sharp(double beta) const {
  // Where keeping every row gains nothing or is not allowed, most would be merged away.
  const bool mostly_merged =
      beta * table().entropy >= (1 - 1e-9) * table().mutual_information || !allows(table().rows());
  if (mostly_merged && table().rows() * table().cols() > kLargeState) return false;
  return table().rows() <= std::min(options_.clusters > 0 ? dense_capacity(table()) : most_dense_clusters(table()),
                                    std::max<Index>(64, 2 * table().cols()));
}

// Most clusters die in the first few updates, so a path pays for a cluster for each row where one solve would not.
bool StandardSolver::traces_upward(double beta) const {
  if (starts_sharp(beta)) return true;
  if (options_.clusters > 0 || table().rows() > most_dense_clusters(table())) return false;
  const Index alone = (table().row_information + beta * table().p_x.log() > 0).count();
  return beta < policy::kSharpShare * threshold_.value || 8 * alone > table().rows();
}

// Below this the softmax is an argmax, and its logits would only lose precision.
double StandardSolver::soft_beta(double beta) const { return std::max({beta, 1e-10 * threshold_.value, 1e-290}); }

// The frontier lies under both the line of slope `upper` and I(X;Y).
double StandardSolver::proved_ceiling(double beta) const {
  return beta < threshold_.upper ? table().mutual_information * (1 - beta / threshold_.upper) : 0;
}

Point StandardSolver::solve(double beta, std::span<const Point> from) {
  double proved_optimum = proved_ceiling(beta);
  Point point = choose(beta, from, proved_optimum);
  point.beta = beta;
  return with_evidence(std::move(point), proved_optimum);
}

std::optional<Point> StandardSolver::solve_near(const Target& target) {
  const double most_rate = std::min(table().entropy, std::log(static_cast<double>(most_clusters())));
  const double most =
      target.is_floor() ? std::min(table().mutual_information, threshold_.value * most_rate) : most_rate;
  const double worth = target.is_floor() ? 1 : threshold_.value;
  const bool inside = worth * target.amount > kLeastAim * tolerance() && target.amount < (1 - kNearestEnd) * most;
  const bool straight = threshold_.value * table().entropy <= (1 + kTieWidth) * table().mutual_information;
  if (!inside || straight || context().out_of_time()) return std::nullopt;
  const double guess = likely_beta(table(), threshold_.value, target);
  const double lowest = std::max(kLowestAim * guess, soft_beta(0));
  aim_ = {target, lowest, kHighestAim * threshold_.value};
  search_.aim_at(aim_);
  double proved_optimum = kInfinity;
  Point point = search(guess, {}, proved_optimum);
  if (options_.clusters > 0 && point.beta <= lowest && !target.beyond(point)) {
    // The first clusters could not reach the target at any beta, but those that took their places can.
    search_.aim_at(aim_);
    proved_optimum = kInfinity;
    point = search(guess, std::array{point}, proved_optimum);
  }
  aim_.reset();
  search_.aim_at(aim_);
  if (point.beta > threshold_.value) {
    point.beta = threshold_.value;
    proved_optimum = kInfinity;
  }
  prefer_hard_encoders(point, point.beta);
  proved_optimum = std::min(proved_optimum, proved_ceiling(point.beta));
  point = with_evidence(std::move(point), proved_optimum);
  if (point.certified || !point.optimal()) return point;
  // Where the frontier is all but straight, a gap that would not close can hide an optimum far along it.
  if (std::min(table().rows(), table().cols()) > 2)
    return point.gap > point.tolerance && search_.polishes(point.clusters()) ? std::nullopt : std::optional(point);
  // A proof can need the last digits at a fixed beta.
  Point proved = solve(point.beta, {&point, 1});
  proved.iterations += point.iterations;
  return proved;
}

Point StandardSolver::with_evidence(Point point, double proved_optimum) {
  const double beta = point.beta;
  point.iterations += search_.take_updates();
  const double proved_gap = std::max(proved_optimum - point.objective(std::min(beta, 1.0)), 0.0);
  point.certified = proved_gap <= tolerance();
  point.gap = point.certified ? proved_gap : std::min(point.gap, proved_gap);
  if (point.certified) point.status = Status::kOptimal;
  // A costly search that has run out of clusters is rough.
  const double rough = point.status == Status::kClusterLimit ? search_.capped_share() * point.objective(beta) : 0;
  point.tolerance = std::max(point.tolerance, tolerance() + std::max(rough, 0.0));
  return reported(std::move(point));
}

Point StandardSolver::follow(double beta, const Point& from) {
  const RefineLimits limits{.gain = kFollowGain * tolerance(),
                            .most_updates = options_.most_updates,
                            .gain_share = from.optimal() ? 0 : search_.capped_share()};
  const Refined refined = refine(iteration_, start(beta, {&from, 1}), {soft_beta(beta)}, limits);
  Point point = from;
  point.beta = beta;
  point.take_encoder(point_of(refined, soft_beta(beta)));
  point.iterations = refined.updates;
  return point;
}

std::optional<Point> StandardSolver::revisit(const Point& point, const Point& neighbour) {
  const bool comparable = point.optimal() && !point.certified && point.warm_start() && neighbour.warm_start();
  if (!comparable || (neighbour.encoder == path_end_ && !path_.jumped()) || context().out_of_time())
    return std::nullopt;
  const auto clusters = [&](const Point& of) { return Mixture::of_state(of.warm_start()->state, context()); };
  if (recent_[1].first != point.encoder)
    recent_[1] = {point.encoder, refine(iteration_, clusters(point), {soft_beta(point.beta)}, {})};
  if (!search_.gains_from(recent_[1].second, clusters(neighbour))) return std::nullopt;
  // The path goes on from where it was.
  Path path(context());
  std::swap(path, path_);
  const SharedEncoder end = std::exchange(path_end_, nullptr);
  Point again = solve(point.beta, {&point, 1});
  path_ = std::move(path);
  path_end_ = end;
  again.iterations += point.iterations;
  if (again.objective(point.beta) <= point.objective(point.beta)) return std::nullopt;
  return again;
}

Point StandardSolver::point_of(const Refined& refined, double beta) {
  SoftEncoder softmax{refined.mixture.state(context()), {beta}};
  if (!refined.information) return measure(std::move(softmax));
  return {std::make_shared<SoftmaxEncoder>(std::move(softmax)), *refined.information, refined.information->rate, beta};
}

Point StandardSolver::choose(double beta, std::span<const Point> from, double& proved_optimum) {
  const double critical = threshold_.value;
  const bool divisible = table().mutual_information > 0 && search_.limit() > 1;
  std::optional<Point> at_threshold;
  if (divisible && std::abs(beta - critical) <= kTieWidth * critical) at_threshold = tie_at_threshold(beta);
  if (!at_threshold && beta >= critical) at_threshold = trivial_point(table());
  if (at_threshold) {
    // Either rests on beta*, which a search that was cut short may have put too low.
    if (!threshold_.converged && context().out_of_time()) {
      at_threshold->status = Status::kTimeLimit;
      at_threshold->gap = kInfinity;
    }
    return *std::move(at_threshold);
  }
  // Not compressing at all is provably right for a tiny beta, or a straight frontier. Near beta* that is no answer.
  const double whole = table().mutual_information - beta * table().entropy;
  if (proved_optimum - whole <= 1e-3 * std::min(tolerance(), whole) && allows(table().rows()))
    return sufficient_point(table());

  Point point = search(beta, from, proved_optimum);
  if (divisible && point.objective(beta) < tolerance()) {
    // So near beta* that the search cannot see the gain, the witness shows the way. The answer must be informative.
    Point faint = barely_informative(soft_beta(beta));
    const Refined grown = search_.polish(Mixture::of_state(state_of(table(), faint), context()), soft_beta(beta));
    if (grown.bound > std::max(faint.objective(beta), 0.0) + 1e-14)
      faint = measure({grown.mixture.state(context()), {soft_beta(beta)}});
    if (point.clusters() == 1 || point.objective(beta) < faint.objective(beta)) point.take_encoder(faint);
  }
  prefer_hard_encoders(point, beta);
  return point;
}

// Where a search was short of clusters or time, a plain hard encoder can do better.
void StandardSolver::prefer_hard_encoders(Point& point, double beta) {
  const SharedEncoder soft = point.encoder;
  const auto prefer = [&](Point other) {
    if (other.objective(beta) - point.objective(beta) <= tolerance()) return;
    other.encoder = std::make_shared<HardEncoder>(other.labels(), soft);
    point.take_encoder(other);
  };
  if (!point.optimal() && threshold_.correlation_sq == 1) prefer(component_point(table(), most_clusters()));
  if (allows(table().rows())) prefer(sufficient_point(table()));
}

Mixture StandardSolver::start(double beta, std::span<const Point> from) const {
  const Point* chosen = from.empty() ? nullptr : &from.back();
  if (from.size() == 2) {
    const Point& low = from[0];
    const Point& high = from[1];
    const bool onward = (beta - high.beta) * (high.beta - low.beta) > 0;
    // Merging clusters is easier than finding them, so the sharper neighbour is preferred unless it is far off.
    const bool near = high.warm_start() && high.optimal() && (low.clusters() == 1 || high.beta >= kLongestStep * beta);
    const bool beside_low =
        low.clusters() > 1 && low.optimal() && high.beta > 0 && 4 * (low.beta - beta) < beta - high.beta;
    if (!onward && (beside_low || !(near || starts_sharp(beta)))) chosen = &low;
  }
  if (chosen != nullptr && chosen->warm_start()) return Mixture::of_state(chosen->warm_start()->state, context());
  const bool from_sharp = from.size() == 1 && from[0].clusters() == table().rows() && traces_upward(beta);
  const bool sharp = starts_sharp(beta) || from_sharp;
  Mixture cold =
      Mixture::of_state(state_of(table(), sharp ? sufficient_point(table()) : trivial_point(table())), context());
  if (!sharp || options_.clusters > 0) return cold;
  return thin_out(table(), with_lifted_tails(std::move(cold), table(), context()), soft_beta(beta),
                  Random(options_.seed).uniform(), context());
}

// The dense search is the finer, so it has the first word unless it would plainly run out of clusters, and the last if
// it turns out not to.
Point StandardSolver::search(double beta, std::span<const Point> from, double& proved_optimum) {
  const bool large =
      options_.clusters == 0 && (std::ranges::any_of(from, &Point::sparse) || plainly_large(table(), beta));
  Point dense;
  if (!large) {
    const double searched_beta = soft_beta(beta);
    const bool onward = !from.empty() && from.back().encoder == path_end_ && path_.leads_to(searched_beta);
    if (!onward) path_.clear();
    Mixture first = onward ? path_.predict(searched_beta) : start(beta, from);
    // Across a jump, the optimum may have clusters from either side.
    for (const Point& end : from.first(!onward && from.size() == 2 ? 2 : 0)) {
      if (end.warm_start())
        search_.try_too(Mixture::of_state(end.warm_start()->state, context()), first, searched_beta);
    }
    const double step = step_from(from, searched_beta, first);
    dense = search_dense(beta, std::move(first), proved_optimum, step);
    if (options_.clusters > 0 || dense.status != Status::kClusterLimit) return dense;
    // With too few clusters, it had to go below the target's beta.
    if (aim_) beta = std::max(beta, dense.beta);
  }
  const auto distance = [&](const Point& point) {
    return point.hard() ? kInfinity : std::abs(std::log(point.beta / beta));
  };
  const Encoder* near = !large         ? dense.encoder.get()
                        : from.empty() ? nullptr
                                       : std::ranges::min_element(from, {}, distance)->encoder.get();
  Point point = large_search_.solve(soft_beta(beta), near, search_.take_updates(), aim_);
  path_.clear();
  if (aim_) beta = point.beta;
  if (large && point.optimal() && point.clusters() <= most_dense_clusters(table()))
    dense = search_dense(beta, Mixture::of_state(state_of(table(), point), context()), proved_optimum);
  if (aim_ && (!large || dense.encoder == nullptr || !dense.optimal())) {
    proved_optimum = kInfinity;  // that was for another beta
    return point;
  }
  if (aim_) return dense;
  if (dense.encoder == nullptr || dense.objective(beta) < point.objective(beta) - (dense.optimal() ? tolerance() : 0))
    return point;
  if (!dense.optimal()) point.take_encoder(dense);
  dense.iterations = point.iterations;
  return dense.optimal() ? dense : point;
}

Point StandardSolver::search_dense(double beta, Mixture start, double& proved_optimum, double step) {
  ClusterSearch::Outcome outcome = search_.run(std::move(start), soft_beta(beta), step);
  if (aim_) beta = outcome.refined.beta;
  if (const Point* packed = outcome.capped ? partition_start(beta, outcome.refined) : nullptr) {
    ClusterSearch::Outcome other =
        search_.grow(Mixture::of_state(state_of(table(), *packed), context()), outcome.refined.beta);
    if (other.finished() && other.refined.gain_over(outcome.refined.reached()) > 0) outcome = std::move(other);
  }
  const double searched_beta = outcome.refined.beta;
  if (aim_ || searched_beta == beta)
    proved_optimum = std::min(proved_optimum, outcome.refined.bound + outcome.prices.proved_gap);

  Point point = point_of(outcome.refined, searched_beta);
  point.gap = std::max(outcome.refined.bound + outcome.prices.gap - point.objective(searched_beta), 0.0);
  if (outcome.capped) point.status = Status::kClusterLimit;
  if (!outcome.finished()) point.status = stopped_status(context());
  // A search cut short has no estimate of its own; the proved bound stands in.
  if (!outcome.finished()) point.gap = kInfinity;
  if (!point.optimal() || point.clusters() == 1) path_.clear();
  if (point.optimal() && point.clusters() > 1 && !options_.alone) {
    path_.extend(outcome.refined.mixture, searched_beta);
    recent_[1] = std::exchange(recent_[0], {point.encoder, std::move(outcome.refined)});
  }
  path_end_ = point.encoder;
  return point;
}

// With few clusters the problem can be one of packing rows, which moving single rows solves better than updates do.
// Returns a partition that may lead to more than was found, if there is one.
const Point* StandardSolver::partition_start(double beta, const Refined& found) {
  if (options_.clusters < 2 || table().stored() > kLargestToPartition || context().out_of_time()) return nullptr;
  if (table().stored() > kSmallToPartition) {
    // On a large table it takes long, and helps only where the clusters are all but hard and share the mass.
    if (!partition_ && beta > threshold_.value / 5 && table().stored() > 20 * kSmallToPartition) {
      const Information soft = iteration_.measure({found.mixture.state(context()), {beta}});
      if (soft.rate < kNearlyHard * soft.entropy || 2 * soft.entropy < std::log(options_.clusters)) return nullptr;
    }
    if (!partition_) partition_ = best_partition(table(), options_, 1, 0, context());
    return partition_->objective(beta) > 0.9 * found.bound ? &*partition_ : nullptr;
  }
  const auto exact = table().rows() <= kFewRows ? ExactSolver::create(table(), options_.clusters, context()) : nullptr;
  std::optional<Labels> labels = exact ? exact->solve(beta) : std::nullopt;
  partition_ = labels ? hard_point(table(), *std::move(labels))
                      : best_partition(table(), options_, kPartitionStarts, beta, context());
  return partition_->clusters() > 1 ? &*partition_ : nullptr;
}

std::optional<Point> StandardSolver::tie_at_threshold(double beta) {
  const auto ties = [&](const Information& found) {
    return found.relevance >= beta * found.rate * (1 - 10 * kTieWidth);
  };
  if (Point whole = sufficient_point(table()); ties(whole.information) && allows(table().rows())) return whole;
  if (threshold_.correlation_sq == 1) {
    Point parts = component_point(table(), most_clusters());
    if (parts.clusters() > 1) return parts;
  }
  // Just below beta*, an optimum that ties there has a rate of its own, and any other has next to none.
  double unused_bound = kInfinity;
  Point below = search(beta * (1 - 1e-5), {}, unused_bound);
  if (below.information.rate < 1e-3 * table().entropy || !ties(below.information)) return std::nullopt;
  return below;
}

// Splits a little of the witness off the trivial encoder. A small enough share always gains, though it may be by less
// than rounding.
Point StandardSolver::barely_informative(double beta) {
  constexpr double kLeastRate = 1e-11;
  const Vector decoder = table().mix_rows(threshold_.witness, context());
  const double most = (table().p_x / threshold_.witness.max(1e-300)).minCoeff();
  Point best;
  for (int quartering = 0; quartering < 20; ++quartering) {
    const double share = std::ldexp(most, -1 - 2 * quartering);
    Matrix state(table().cols(), 2);
    state << (table().p_y - share * decoder), share * decoder;
    Point point = measure({std::move(state), {beta}});
    const bool past_peak = best.objective(beta) > 0 && point.objective(beta) < best.objective(beta);
    if (quartering > 0 && (past_peak || point.information.rate < kLeastRate)) break;
    best = std::move(point);
  }
  return best;
}

}  // namespace betastar
