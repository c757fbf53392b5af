#include "betastar/proofs/binary.hpp"

#include "betastar/proofs/mixture_curve.hpp"
#include "betastar/proofs/tilt_curve.hpp"

namespace betastar::proofs {
namespace {

// A / B, whose supremum is beta*.
struct Ratio {
  static constexpr std::size_t kMostPoints = 2000;

  double ceiling;

  static double enough(double best) { return best * (1 + 2e-10) + 1e-14; }

  static double value(const CurvePoint& point) {
    if (point.tilt == 0) return point.contraction;
    return point.cost > kTrusted ? point.gain / point.cost : 0;
  }

  static double bound(const CurvePoint& near, const CurvePoint& far, Interval contraction) {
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
};

// A - beta B plus an affine function of the mean.
struct Surplus {
  static constexpr std::size_t kMostPoints = 20'000;

  double beta;
  double at_origin;
  double slope;
  double tolerance;
  double ceiling = kInfinity;

  double enough(double best) const { return best + tolerance; }

  double value(const CurvePoint& point) const { return value(point, point.cost); }
  double value(const CurvePoint& point, double cost) const {
    return at_origin + (slope * point.offset + point.gain - beta * cost) / kMagnify;
  }

  double bound(const CurvePoint& near, const CurvePoint& far, Interval contraction) const {
    const double first = value(near), span = far.offset - near.offset;
    if (std::isinf(far.tilt)) return std::max(first, value(far, near.cost + near.tilt * span));
    const double last = value(far);
    const Sag sag(far.cost - near.cost, near.tilt * span, far.tilt * span);
    const double bulge = std::max(beta - contraction.low, 0.0) * sag.depth / kMagnify;
    return std::max({first, last, sag.between(first, last) + bulge});
  }
};

// Calls use(curve) with the tilts of p_x, whose image under W is p_y.
template <class Use>
Proof with_curve(const Table& table, const Vector& p_x, const Vector& p_y, const Use& use) {
  return table.rows() == 2 ? use(MixtureCurve(table, p_x, p_y)) : use(TiltCurve(table, p_x, p_y));
}

}  // namespace

Proof prove_binary_threshold(const Table& table, double lower, Context& context) {
  Proof proof = with_curve(table, table.p_x, table.p_y,
                           [&](auto curve) { return search_curve(curve, Ratio{curve.ceiling()}, lower, context); });
  proof.upper = std::min(proof.upper * (1 + 2e-10) + 1e-14, 1.0);
  return proof;
}

Proof prove_binary_price(const Table& table, const Vector& log_weights, double beta, double tolerance,
                         Context& context) {
  // Raising a weight only raises the price, so the lightest may be lifted clear of underflow.
  constexpr double kLightest = 1e-300;
  const double heaviest = log_weights.maxCoeff();
  Vector p_x = (log_weights - heaviest).exp();
  const double total = p_x.sum();
  p_x = (p_x / total).max(kLightest);
  const Vector p_y = table.mix_rows(p_x, context);
  if (!(p_y.minCoeff() >= kLightest)) return {kInfinity, {}};

  // The gain about the table's own p_y is the gain about this one, plus score . rW.
  const Vector score = (p_y / table.p_y).log();
  const double at_origin = beta * (heaviest + std::log(total)) + (p_y * score).sum();
  Proof proof = with_curve(table, p_x, p_y, [&](auto curve) {
    return search_curve(curve, Surplus{beta, at_origin, curve.drift(score), tolerance}, 0, context);
  });
  proof.upper += 1e-11 + std::numeric_limits<double>::epsilon() * table.stored();
  return proof;
}

}  // namespace betastar::proofs
