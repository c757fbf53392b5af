// The global optimum at one beta, by column generation: refine, look for decoders that would help, add them, repeat.
#pragma once

#include <optional>

#include "betastar/knob.hpp"
#include "betastar/point.hpp"
#include "betastar/pricing.hpp"
#include "betastar/threshold.hpp"

namespace betastar {

struct SolveOptions {
  Index clusters = 0;          // the most allowed; 0 is the default budget
  double tolerance = 7e-8;     // on the objective, in nats; scaled down where I(X;Y) is below one nat
  Index most_updates = 20000;  // for each beta
  std::uint64_t seed = 0;
  bool alone = true;  // one answer is wanted, so it can have more time than each point of a frontier
};

// The most clusters that a search uses unless told otherwise: fewer where each costs more.
Index cluster_budget(const Table& table);

class Solver {
 public:
  Solver(const Table& table, const SolveOptions& options, Context& context);

  // An independent solver for the same problem, for use on another thread.
  Solver(const Solver& parent, Index number, Context& context);

  // `from` is a state q(y,z) to start at, such as a neighbour's on the frontier.
  Point solve(double beta, const Matrix* from = nullptr);

  // A soft point with its information measured, and no evidence yet.
  Point measure(Matrix state, double beta);

  const Table& table() const { return iteration_.table(); }
  Context& context() const { return iteration_.context(); }
  const Threshold& threshold() const { return threshold_; }
  double tolerance() const { return tolerance_; }
  // Whether a point with this many clusters may be returned.
  bool allows(Index clusters) const { return options_.clusters == 0 || clusters <= options_.clusters; }
  // Whether merging down from a cluster for each row is cheaper than growing from one cluster.
  bool starts_sharp() const;

 private:
  enum class Breadth { kRemembered, kGlance, kLight, kFull };
  struct Outcome {
    Refined refined;
    Prices prices;
    bool capped = false;
  };

  Point choose(double beta, const Matrix* from);
  std::optional<Point> tie_at_threshold(double beta);
  Point barely_informative(double beta);
  Point search(double beta, const Matrix* from);
  Outcome grow(Mixture mixture, double beta, Index limit);
  void exchange(Outcome& best, double beta);
  // Whether updates are cheap enough to go on until the gap itself, not only the objective, is within the tolerance.
  bool meticulous(Index clusters) const;
  // With the clusters used up, the gap is far above the tolerance, and the last digits of a costly search are not worth
  // their time. This is the share of the objective that it may neglect.
  double capped_share() const;
  Refined settle(Mixture mixture, double beta, double gain, double excess, double gain_share = 0);
  Prices price(const Refined& solution, double beta, Breadth breadth);
  bool spent() const { return updates_ >= options_.most_updates || context().out_of_time(); }

  SolveOptions options_;
  Iteration iteration_;
  Threshold threshold_;
  Pricer pricer_;
  Random random_;
  Index limit_;
  double tolerance_;

  Index updates_ = 0;
  double exchange_failed_at_ = kInfinity;
  double proved_optimum_ = kInfinity;  // an upper bound at the beta last searched
};

}  // namespace betastar
