// Branch and bound for beta* where the candidates lie on one curve, the exponential tilts of p_x.
//
// Along it the gain A = D(rW || p_y) and the cost B = D(r || p_x) are convex functions of one mean, both flat at the
// origin. The tilt is B', and A''/B'' is called the contraction.
#pragma once

#include <algorithm>
#include <cmath>
#include <queue>
#include <vector>

#include "betastar/proofs.hpp"
#include "betastar/proofs/terms.hpp"

namespace betastar::proofs {

// Offsets, gains and costs are magnified by this, so that they do not underflow for the lightest rows.
inline constexpr double kMagnify = 0x1p100;

struct CurvePoint {
  double tilt = 0;    // infinite at the two ends, where only the offset and the gain are known
  double offset = 0;  // the mean, less its value at the origin
  double gain = 0;
  double cost = 0;
  double gain_slope = 0;
  double contraction = 0;
};

struct Interval {
  double low = 0;
  double high = kInfinity;
};

// How far a convex function on [0, 1] can lie below its chord: at most `depth` at `at`, and in proportion on each side.
struct Sag {
  double at;
  double depth;

  Sag(double rise, double first_slope, double last_slope) {
    const double first = std::max(rise - first_slope, 0.0), last = std::max(last_slope - rise, 0.0);
    at = first + last > 0 ? last / (first + last) : 0.5;
    depth = at * first;
  }
  double between(double first, double last) const { return (1 - at) * first + at * last; }
};

// A bound on A/B between two points on one side of the origin, given the range of the contraction there.
inline double stretch_bound(const CurvePoint& near, const CurvePoint& far, Interval contraction) {
  if (near.tilt == 0) return contraction.high;
  if (!(near.cost > kTrusted)) return kInfinity;
  const double ratio = near.gain / near.cost, span = far.offset - near.offset;
  if (std::isinf(far.tilt)) return std::max(ratio, far.gain / (near.cost + near.tilt * span));

  // A/B is an average of its value so far and of A'/B', which is likewise an average of the contraction.
  const double by_averages = std::max({ratio, near.gain_slope / near.tilt, contraction.high});

  // A - low * B is convex, so it lies below its chord, while B lies above its tangents.
  const Sag sag(far.cost - near.cost, near.tilt * span, far.tilt * span);
  const double least_cost = sag.between(near.cost, far.cost) - sag.depth;
  if (!(least_cost > 0)) return by_averages;
  const double at_ends = std::max(ratio, far.gain / far.cost), low = std::min(contraction.low, at_ends);
  const double rest = sag.between(near.gain - low * near.cost, far.gain - low * far.cost);
  return std::min(by_averages, std::max(at_ends, low + rest / least_cost));
}

// A Curve has a type Point derived from CurvePoint, at(tilt), end(sign), contraction(near, far) for finite tilts,
// unit() for a tilt that makes a fair first step, and witness(tilt).
template <class Curve>
Proof prove_on_curve(Curve& curve, double lower, Context& context) {
  constexpr double kTolerance = 2e-10, kRelativeRounding = 2e-10, kAbsoluteRounding = 1e-14;
  constexpr std::size_t kMostPoints = 2000;
  struct Stretch {
    double bound;
    std::size_t near, far;
    bool operator<(const Stretch& other) const { return bound < other.bound; }
  };

  std::vector<typename Curve::Point> points{curve.at(0), curve.end(-1), curve.end(1)};
  std::priority_queue<Stretch> open;
  open.push({1, 0, 1});
  open.push({1, 0, 2});
  double best = std::max(lower, points[0].contraction), best_tilt = 0;
  while (open.top().bound > best * (1 + kTolerance) + kAbsoluteRounding && points.size() < kMostPoints) {
    const Stretch stretch = open.top();
    open.pop();
    const double near = points[stretch.near].tilt, far = points[stretch.far].tilt;
    const double outward = near == 0 ? std::copysign(curve.unit(), far) : 2 * near;
    const CurvePoint& point = points.emplace_back(curve.at(std::isinf(far) ? outward : (near + far) / 2));
    if (point.cost > kTrusted && point.gain / point.cost > best) {
      best = point.gain / point.cost;
      best_tilt = point.tilt;
    }
    const std::size_t middle = points.size() - 1;
    for (const auto& [a, b] : {std::pair{stretch.near, middle}, std::pair{middle, stretch.far}}) {
      const Interval contraction = std::isinf(points[b].tilt) ? Interval{} : curve.contraction(points[a], points[b]);
      open.push({std::fmin(stretch.bound, stretch_bound(points[a], points[b], contraction)), a, b});
    }
    context.checkpoint();
  }
  const double upper = std::max(best, open.top().bound) * (1 + kRelativeRounding) + kAbsoluteRounding;
  return {std::min(upper, 1.0), best_tilt == 0 ? Vector() : curve.witness(best_tilt)};
}

}  // namespace betastar::proofs
