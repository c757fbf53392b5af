// Local optimisation at one beta: accelerated updates, with clusters merged and dropped along the way.
#pragma once

#include "betastar/iteration.hpp"

namespace betastar {

// Clusters as the square roots of their decoders, one in each column, and the logs of their weights.
struct Mixture {
  Matrix roots;
  RowVector log_weights;

  Index size() const { return log_weights.size(); }
  // From and to q(y,z). Empty clusters are left out.
  static Mixture of_state(const Matrix& state);
  Matrix state() const;
};

// In nats.
struct RefineLimits {
  double gain = 0;            // stop once recent updates have raised the objective by less than this
  double excess = kInfinity;  // and no cluster has beta log c above this, which takes longer
  double negligible = 0;      // a cluster may be merged away if that costs less than this
  Index most_updates = 1;
  Index most_polishing_updates = 0;  // after this many, `excess` is waived
  double gain_share = 0;             // of the objective, added to `gain`
};

struct Refined {
  Mixture mixture;
  double bound;      // Phi, a lower bound on the objective of the mixture's encoder
  RowVector excess;  // beta log c for each cluster
  Vector log_norm;   // log N(x)
  Index updates = 0;
  bool settled = false;
};

Refined refine(Iteration& iteration, const Mixture& start, Tradeoff tradeoff, const RefineLimits& limits);

// Merges the cheapest pairs of neighbouring clusters until `count` are left.
Mixture merge_down(Iteration& iteration, Mixture mixture, Tradeoff tradeoff, Index count);

}  // namespace betastar
