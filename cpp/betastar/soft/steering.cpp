#include "betastar/soft/steering.hpp"

#include <cmath>

namespace betastar {
namespace {

// In log beta: the first difference, the longest step, and the longest that the first point may be corrected for.
constexpr double kProbe = 0.01;
constexpr double kLongestMove = 0.5;
constexpr double kFirstCorrected = 0.02;
// An update is repeated if its correction exceeds this share of its gain, at most so many times. From 0.1
// to 1, everyday targets take the same updates to within 3%.
constexpr double kCorrectedShare = 0.5;
constexpr Index kMostRepeats = 5;
// A difference must be this many times the noise to count.
constexpr double kAboveNoise = 30;
constexpr double kLeastResponse = 1e-10;
// An overshoot that persists is taken to need at least this step, whatever the response says.
constexpr double kLeastDoubt = 1e-3;
constexpr Index kMostUnrewarded = 24;

}  // namespace

Steering::Steering(const Aim& aim, double beta, Context& context)
    : aim_(aim), context_(context), first_beta_(beta), beta_(beta * std::exp(kProbe)) {}

double Steering::moved(double beta, double overshoot) const {
  const double step = std::clamp(overshoot / response_, -kLongestMove, kLongestMove);
  return std::clamp(beta * std::exp(step), aim_.lowest, aim_.highest);
}

template <class Real>
bool Steering::repeats(const MatrixOf<Real>& slope, Index count, double bound, double rate, double enough,
                       double noise) {
  const Target& target = aim_.target;
  const double overshoot = target.overshoot(bound, rate, beta_);
  // One cluster has no rate at any beta.
  if (count == 1) aim_.lowest = aim_.highest = first_beta_;
  const bool probing = response_ == 0 && repeats_ == 0;
  const double apart = repeats_ > 0 ? std::log(beta_ / last_.beta) : 0;
  if (repeats_ > 0 && (response_ == 0 || std::abs(apart) > kAboveNoise * noise)) {
    const double least = kLeastResponse + noise / std::abs(apart);
    response_ = std::max((last_.overshoot - overshoot) / apart, least);
    resize_large(change_, slope.rows(), count);
    assign(change_, ((slope.leftCols(count).template cast<double>() - earlier_slope_) / apart).template cast<float>(),
           context_);
  }
  const double before = repeats_ > 0 ? last_.overshoot : best_.beta > 0 ? best_.overshoot : kInfinity;
  last_ = {beta_, overshoot};
  double next = first_beta_;
  if (!probing) {
    next = moved(beta_, overshoot);
    last_.step = std::log(next / beta_);
    last_.pinned = next == (overshoot > 0 ? aim_.highest : aim_.lowest);
    const double scale = target.is_floor() ? first_beta_ : beta_;
    const double value = target.is_floor() ? (bound - target.amount) * first_beta_ / beta_
                                           : bound + (beta_ - first_beta_) * target.amount;
    last_.correction = scale * last_.step * (overshoot - response_ * last_.step / 2);
    last_.value = value - last_.correction;
    const bool small = best_.value == -kInfinity
                           ? std::abs(last_.step) < kFirstCorrected
                           : last_.correction <= kCorrectedShare * std::abs(last_.value - best_.value);
    // No beta would save a trial that is worse at this one.
    const bool fine = small || last_.correction <= enough / 2 || value < best_.value - enough;
    // The response is out of date if the last move did not take away even half of the overshoot.
    const bool stale =
        last_.step != 0 && overshoot / before > 0.5 && kLeastDoubt * beta_ * std::abs(overshoot) > enough;
    if ((fine && !stale) || repeats_ == kMostRepeats) {
      repeats_ = 0;
      ++unrewarded_;
      return false;
    }
  }
  ++repeats_;
  ++unrewarded_;
  beta_ = next;
  resize_large(earlier_slope_, slope.rows(), count);
  assign(earlier_slope_, slope.leftCols(count).template cast<double>(), context_);
  return true;
}

template <class Real>
double Steering::correct(MatrixOf<Real>& slope, Index count) const {
  assign(slope.leftCols(count),
         slope.leftCols(count) + static_cast<Real>(last_.step) * change_.leftCols(count).template cast<Real>(),
         context_);
  return last_.value;
}

// The slope's derivative in log beta is minus beta times the gradient of the rate.
template <class Real>
void Steering::predict(const MatrixOf<Real>& best, const MatrixOf<Real>& trial, const MatrixOf<Real>& metric,
                       Index count) {
  const auto add = [&](Range part, double* total) {
    for (Index y = part.begin; y < part.end; ++y) {
      const auto step = (trial.row(y) - best.row(y)) * metric.row(y + 1 == best.rows() ? 1 : 0);
      *total += (step.head(count) * change_.row(y).head(count).template cast<Real>()).sum();
    }
  };
  const double along = sum_parts(context_, best.rows(), 6.0 * static_cast<double>(best.size()), 1, add)[0];
  beta_ = moved(best_.beta, best_.overshoot - spared_ - along / best_.beta);
}

bool Steering::spares(double rate, double gain) {
  // At a limit of beta, rate is lost at Phi's own price until the overshoot is gone.
  const double free = !best_.pinned ? 0 : best_.overshoot > 0 ? best_.overshoot : kInfinity;
  const auto cost = [&](double spared) {
    const double missing = best_.pinned ? std::max(spared - free, 0.0) : spared;
    return best_.beta * missing * missing / (2 * response_);
  };
  if (cost(spared_ + rate) - cost(spared_) > gain) return false;
  spared_ += rate;
  return true;
}

bool Steering::spares_cluster(Index z, double weight, double gain) {
  return spares(-weight * change_(change_.rows() - 1, z) / best_.beta, weight * gain);
}

void Steering::accept() {
  best_ = last_;
  spared_ = 0;
  // Where the encoder is all but hard, its rate can be a staircase in beta. The clusters then settle at one beta first.
  unrewarded_ = std::max<Index>(unrewarded_ - 2, 0);
  if (unrewarded_ > kMostUnrewarded) aim_.lowest = aim_.highest = beta_;
}

void Steering::move_column(Index from, Index to) { change_.col(to) = change_.col(from); }

bool Steering::settled(double gain, double excess, Index count) const {
  const double of_weights = change_.row(change_.rows() - 1).head(count).abs().maxCoeff();
  return best_.correction <= gain && std::abs(best_.step) * of_weights <= excess;
}

template bool Steering::repeats(const MatrixOf<float>&, Index, double, double, double, double);
template bool Steering::repeats(const Matrix&, Index, double, double, double, double);
template double Steering::correct(MatrixOf<float>&, Index) const;
template double Steering::correct(Matrix&, Index) const;
template void Steering::predict(const MatrixOf<float>&, const MatrixOf<float>&, const MatrixOf<float>&, Index);
template void Steering::predict(const Matrix&, const Matrix&, const Matrix&, Index);

}  // namespace betastar
