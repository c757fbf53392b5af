#include "betastar/curve/fit.hpp"

#include <bit>
#include <map>

#include "betastar/curve/crossing.hpp"
#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// The share of a figure that a long sum may lose.
constexpr double kRounding = 1e-11;
// Two estimates of the frontier must agree to this share of the tolerance.
constexpr double kAgreement = 0.25;
// After so many solves that did not make them agree, the search for a crossing takes over.
constexpr int kMostAimedSolves = 3;

// Where the cubic that has two neighbours' places and slopes meets the target, with its slope there as the beta.
Point on_cubic(const Point& low, const Point& high, const Target& target) {
  const double slope = chord_slope(low, high);
  const double steeper = low.beta - slope;
  const double flatter = slope - high.beta;
  Point place;
  double share = target.share_between(low, high);
  for (int newton_step = 0; newton_step < 5; ++newton_step) {
    const double rest = 1 - share;
    const double width = high.cost - low.cost;
    place.cost = low.cost + share * width;
    place.information.relevance =
        low.information.relevance + share * width * (slope + rest * (steeper * rest + flatter * share));
    place.beta = slope + steeper * rest * (1 - 3 * share) + flatter * share * (2 - 3 * share);
    place.beta = std::min(std::max(place.beta, high.beta), low.beta);
    share = std::clamp(share + target.shortfall(place) / (width * (target.is_floor() ? place.beta : 1)), 0.0, 1.0);
  }
  return place;
}

// Moves each cluster of a state part of the way to those of another that are nearest to it, taken together.
Matrix state_between(const Matrix& near, const Matrix& far, double share) {
  const auto unit_roots = [](const Matrix& state) -> Matrix {
    return (state.rowwise() / state.colwise().sum().max(kLeastWeight)).sqrt();
  };
  const Matrix near_roots = unit_roots(near);
  const Matrix far_roots = unit_roots(far);
  Matrix gathered = Matrix::Zero(near.rows(), near.cols());
  for (Index z = 0; z < far.cols(); ++z) {
    Index nearest = 0;
    (near_roots.colwise() * far_roots.col(z)).colwise().sum().maxCoeff(&nearest);
    gathered.col(nearest) += far.col(z);
  }
  const Matrix moved = ((1 - share) * near.sqrt() + share * gathered.sqrt()).square();
  return moved / moved.sum();
}

// Finds where targets cross a hull, which it refines as it goes. A crossing's hit may be only a place.
class HullReader {
 public:
  HullReader(Solver& solver, Hull hull, bool interpolates)
      : solver_(solver), hull_(std::move(hull)), interpolates_(interpolates) {}

  Crossing cross(Target::Axis axis, double amount) {
    if (amount <= kTargetSlack || solver_.table().mutual_information == 0) return {hull_[0], hull_[0], {}, {}};
    // A corner within rounding of the amount is passed, so that an encoder with all the relevance is at the end.
    const double slack = kTargetSlack + kRounding * amount;
    const Target target{axis, amount, axis == Target::Axis::kRelevance ? -slack : slack};
    if (target.beyond(hull_.back()) && hull_.back().beta > 0) {
      if (!add_to_hull(hull_, solver_.solve(0, std::span(hull_).last(1)))) hull_.back().beta = 0;
    }
    for (int solves = 0; interpolates_ && target.beyond(hull_[0]) && !target.beyond(hull_.back()); ++solves) {
      const auto high = std::ranges::partition_point(hull_, [&](const Point& point) { return target.beyond(point); });
      const Point& low = high[-1];
      if (const auto known = straight_.find({low.cost, high->cost}); known != straight_.end())
        return on_straight(known->second, target);
      const Point place = on_cubic(low, *high, target);
      if (solves == kMostAimedSolves || !(is_soft(low) || is_soft(*high)) || !(place.beta > 0)) break;
      if (std::optional<Point> optimum = optimum_between(low, *high, place)) return {*optimum, place, {}, {}};
      Point solved = solver_.solve(std::min(place.beta, solver_.trivial_above()), {&low, 2});
      if (!rises_above(solved, low, *high) || !add_to_hull(hull_, std::move(solved))) break;
    }
    Crossing crossing = find_crossing(solver_, hull_, target, false);
    if (crossing.hit) return crossing;
    straight_.try_emplace({crossing.low.cost, crossing.high.cost}, crossing);
    return on_straight(crossing, target);
  }

 private:
  static bool is_soft(const Point& point) { return point.encoder->as<SoftmaxEncoder>() && point.clusters() > 1; }

