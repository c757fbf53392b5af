// beta*: the largest ratio of relevance to rate, above which the optimum is trivial.
#pragma once

#include <vector>

#include "betastar/model/point.hpp"
#include "betastar/proofs/proofs.hpp"
#include "betastar/threshold/ascent.hpp"

namespace betastar {

// beta* is known to about this share of itself, so a beta this near may tie with it.
inline constexpr double kTieWidth = 1e-9;

enum class ThresholdMethod { kAuto, kBrent, kBisection };

struct ThresholdOptions {
  ThresholdMethod method = ThresholdMethod::kAuto;
  double tolerance = 1e-10;  // on beta*, relative to it
  Index most_steps = 2000;   // for each ascent
  Index starts = 0;          // 0 chooses by the size of the table and the peaks seen
  ProofEffort effort = ProofEffort::kGeneral;
  bool prove = true;  // false leaves `upper` at 1
  std::uint64_t seed = 0;
  bool reports_progress = false;  // where beta* is the whole job
};

// What the search did and saw. All are 0 where there was no search.
struct SearchEvidence {
  Index starts = 0;        // of ascents over the whole table
  Index local_starts = 0;  // of ascents over a few rows
  Index peaks = 0;         // the distinct heights near the best, itself included
  Index hits = 0;          // the starts that reached the best
};

struct Threshold {
  double value = 0;
  double upper = 0;
  double correlation_sq = 0;
  Vector witness;  // a distribution over the rows whose ratio is the value,
  Point attained;  // or, with alpha below 1, an encoder
  bool converged = true;
  SearchEvidence evidence;
  Index tests = 0;          // of a root search
  std::vector<Peak> peaks;  // the local optima met, best first
};

Threshold find_threshold(const Table& table, const ThresholdOptions& options, Context& context);

}  // namespace betastar
