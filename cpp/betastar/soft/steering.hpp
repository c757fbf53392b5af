// Moves beta within a refinement, so that it ends at a target.
//
// For fixed clusters, Phi is convex in beta and its slope is minus the rate. So the least of Phi + beta R over beta is
// their relevance at the rate R, and its gradient is Phi's at that beta. Likewise, the least of (Phi - I) / beta is
// minus their rate at the relevance I. The refinement climbs that value instead of Phi. It is curved even along a
// straight stretch of the frontier, where no beta singles out a point.
//
// An update is made at the beta that is predicted for it, and its value and gradient are corrected for the small rest.
#pragma once

#include "betastar/kernels/state.hpp"
#include "betastar/model/target.hpp"

namespace betastar {

class Steering {
 public:
  Steering(const Aim& aim, double beta, Context& context);

  // For the next update.
  double beta() const { return beta_; }

  // Takes in an update at beta(), and returns whether to repeat it at a better one. A gain of `enough` does not matter,
  // and `noise` is its relative error.
  template <class Real>
  bool repeats(const MatrixOf<Real>& slope, Index count, double bound, double rate, double enough, double noise);
  // Turns the last update's slope into that at the target, and returns the value there.
  template <class Real>
  double correct(MatrixOf<Real>& slope, Index count) const;
  // The last update's point becomes the best.
  void accept();
  // Sets beta() for the step from the best point to the trial, given the metric of QuasiNewton.
  template <class Real>
  void predict(const MatrixOf<Real>& best, const MatrixOf<Real>& trial, const MatrixOf<Real>& metric, Index count);
  // The same for the best point itself, or for a step whose effect is unknown.
  void predict() { beta_ = moved(best_.beta, best_.overshoot - spared_); }
  // Whether the best point can do without this much of its rate for a gain in Phi, which it is then taken to do. The
  // second asks that of a cluster, given the gain for each unit of its weight.
  bool spares(double rate, double gain);
  bool spares_cluster(Index z, double weight, double gain);
  // One cluster takes another's place.
  void move_column(Index from, Index to);

  // Whether the best point would need a beta beyond the limits, and how much that may be worth.
  bool pinned() const { return best_.pinned; }
  double forgone() const { return best_.pinned ? best_.beta * std::abs(best_.overshoot) : 0; }
  // Whether its corrections are within a gain and an excess.
  bool settled(double gain, double excess, Index count) const;

 private:
  struct Reading {
    double beta = 0;
    double overshoot = 0;
    double step = 0;        // in log beta, to the target
    double correction = 0;  // of the value, for that step
    double value = -kInfinity;
    bool pinned = false;
  };

  double moved(double beta, double overshoot) const;

  Aim aim_;
  Context& context_;
  double first_beta_;
  double beta_;
  double response_ = 0;     // minus the derivative of the overshoot in log beta
  MatrixOf<float> change_;  // the derivative of the slope
  Matrix earlier_slope_;    // of the update that is being repeated
  Index repeats_ = 0;
  double spared_ = 0;
  Index unrewarded_ = 0;  // the recent updates, less two for each that was accepted
  Reading last_, best_;
};

}  // namespace betastar