  // An encoder between two optima that attains the place. The place comes from their figures and the encoder from
  // their clusters, so the two agree only where both are accurate.
  std::optional<Point> optimum_between(const Point& low, const Point& high, const Point& place) {
    const double share = (place.cost - low.cost) / (high.cost - low.cost);
    const Point& near = share < 0.5 ? low : high;
    const Point& far = share < 0.5 ? high : low;
    if (!is_soft(near) || near.status > Status::kClusterLimit) return std::nullopt;
    SoftEncoder softmax = *near.encoder->soft_start();
    softmax.tradeoff.beta = place.beta;
    if (is_soft(far))
      softmax.state = state_between(softmax.state, far.encoder->soft_start()->state, std::min(share, 1 - share));
    Point optimum = solver_.measure(std::move(softmax));
    const double disagreement = std::abs(optimum.objective(place.beta) - place.objective(place.beta));
    if (!(disagreement <= kAgreement * near.tolerance)) return std::nullopt;
    optimum.gap = std::max(near.gap, far.gap);
    optimum.status = std::max(near.status, far.status);
    return optimum;
  }

  static Crossing on_straight(Crossing crossing, const Target& target) {
    const double share = target.share_between(crossing.low, crossing.high);
    Point& place = crossing.hit.emplace();
    place.cost = std::lerp(crossing.low.cost, crossing.high.cost, share);
    place.information.relevance =
        std::lerp(crossing.low.information.relevance, crossing.high.information.relevance, share);
    // Many optima tie there, and a solve may end at any. The nearer end stands for them, if it is informative.
    const Point& end = share < 0.5 && crossing.low.clusters() > 1 ? crossing.low : crossing.high;
    if (!rises_above(crossing.optimum, crossing.low, crossing.high)) crossing.optimum.take_encoder(end);
    return crossing;
  }

  Solver& solver_;
  Hull hull_;
  bool interpolates_;
  std::map<std::pair<double, double>, Crossing> straight_;  // by the costs at their ends
};

// What a fit needs of a crossing. Only the optimum at a relevance keeps its encoder.
struct Reading {
  Point optimum;
  Point place;
};

// The targets by their places along the hull: the middle one, then the middles of the two halves, and so on. A solve
// that halves a stretch serves more of the others than one near its end.
std::vector<std::size_t> middles_first(const std::vector<Target>& targets, const Hull& hull) {
  std::vector<std::pair<double, std::size_t>> places;
  for (const Target& target : targets) {
    const auto high = std::ranges::partition_point(hull, [&](const Point& point) { return target.beyond(point); });
    const bool inside = high != hull.begin() && high != hull.end();
    const double share = inside ? target.share_between(high[-1], *high) : target.amount;
    places.emplace_back(static_cast<double>(high - hull.begin()) + share, places.size());
  }
  std::ranges::sort(places);
  std::vector<std::size_t> order;
  for (std::size_t stride = std::bit_floor(places.size()); stride > 0; stride /= 2) {
    for (std::size_t rank = stride; rank <= places.size(); rank += 2 * stride) order.push_back(places[rank - 1].second);
  }
  return order;
}

}  // namespace

std::vector<Fit> fit_encoders(Solver& solver, const std::vector<Point>& points, double critical,
                              const std::vector<Information>& encoders) {
  Hull hull{solver.solve(kInfinity)};
  hull[0].beta = critical;
  for (const Point& point : points) add_to_hull(hull, point);
  std::vector<Target> targets;
  for (const Information& encoder : encoders) {
    targets.push_back({Target::Axis::kRelevance, encoder.relevance});
    targets.push_back({Target::Axis::kCost, solver.cost(encoder)});
  }
  const std::vector<std::size_t> order = middles_first(targets, hull);
  HullReader reader(solver, std::move(hull), encoders.size() > 1);
  std::vector<Reading> readings(targets.size());
  for (std::size_t done = 0; done < order.size(); ++done) {
    solver.context().set_progress(static_cast<double>(done) / static_cast<double>(order.size()));
    solver.context().checkpoint();
    const Target& target = targets[order[done]];
    Crossing crossing = reader.cross(target.axis, target.amount);
    if (!crossing.hit) throw std::logic_error("a crossing has no place");
    crossing.hit->encoder.reset();
    if (!target.is_floor()) crossing.optimum.encoder.reset();
    readings[order[done]] = {std::move(crossing.optimum), *std::move(crossing.hit)};
  }
  std::vector<Fit> fits;
  for (const Information& encoder : encoders) {
    const Point own{nullptr, encoder, solver.cost(encoder)};
    const Reading& level = readings[2 * fits.size()];
    const Reading& above = readings[2 * fits.size() + 1];
    const double beta = level.optimum.beta;
    const bool reached = level.place.information.relevance >= encoder.relevance - solver.tolerance();
    Fit& fit = fits.emplace_back(Fit{level.optimum, level.place.objective(beta) - own.objective(beta),
                                     reached ? own.cost - level.place.cost : -kInfinity,
                                     above.place.information.relevance - encoder.relevance});
    // Either search may be the one that fell short.
    if (above.optimum.status > std::max(fit.optimum.status, Status::kClusterLimit))
      fit.optimum.status = above.optimum.status;
  }
  return fits;
}

}  // namespace betastar
