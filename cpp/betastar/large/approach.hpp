// Moves the beta of a search with thousands of clusters towards a target, by secant steps between its updates.
#pragma once

#include "betastar/large/population.hpp"
#include "betastar/model/target.hpp"

namespace betastar {

// I(Z;Y), with the lone rows' own clusters.
double relevance_of(const Population& population, Workspace& space);

class Approach {
 public:
  explicit Approach(const Aim& aim) : aim_(aim) {}

  // Given the objective and rate at a beta. It is the same beta if a move would gain less than `least_gain`, or cannot
  // be made.
  double next_beta(double beta, double objective, double rate, double least_gain);
  // The clusters are about to change, which would drown the effect of a short move to this beta.
  void disturb(double beta);

 private:
  Aim aim_;
  double response_ = 3;         // minus the derivative of the log rate in log beta
  double longest_ = kInfinity;  // move in log beta
  double last_beta_ = 0;
  double last_rate_ = 0;
  Index moves_ = 0;
};

}  // namespace betastar
