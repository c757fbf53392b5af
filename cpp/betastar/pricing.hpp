// The test of global optimality: a solution is optimal exactly when no decoder q has c(q) > 1.
#pragma once

#include "betastar/random.hpp"
#include "betastar/refine.hpp"
#include "betastar/witness.hpp"

namespace betastar {

struct Prices {
  double gap;  // the largest beta log c found, which estimates the distance to the optimum from above
  double proved_gap = kInfinity;  // finite after a search from fresh starts if X or Y is binary
  std::vector<Peak> news;         // decoders that differ from the solution's own and would improve it, best first
};

struct FreshStarts {
  Index from_rows = 0;
  Index from_clusters = 0;
};

// Clusters that would split those that lose most, for a solution that has no room for every sharp decoder.
Mixture split_seeds(Sweep& sweep, const Refined& solution, double beta, Index count, Random& random);

class Pricer {
 public:
  Pricer(Sweep& sweep, std::uint64_t seed) : sweep_(sweep), random_(seed) {}

  // Decoders to start from next time, besides the fresh ones.
  void remember(std::vector<Peak> peaks) { remembered_ = std::move(peaks); }

  // Climbs from `fresh` new starts and the remembered ones. A decoder is news if its beta log c exceeds `tolerance`.
  Prices price(const Refined& solution, double beta, double tolerance, FreshStarts fresh, Index most_steps);

 private:
  Sweep& sweep_;
  Random random_;
  std::vector<Peak> remembered_;
};

}  // namespace betastar
