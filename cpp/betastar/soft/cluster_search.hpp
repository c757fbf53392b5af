// The global optimum at one beta, by column generation: refine, look for decoders that would help, add them, repeat.
#pragma once

#include "betastar/model/options.hpp"
#include "betastar/soft/pricing.hpp"

namespace betastar {

class ClusterSearch {
 public:
  struct Outcome {
    Refined refined;
    Prices prices;
    bool capped = false;  // more clusters would help, but there is no room
    bool finished() const { return refined.converged && (capped || prices.improving_columns.empty()); }
  };

  // `seeds` are decoders that the first search for new clusters also starts from.
  ClusterSearch(Iteration& iteration, const SolveOptions& options, Index limit, std::vector<Peak> seeds);

  // Adds clusters until none would help or the limit binds.
  Outcome grow(Mixture mixture, double beta);
  // Does the same, and if the limit binds, tries other clusters in place of those that it has.
  // `step` is the distance in log beta from the optimum that it starts at. A column that helps at one beta mostly helps
  // at the next too, so the points of a frontier share out the fresh starts in proportion to it.
  Outcome run(Mixture start, double beta, double step = kInfinity);
  // Makes the searches that follow move their beta to meet a target. One that cannot gives that up, and ends at an
  // ordinary optimum.
  void aim_at(std::optional<Aim> aim) { aim_ = aim, misses_ = 0; }
  // Whether a cluster of another optimum leads to a column that improves this one. The next search then starts there.
  bool gains_from(const Refined& own, const Mixture& other);
  // Makes the next search, which begins at `start`, try the clusters of another optimum that it lacks.
  void try_too(const Mixture& other, const Mixture& start, double beta);
  // Returns the local optimum, far within the tolerance and with no cluster merged away.
  Refined polish(const Mixture& start, double beta);

  // Whether it goes on until the gap itself, not only the objective, is within the tolerance.
  bool polishes(Index clusters) const;
  Index limit() const { return limit_; }
  double tolerance() const { return tolerance_; }
  // With the clusters used up, the gap is far above the tolerance, and the last digits of a costly search are not worth
  // their time. This is the share of the objective that it may neglect.
  double capped_share() const;
  // With few points on a curve, each must try more of the fresh starts.
  void share_among(Index points) { points_ = static_cast<double>(points); }
  // Makes the next search try exchanges even if they have just failed at a beta nearby.
  void renew_exchanges() { exchange_failed_at_ = kInfinity; }
  // Returns the updates since this was last called, and renews their allowance.
  Index take_updates() { return std::exchange(updates_, 0); }

 private:
  enum class Breadth { kNearMisses, kGlance, kLight, kFull };

  Mixture sketch(Mixture mixture, double& beta, double promised);
  Prices search_columns(const Refined& solution, double beta, Reached& searched_at);
  std::optional<Mixture> gain_without_aim(const Outcome& round, const RefineLimits& limits);
  void exchange(Outcome& best);
  void exchange_roughly(Outcome& best);

  bool may_exchange(const Outcome& best) const;
  Mixture trade_for_splits(const Outcome& from, double beta, Index count);
  Mixture cut_to_limit(Mixture mixture, double beta);
  Refined local_optimum(Mixture mixture, double beta, RefineLimits limits);
  Aim aim_near(const Aim& aim, double beta, Index clusters) const;
  Prices price(const Refined& solution, double beta, Breadth breadth);
  std::span<const Peak> admit(const Outcome& round, double beta);

  const Table& table() const { return iteration_.table(); }
  Context& context() const { return iteration_.context(); }
  double update_cost(Index clusters) const;
  bool meticulous(Index clusters) const;
  bool provable() const { return std::min(table().rows(), table().cols()) == 2; }
  bool spent() const { return updates_ >= options_.most_updates || context().out_of_time(); }

  Iteration& iteration_;
  SolveOptions options_;
  Pricer pricer_;
  Random random_;
  Index limit_;
  double tolerance_;
  Index updates_ = 0;
  double points_ = kInfinity;
  double share_ = 1;      // of the fresh starts
  Index widening_ = 1;    // above 1 while searches that try only some rows keep finding columns
  bool crowded_ = false;  // the last search found more columns than there was room for
  double exchange_failed_at_ = kInfinity;
  std::optional<Aim> aim_;
  bool growing_ = false;  // the last search found columns by the half of its clusters
  Index misses_ = 0;      // refinements that ended short of it
};

}  // namespace betastar
