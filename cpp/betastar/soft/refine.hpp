// Local optimisation at one beta: accelerated updates, with clusters merged and dropped along the way.
#pragma once

#include <optional>

#include "betastar/model/target.hpp"
#include "betastar/soft/merging.hpp"

namespace betastar {

// In nats.
struct RefineLimits {
  double gain = 0;            // stop once recent updates have raised the objective by less than this
  double excess = kInfinity;  // and no cluster has beta log c above this, which takes longer
  double negligible = 0;      // a cluster may be merged away if that costs less than this
  Index most_updates = 1;
  Index most_polishing_updates = 0;                               // after this many, `excess` is waived
  double gain_share = 0;                                          // of the objective, added to `gain`
  Index patience_for_excess = std::numeric_limits<Index>::max();  // the updates that `excess` alone may cost
  double merge_reach = kInfinity;  // the squared distance within which merges are weighed, in multiples of beta
  Index most_dropped = 0;          // to report
  std::optional<Aim> aim = {};     // for alpha = 1 only
};

// A lower bound on an encoder's objective, as a line in beta.
struct Reached {
  double bound = -kInfinity;
  double beta = 0;
  double rate = 0;
};

struct Refined {
  Mixture mixture;
  double bound;      // Phi, a lower bound on the objective of the mixture's encoder
  RowVector excess;  // beta log c for each cluster
  Vector log_norm;   // log N(x)
  Index updates = 0;
  bool converged = false;
  std::optional<Information> information = {};  // of the mixture's encoder, where the last update shows it accurately
  std::vector<Vector> dropped = {};             // the square-root decoders of clusters that died
  double beta = 0;                              // at which it ended
  double rate = 0;                              // if it had an aim
  bool pinned = false;                          // its beta is at a limit of the aim, short of the target

  Reached reached() const { return {bound, beta, rate}; }
  // At its own beta.
  double gain_over(const Reached& other) const { return bound - other.bound + (beta - other.beta) * other.rate; }
};

// The clusters of both.
Mixture join(const Mixture& first, const Mixture& second, Context& context);

// A tail of a decoder that should grow back from zero would do so too slowly to be noticed, so a refinement should
// start with it raised, and let it come down from above.
Mixture with_lifted_tails(Mixture mixture, const Table& table, Context& context);

// Where single precision is fine enough it does the work, and double precision checks the result and goes on if need
// be. A rough refinement, which is one with a `gain_share`, is not checked.
Refined refine(Iteration& iteration, const Mixture& start, Tradeoff tradeoff, const RefineLimits& limits);

}  // namespace betastar
