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

struct RefineLimits {
  double gain;        // stop once recent updates have raised the objective by less than this, in nats,
  double excess;      // and no cluster has beta log c above this;
  double negligible;  // a cluster may be merged away if that costs less than this
  Index most_updates;
};

struct Refined {
  Mixture mixture;
  double bound;     // Phi, a lower bound on the objective of the mixture's encoder
  double excess;    // the largest beta log c among its own clusters
  Vector log_norm;  // log N(x)
  Index updates = 0;
  bool settled = false;
};

Refined refine(Iteration& iteration, Mixture start, Tradeoff tradeoff, const RefineLimits& limits);

// Merges the cheapest pairs of neighbouring clusters until `count` are left.
Mixture merge_down(Iteration& iteration, Mixture mixture, Tradeoff tradeoff, Index count);

// For each column of `roots`, the nearest of the first `count` columns of `others`, and the squared distance to it.
struct Neighbours {
  std::vector<Index> index;
  Vector distance;
};
Neighbours nearest_columns(const Matrix& roots, const Matrix& others, Index count, Index rows, Context& context);

}  // namespace betastar
