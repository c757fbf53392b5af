// The search for the witness with the highest ratio: rounds of ascents, for as long as they find new rival peaks.
#pragma once

#include "betastar/threshold/portfolio.hpp"
#include "betastar/threshold/threshold.hpp"

namespace betastar {

class WitnessSearch {
 public:
  WitnessSearch(const Table& table, const Spectrum& spectrum, const ThresholdOptions& options, Context& context);

  // Raises each start's ratio directly, by Dinkelbach's method.
  void by_ratio() { survey(kInfinity); }
  // Finds the beta at which the witness test changes sign, and returns the number of tests.
  Index by_root(ThresholdMethod method);
  // Unless the top correlation is symmetric, a peak lies just beside the trivial point. Other starts may well miss it.
  void beside_trivial();

  std::vector<Peak>& peaks() { return peaks_; }
  bool cut_short() const { return cut_short_; }
  SearchEvidence evidence() const;

 private:
  void survey(double stop_above);
  void ascend(const Starts& starts, AscentPlan plan, bool faint = false);
  std::vector<Peak> take_creeping(std::vector<Peak>& found) const;
  Starts smoothed(const std::vector<Peak>& ends, const LaplacianFactor& factor) const;
  AscentPlan plan(double stop_above = kInfinity) const;
  void hold(std::vector<Peak> found);
  double excess(double beta);

  double lower() const { return peaks_.empty() ? correlation_sq_ : std::max(correlation_sq_, peaks_[0].ratio()); }
  std::vector<double> rival_heights() const;

  const Table& table_;
  const Spectrum& spectrum_;
  const ThresholdOptions& options_;
  Context& context_;
  Sweep sweep_;
  double correlation_sq_;
  Index usual_starts_;
  Index first_round_;
  double effort_;  // how many times the usual number of starts was asked for
  Portfolio portfolio_;
  std::optional<LaplacianFactor> preconditioner_;
  std::vector<Peak> peaks_;  // the best distinct ones, best first
  bool peaked_;
  double done_ = 0;  // the share of the search
  Index started_ = 0;
  Index trivial_hits_ = 0;
  double refuted_ = kInfinity;
  bool cut_short_ = false;
};

}  // namespace betastar
