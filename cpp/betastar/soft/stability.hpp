// Whether a set of clusters is the optimum, judged by the conditions themselves and to nearly full precision.
//
// A new cluster gains only the square of the distance from its birth, or a higher power, so the objective cannot locate
// a birth. Each condition changes sign there in the first order.
#pragma once

#include "betastar/soft/pricing.hpp"

namespace betastar {

class Stability {
 public:
  Stability(const Table& table, std::uint64_t seed, std::vector<Peak> seeds, Context& context)
      : iteration_(table, context), pricer_(iteration_.sweep(), seed, std::move(seeds)), random_(~seed) {}

  // The local optimum. Clusters are merged only where that loses nothing but rounding.
  Refined polish(const Mixture& start, double beta);
  // Nothing if the polished solution is optimal. Otherwise, the solution with its unstable clusters split and with a
  // cluster for each decoder that has c > 1.
  std::optional<Mixture> outgrown(const Refined& solution, double beta);
  // An optimum, less any clusters that the conditions do not call for, down to `fewest`.
  Refined simplified(Refined optimum, double beta, Index fewest);
  // Whether no other clusters or weights were found that do as well as the polished solution, to rounding.
  bool unique(const Refined& solution, double beta);

 private:
  // For each cluster, the factor by which an update multiplies a small shift of its decoder at most, and that shift.
  struct Modes {
    RowVector growth;
    Matrix shifts;
  };

  Modes leading_modes(const Refined& solution, double beta);
  // Whether a shaken solution is polished back to itself, or to something plainly worse.
  bool comes_back(const Refined& solution, double beta);
  Prices price(const Refined& solution, double beta, double tolerance);

  Iteration iteration_;
  Pricer pricer_;
  Random random_;
};

}  // namespace betastar
