// Effort is rationed by the cost of an update, never by the clock, so that a call repeats exactly.
#include "betastar/soft/cluster_search.hpp"

#include <cmath>
#include <optional>

#include "betastar/kernels/state.hpp"
#include "betastar/model/trace.hpp"
#include "betastar/soft/path.hpp"
#include "betastar/soft/policy.hpp"
#include "betastar/threshold/starts.hpp"

namespace betastar {
namespace {

// The decoders of clusters that died are tried again, as far as they fit in a state of this size.
constexpr Index kDroppedCells = Index{1} << 17;

double promised_gain(std::span<const Peak> columns) {
  double total = 0;
  for (const Peak& column : columns) total += column.value * std::exp(std::min(column.log_weight, 0.0));
  return total;
}

// On a large alphabet a tiny cluster can have a huge c and gain almost nothing, so each c counts by its weight.
double weighted_gap(const ClusterSearch::Outcome& round) {
  const Refined& refined = round.refined;
  const double own = (refined.excess.max(0.0) * refined.mixture.log_weights.exp()).sum();
  return policy::kGapPerPromise * (own + promised_gain(round.prices.improving_columns)) +
         policy::kLeastGapShare * std::abs(refined.bound);
}

// The clusters of `mixture` that `known` has nothing near.
std::vector<Peak> unlike_clusters(const Mixture& mixture, const Mixture& known, double beta, Context& context) {
  const Neighbours nearest = nearest_clusters(mixture, known, context);
  std::vector<Peak> unlike;
  for (Index z = 0; z < mixture.size(); ++z) {
    if (nearest.distance[z] > policy::kJump * beta) unlike.push_back({.sqrt_decoder = mixture.sqrt_decoders.col(z)});
  }
  return unlike;
}

Mixture random_rows(const Table& table, Index count, Random& random, Context& context) {
  StartList starts(table, context);
  while (starts.size() < count)
    starts.add([&table, x = random.below(table.rows())] { return blended_row(table, x, table.p_y, 0.1); }, 0);
  return {starts.all().sqrt_decoders.transpose(), RowVector::Zero(count)};
}

}  // namespace

ClusterSearch::ClusterSearch(Iteration& iteration, const SolveOptions& options, Index limit, std::vector<Peak> seeds)
    : iteration_(iteration),
      options_(options),
      pricer_(iteration.sweep(), options.seed, std::move(seeds)),
      random_(~options.seed),
      limit_(limit),
      tolerance_(scaled_tolerance(table(), options)) {}

ClusterSearch::Outcome ClusterSearch::run(Mixture start, double beta, double step) {
  const double share =
      std::max({step / policy::kStepForFullSearch, policy::kLeastShare, policy::kLeastSearches / points_});
  share_ = options_.alone ? 1 : std::min(share, 1.0);
  Outcome outcome = grow(cut_to_limit(std::move(start), beta), beta);
  // A limit that is not the caller's hands over to the search for thousands of clusters.
  if (options_.clusters > 1) capped_share() == 0 ? exchange(outcome) : exchange_roughly(outcome);
  return outcome;
}

bool ClusterSearch::gains_from(const Refined& own, const Mixture& other) {
  const double beta = own.beta;
  std::vector<Peak> unlike = unlike_clusters(other, own.mixture, beta, context());
  if (unlike.empty()) return false;
  const PriceEffort effort{.most_steps = policy::kPricingSteps, .caution = policy::kCautionOnCurve};
  Prices prices = Pricer(iteration_.sweep(), 0, std::move(unlike)).price(own, beta, tolerance_ / 2, effort);
  for (Peak& column : prices.improving_columns) pricer_.remember(std::move(column.sqrt_decoder));
  return !prices.improving_columns.empty();
}

void ClusterSearch::try_too(const Mixture& other, const Mixture& start, double beta) {
  for (Peak& cluster : unlike_clusters(other, start, beta, context()))
    pricer_.remember(std::move(cluster.sqrt_decoder));
}

Refined ClusterSearch::polish(const Mixture& start, double beta) {
  const Index most_updates = spent() ? 1 : meticulous(start.size()) ? 300 : 30;
  Refined refined =
      refine(iteration_, start, {beta}, {.gain = 1e-17, .negligible = -kInfinity, .most_updates = most_updates});
  updates_ += refined.updates;
  return refined;
}

double ClusterSearch::update_cost(Index clusters) const {
  return sweep_cost(table()) * static_cast<double>(ceil_div(clusters, 8) * 8);
}

// Whether updates are cheap enough to search afresh in every round, and to persist with columns that gain little.
bool ClusterSearch::meticulous(Index clusters) const {
  return update_cost(clusters) <= (options_.alone ? policy::kMeticulousAlone : policy::kMeticulousOnCurve);
}

bool ClusterSearch::polishes(Index clusters) const {
  return meticulous(clusters) && !crowded_ &&
         (options_.alone || provable() || update_cost(clusters) < policy::kPolishedOnCurve);
}

double ClusterSearch::capped_share() const {
  if (options_.clusters == 0) return limit_ < table().rows() ? policy::kRoughShare : 0;
  if (update_cost(limit_) < policy::kCheapUpdate) return 0;
  return policy::kRoughShare * std::pow(std::min(update_cost(limit_) / policy::kCostlyUpdate, 1.0), 3);
}

Aim ClusterSearch::aim_near(const Aim& aim, double beta, Index clusters) const {
  const bool full = clusters >= (options_.clusters > 0 ? std::min(limit_, table().rows()) : table().rows());
  const double fall = full ? policy::kFullFall : growing_ ? policy::kGrowingFall : policy::kSteeredFall;
  return {aim.target, std::max(fall * beta, aim.lowest), std::min(policy::kSteeredRise * beta, aim.highest)};
}

Refined ClusterSearch::local_optimum(Mixture mixture, double beta, RefineLimits limits) {
  if (aim_ && mixture.size() > 1 && !spent()) limits.aim = aim_near(*aim_, beta, mixture.size());
  limits.negligible = std::max(policy::kNegligibleLoss * tolerance_, 2e-15);
  limits.most_dropped = std::min(policy::kMostDropped, kDroppedCells / table().cols());
  limits.merge_reach = policy::kMergeReach;
  if (!options_.alone && !provable()) limits.patience_for_excess = policy::kPolishingOnCurve;
  limits.most_updates = std::max<Index>(options_.most_updates - updates_, 1);
  limits.most_polishing_updates = static_cast<Index>(
      std::min(30 * policy::kCostlyUpdate / update_cost(mixture.size()), policy::kMostPolishingUpdates));
  Refined refined = refine(iteration_, with_lifted_tails(std::move(mixture), table(), context()), {beta}, limits);
  updates_ += refined.updates;
  for (Vector& decoder : std::exchange(refined.dropped, {})) pricer_.remember(std::move(decoder));
  return refined;
}

Prices ClusterSearch::price(const Refined& solution, double beta, Breadth breadth) {
  const Index clusters = solution.mixture.size();
  PriceEffort effort{.most_steps = policy::kPricingSteps};
  if (breadth == Breadth::kGlance) effort = {6, 2, 3};
  if (breadth == Breadth::kLight) effort = {clusters + 12, clusters / 4 + 8, 6};
  if (breadth == Breadth::kFull) {
    effort = full_effort(table(), clusters, widening_);
    effort.share = share_;
  }
  if (meticulous(clusters) && table().rows() <= 1024)
    effort.caution = options_.alone ? policy::kCautionAlone : policy::kCautionOnCurve;
  if (!provable() && !polishes(clusters))
    effort.least_value = policy::kLeastColumnGain * tolerance_ / (2 * solution.mixture.log_weights).exp().sum();
  if (capped_share() > 0) effort.enough_columns = std::max<Index>(limit_ - clusters, 1);
  Prices prices = pricer_.price(solution, beta, tolerance_ / 2, effort);
  if (breadth != Breadth::kFull) return prices;
  if (!prices.improving_columns.empty()) share_ = std::min(policy::kShareAfterColumns * share_, 1.0);
  // A search that tried only some rows and found columns has probably left more, so a wider one follows.
  const bool incomplete = !prices.improving_columns.empty() && effort.from_rows < table().rows();
  widening_ = incomplete
                  ? std::min(2 * widening_, options_.alone ? policy::kMostWideningAlone : policy::kMostWideningOnCurve)
                  : 1;
  return prices;
}

// Tries a cheap search first, and a full one only if that finds nothing. `searched_at` is the objective at the last
// full search: while N(x) has barely moved since, it is enough to follow up that search's near misses.
Prices ClusterSearch::search_columns(const Refined& solution, double beta, Reached& searched_at) {
  const Index clusters = solution.mixture.size();
  const bool stale = widening_ > 1 || solution.gain_over(searched_at) > policy::kStaleGain * tolerance_;
  Prices prices;
  if (spent() || (clusters >= limit_ && capped_share() > 0)) {
    prices = price(solution, beta, Breadth::kGlance);
  } else if (crowded_ || clusters >= limit_) {
    prices = price(solution, beta, Breadth::kLight);
  } else if (!stale) {
    prices = price(solution, beta, Breadth::kNearMisses);
  }
  if (!prices.improving_columns.empty() || spent() || !(stale || meticulous(clusters))) return prices;
  searched_at = solution.reached();
  return price(solution, beta, Breadth::kFull);
}

// Ends a round, and returns the improving columns that there is room for.
std::span<const Peak> ClusterSearch::admit(const Outcome& round, double beta) {
  const Index clusters = round.refined.mixture.size();
  report_round(options_, {beta, round.refined.bound, round.prices.gap, clusters, updates_});
  const std::span<const Peak> columns = round.prices.improving_columns;
  const Index room = limit_ - clusters;
  growing_ = 2 * std::ssize(columns) >= clusters;
  // A costly search stays crowded for as long as it finds any column, since merges keep making a little room.
  crowded_ = !columns.empty() && (std::ssize(columns) >= room || (crowded_ && capped_share() > 0));
  return columns.first(std::min(std::ssize(columns), room));
}

// The first phase. While new clusters promise much, the solution is refined roughly and searched lightly.
Mixture ClusterSearch::sketch(Mixture mixture, double& beta, double promised) {
  for (Reached before; promised > policy::kSketchGain * tolerance_ && !spent();) {
    const RefineLimits rough{.gain = promised / 100, .gain_share = policy::kRoughShare};
    Outcome round{local_optimum(std::move(mixture), beta, rough), {}};
    beta = round.refined.beta;
    const bool costly_and_full = round.refined.mixture.size() >= limit_ && capped_share() > 0;
    round.prices = price(round.refined, beta, costly_and_full ? Breadth::kGlance : Breadth::kLight);
    const std::span<const Peak> columns = admit(round, beta);
    promised = round.refined.gain_over(before) > policy::kFruitlessGain * tolerance_ ? promised_gain(columns) : 0;
    before = round.refined.reached();
    mixture = with_columns(round.refined.mixture, columns, context());
  }
  return mixture;
}

// New clusters can die of the swing in beta that they cause. If these gain at a fixed beta, the aim is given up.
std::optional<Mixture> ClusterSearch::gain_without_aim(const Outcome& round, const RefineLimits& limits) {
  const std::span<const Peak> found = round.prices.improving_columns;
  if (!aim_ || found.empty() || round.prices.gap <= tolerance_) return std::nullopt;
  const std::optional<Aim> aim = std::exchange(aim_, std::nullopt);
  const auto columns = found.first(std::min(std::ssize(found), limit_ - round.refined.mixture.size()));
  Refined fixed =
      local_optimum(with_columns(round.refined.mixture, columns, context(), true), round.refined.beta, limits);
  if (fixed.bound > round.refined.bound + policy::kFruitlessGain * tolerance_) return std::move(fixed.mixture);
  aim_ = aim;
  return std::nullopt;
}

// Each round sketches if much is promised, refines to the tolerance, and searches for improving columns.
ClusterSearch::Outcome ClusterSearch::grow(Mixture mixture, double beta) {
  const double final_gain = policy::kFinalGain * tolerance_;
  double promised = mixture.size() == 1 ? kInfinity : 0;
  const Index patience = options_.alone ? policy::kFruitlessAlone : policy::kFruitlessOnCurve;
  Reached best;
  Reached searched_at;
  std::optional<Outcome> fallback;  // the best so far, once new clusters are being forced in
  crowded_ |= mixture.size() >= limit_;
  for (Index fruitless = 0, added = 0;;) {
    mixture = sketch(std::move(mixture), beta, promised);

    const bool careful = meticulous(mixture.size());
    const RefineLimits limits{.gain = final_gain,
                              .excess = polishes(mixture.size()) ? tolerance_ / 3 : kInfinity,
                              .gain_share = crowded_ ? capped_share() : 0};
    Outcome round{local_optimum(std::move(mixture), beta, limits), {}};
    beta = round.refined.beta;
    const bool outgrown = options_.clusters == 0 && limit_ < table().rows() && round.refined.mixture.size() >= limit_;
    if (round.refined.pinned && !outgrown) {
      if (++misses_ > policy::kMostMisses || beta <= aim_->lowest) aim_.reset();
      mixture = std::move(round.refined.mixture);
      promised = kInfinity;
      continue;
    }
    const double gain = round.refined.gain_over(best);
    const bool risen = gain > policy::kFruitlessGain * tolerance_;
    if (gain > 0) best = round.refined.reached();
    if (added > 0 && !risen) ++fruitless;

    round.prices = search_columns(round.refined, beta, searched_at);
    std::vector<Peak>& found = round.prices.improving_columns;
    round.capped = round.refined.mixture.size() >= limit_ && !found.empty();
    if (!round.capped && table().rows() > policy::kLargeAlphabet)
      round.prices.gap = std::min(round.prices.gap, weighted_gap(round));
    // Columns that have been tried and gained nothing no longer count.
    if (!round.capped && fruitless > (careful ? patience : widening_ > 1 ? 1 : 0)) {
      if (std::optional<Mixture> better = gain_without_aim(round, limits)) return grow(*std::move(better), beta);
      found.clear();
    }
    const std::span<const Peak> columns = admit(round, beta);

    const bool rough = limits.gain_share > 0;
    if (context().out_of_time() || (spent() && !round.capped)) round.refined.converged = false;
    if (round.capped || spent()) return round;
    if (found.empty() && !rough)
      return fallback && round.refined.gain_over(fallback->refined.reached()) < -final_gain ? *std::move(fallback)
                                                                                            : std::move(round);

    added = std::ssize(columns);
    promised = risen ? promised_gain(columns) : 0;
    // Where the objective is all but flat, a new cluster gains only at a weight that it would take for ever to reach.
    mixture = with_columns(round.refined.mixture, columns, context(), fruitless > 0);
    found.clear();
    if (fruitless > 0 && gain >= 0) fallback = std::move(round);
  }
}

Mixture ClusterSearch::cut_to_limit(Mixture mixture, double beta) {
  if (mixture.size() <= limit_) return mixture;
  const Refined rough = local_optimum(std::move(mixture), beta, {.gain = policy::kSketchGain * tolerance_});
  return merge_down(iteration_, rough.mixture, {beta}, limit_);
}

// The cheapest clusters make way for splits of those that lose most.
Mixture ClusterSearch::trade_for_splits(const Outcome& from, double beta, Index count) {
  const Mixture splits = split_seeds(table(), from.refined, beta, count, random_, context());
  return join(merge_down(iteration_, from.refined.mixture, {beta}, limit_ - splits.size()), splits, context());
}

// With the clusters all used, tries others in their place.
void ClusterSearch::exchange(Outcome& best) {
  const double& beta = best.refined.beta;
  const auto patience =
      static_cast<Index>(std::clamp(policy::kCheapUpdate / update_cost(limit_), 3.0, policy::kMostFailedExchanges));
  const auto propose = [&](Index attempt) {
    if (attempt % 3 == 0) return trade_for_splits(best, beta, 1 + random_.below(limit_ - 1));
    if (attempt % 3 == 1)
      return cut_to_limit(random_rows(table(), limit_ + random_.below(limit_), random_, context()), beta);
    const auto columns =
        std::span(best.prices.improving_columns).subspan(random_.below(std::ssize(best.prices.improving_columns)));
    return cut_to_limit(
        with_columns(best.refined.mixture, columns.first(1 + random_.below(std::ssize(columns))), context()), beta);
  };
  for (Index attempt = 0, failures = 0; may_exchange(best) && failures < patience && attempt < 4 * (patience + 1);
       ++attempt) {
    // Clusters that are no better at this beta are none at the target, and that is cheaper to find out.
    const std::optional<Aim> aim = std::exchange(aim_, std::nullopt);
    Refined tried = local_optimum(propose(attempt), beta, {.gain = tolerance_});
    aim_ = aim;
    const auto beats = [&](const Refined& other) {
      return !other.pinned && other.gain_over(best.refined.reached()) > tolerance_;
    };
    const bool better = beats(tried);
    if (better && aim_) {
      // If they are better only away from the target, it lies in a jump, whose two ends are the better guide.
      Refined aimed = local_optimum(tried.mixture, beta, {.gain = tolerance_});
      if (beats(aimed))
        tried = std::move(aimed);
      else
        aim_.reset();
    }
    failures = better ? 0 : failures + 1;
    if (better) best = grow(std::move(tried.mixture), tried.beta);
  }
}

// The same where updates are costly: splits only, refined roughly, for as long as they gain much.
void ClusterSearch::exchange_roughly(Outcome& best) {
  const double& beta = best.refined.beta;
  // An exchange that has just failed would fail again at a beta nearby.
  if (std::abs(std::log(beta / exchange_failed_at_)) < 0.4) return;
  const RefineLimits rough{.gain = tolerance_, .gain_share = capped_share()};
  // Broad clusters can hold together at a beta where they could not form, so a lone solve also forms them at a lower
  // one. On a frontier they arrive from the neighbour there.
  bool from_below = false;
  for (Index attempt = 0; may_exchange(best) && attempt < policy::kMostRoughExchanges; ++attempt) {
    Mixture proposal = trade_for_splits(best, beta, ceil_div(limit_, 4));
    if (from_below) {
      const std::optional<Aim> aim = std::exchange(aim_, std::nullopt);
      proposal = local_optimum(std::move(proposal), policy::kColder * beta, rough).mixture;
      aim_ = aim;
    }
    Refined tried = local_optimum(std::move(proposal), beta, rough);
    const double gain = tried.pinned ? 0 : tried.gain_over(best.refined.reached());
    const bool worthwhile =
        gain > tolerance_ + std::min(100 * rough.gain_share, 5 * policy::kRoughShare) * best.refined.bound;
    if (gain > tolerance_ && tried.mixture.size() == limit_) {
      best.refined = std::move(tried);
      best.prices = price(best.refined, beta, Breadth::kGlance);
      if (best.prices.improving_columns.empty()) best = grow(std::move(best.refined.mixture), beta);
    } else if (gain > tolerance_) {
      best = grow(std::move(tried.mixture), tried.beta);
    }
    exchange_failed_at_ = worthwhile ? kInfinity : beta;
    if (!worthwhile && (std::exchange(from_below, true) || !options_.alone)) return;
  }
}

// Some of the allowance of updates is kept back, so that the last improvement can be finished.
bool ClusterSearch::may_exchange(const Outcome& best) const {
  return best.capped && !spent() && updates_ < options_.most_updates / 2;
}

}  // namespace betastar
