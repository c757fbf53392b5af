// The test of global optimality: a solution is optimal exactly when no decoder q has c(q) > 1.
#pragma once

#include <optional>

#include "betastar/base/random.hpp"
#include "betastar/soft/refine.hpp"
#include "betastar/threshold/ascent.hpp"
#include "betastar/threshold/local_search.hpp"

namespace betastar {

struct Prices {
  double gap = 0;  // the largest beta log c found, which estimates the distance to the optimum from above
  double proved_gap = kInfinity;             // finite after a search from fresh starts if X or Y is binary
  std::vector<Peak> improving_columns = {};  // decoders unlike the solution's own that have c > 1, best first
  bool tied = false;                         // another decoder is as good as they are
};

// How many fresh starts of each kind ascend, and for how long.
struct PriceEffort {
  Index from_rows = 0;
  Index from_clusters = 0;
  Index most_steps = 0;
  Index from_groups = 0;
  double caution = 4;                        // see AscentPlan
  double share = 1;                          // of the fresh starts, where solves at nearby betas try the rest
  double least_value = 0;                    // a column of no more beta log c is not worth a round
  std::optional<Index> enough_columns = {};  // once so many are found, the remaining starts are skipped
};

// For a search that is to miss nothing. `widening` multiplies the starts from rows.
PriceEffort full_effort(const Table& table, Index clusters, Index widening = 1);

// Each new cluster starts at the weight that pricing suggests, or if `evenly` at the mean weight.
Mixture with_columns(const Mixture& mixture, std::span<const Peak> columns, Context& context, bool evenly = false);

// Clusters that would split those that lose most, for a solution that has no room for every sharp decoder.
Mixture split_seeds(const Table& table, const Refined& solution, double beta, Index count, Random& random,
                    Context& context);

class Pricer {
 public:
  Pricer(Sweep& sweep, std::uint64_t seed, std::vector<Peak> seeds)
      : sweep_(sweep), random_(seed), remembered_(seeds), witnesses_(std::move(seeds)) {}

  // Ascends from fresh starts and from the last call's near misses. A decoder is an improving column if its beta log c
  // exceeds `tolerance`.
  Prices price(const Refined& solution, double beta, double tolerance, PriceEffort effort);
  // Makes the next call start from this decoder too.
  void remember(Vector sqrt_decoder) { remembered_.push_back({.sqrt_decoder = std::move(sqrt_decoder)}); }

 private:
  Sweep& sweep_;
  Random random_;
  std::vector<Peak> remembered_;
  std::vector<Peak> witnesses_;
  std::unique_ptr<LocalSearch> local_;
  double turn_ = 0;  // which share of the rows is tried next
};

}  // namespace betastar
