#include "betastar/curve/crossing.hpp"

#include "betastar/base/root_finding.hpp"

namespace betastar {
namespace {

constexpr Index kMostSolves = 100;
// The tolerance of the solves that find the neighbourhood. A looser one makes them cheaper, but their clusters are
// then more often not the optimum's, which costs another full solve.
constexpr double kRoughTolerance = 1e-4;
// Within this share of a point's beta, its clusters are followed to the target before any search for new ones; at most
// so many times in a row, for so many steps each.
constexpr double kFollowedShare = 0.1;
constexpr int kMostFollowed = 3;
constexpr int kMostFollowSteps = 6;
// A nudge ends within this share of its target. It takes so many secant steps before it turns to a bracket.
constexpr double kNudgePrecision = 2e-13;
constexpr int kMostSecantSteps = 6;
// Where the far end has more clusters than a dense state holds, beta falls to no less than this share at a time. On a
// 200,000 x 30 table, one needless solve among thousands of clusters took 9 s, for an answer with 13.
constexpr double kCautiousStep = 0.5;

class CrossingSearch {
 public:
  CrossingSearch(Hull& hull, const Target& target) : hull_(hull), target_(target) {}

  Crossing run(Solver& solver, int may_follow) {
    may_follow_ = may_follow;
    stalled_ = false;
    found_.reset();
    const auto plan = [&](const Point& low, const Point& high) {
      if (found_ || !spans(low, high)) return std::optional<double>();
      const bool cautious = high.beta == 0 && solver.blends() && high.clusters() > dense_capacity(solver.table());
      return std::optional(std::max(next_beta(low, high), cautious ? kCautiousStep * low.beta : 0));
    };
    const auto optimum = [&](double beta, std::span<const Point> ends) { return probe(solver, beta, ends); };
    for (const Index limit = solves_ + kMostSolves; !found_;) {
      const auto edge = std::ranges::adjacent_find(hull_, [&](auto& low, auto& high) { return spans(low, high); });
      if (edge == hull_.end()) return {hull_.back(), hull_.back(), {}, {}};
      if (solves_ >= limit || solver.context().out_of_time()) {
        found_ = {solver.solve(chord_slope(edge[0], edge[1]), {edge, 2}), std::nullopt, edge[0], edge[1]};
        found_->optimum.status = stopped_status(solver.context());
      } else {
        refine_hull(hull_, plan, optimum, limit - solves_, solver.context());
      }
    }
    found_->optimum.iterations = iterations_;
    return *found_;
  }

 private:
  bool spans(const Point& low, const Point& high) const { return target_.beyond(low) && !target_.beyond(high); }
  double miss(const Point& point) const { return std::abs(target_.shortfall(point)); }

  // The change in beta for each unit of shortfall, along the line through two points.
  double steepness(const Point& first, const Point& second) const {
    return (second.beta - first.beta) / (target_.shortfall(first) - target_.shortfall(second));
  }

  // Interpolating in beta is quick on a smooth stretch; the chord's slope always makes progress, or finds it straight.
  double next_beta(const Point& low, const Point& high) const {
    const double slope = chord_slope(low, high);
    if (stalled_ || !(low.warm_start() || high.warm_start() || low.sparse() || high.sparse())) return slope;
    const bool near_low = low.warm_start() && guess_ > (1 - 2 * kFollowedShare) * low.beta;
    if (guess_ < low.beta && guess_ > high.beta && (high.beta > 0 || near_low)) return guess_;
    return high.beta > 0 ? std::lerp(low.beta, high.beta, target_.share_between(low, high)) : slope;
  }

  std::optional<Point> hit(Solver& solver, const Point& point, double tolerance) const {
    return nudge(solver, point, target_, std::min(4 * std::sqrt(tolerance) + 1e-3, 0.3), kNudgeLoss * tolerance);
  }

  // The secant method over local optima, which are far cheaper than global ones.
  Point follow(Solver& solver, Point point, double beta) {
    const double first_beta = point.beta;
    double steep = (beta - point.beta) / target_.shortfall(point);
    for (int step = 0; step < kMostFollowSteps; ++step) {
      Point next = solver.follow(beta, point);
      iterations_ += next.iterations;
      if (!next.warm_start()) break;
      // The first point may be rough, so its rate says little over so short a step.
      if (step > 0 && steepness(point, next) < 0) steep = steepness(point, next);
      point = std::move(next);
      if (hit(solver, point, (point.optimal() ? std::min(solver.tolerance(), point.tolerance) : point.tolerance) / 2))
        break;
      beta = point.beta + steep * target_.shortfall(point);
      if (!(std::abs(beta / first_beta - 1) < 2 * kFollowedShare)) break;
    }
    return point;
  }

  Point probe(Solver& solver, double beta, std::span<const Point> ends) {
    const Point& low = ends[0];
    const Point& high = ends[1];
    const bool on_chord = beta == chord_slope(low, high);
    const Point& near = miss(low) < miss(high) ? low : high;
    const bool follows = !on_chord && may_follow_ > 0 && near.warm_start() && !near.hard() && miss(near) > 0 &&
                         std::abs(beta - near.beta) < kFollowedShare * near.beta;
    may_follow_ -= follows ? 1 : 0;
    const std::optional<Point> start = follows ? std::optional(follow(solver, near, beta)) : std::nullopt;
    // Rounding can put a slope above the threshold.
    const Point point = solver.solve(std::min(start ? start->beta : beta, solver.trivial_above()),
                                     start ? std::span(&*start, 1) : ends);
    ++solves_;
    iterations_ += point.iterations;

    const double before = std::max(low.objective(point.beta), high.objective(point.beta));
    if (on_chord && !rises_above(point, low, high)) {
      found_ = {point, std::nullopt, low, high};
    } else if (point.objective(point.beta) >= before - point.tolerance) {
      if (std::optional<Point> nudged = hit(solver, point, point.tolerance)) found_ = {point, nudged, {}, {}};
    }
    stalled_ = !on_chord && miss(point) >= miss(near) / 2 && !(follows && may_follow_ > 0);
    // The line to the far end would only creep up on the target, so the one along this side is preferred.
    const double steep = steepness(point, target_.beyond(point) ? low : high);
    if (!follows && steep < 0) steepness_ = steep;
    guess_ = point.beta + (steepness_ < 0 ? steepness_ : steepness(low, high)) * target_.shortfall(point);
    return point;
  }

  Hull& hull_;
  Target target_;
  std::optional<Crossing> found_;
  double guess_ = 0;
  double steepness_ = 0;
  bool stalled_ = false;
  int may_follow_ = 0;
  Index solves_ = 0;
  Index iterations_ = 0;
};

}  // namespace

Crossing find_crossing(Solver& solver, Hull& hull, const Target& target, bool rough_first) {
  CrossingSearch search(hull, target);
  SolveOptions options = solver.options();
  options.alone = false;
  options.tolerance = kRoughTolerance;
  if (rough_first && solver.options().tolerance < kRoughTolerance) {
    if (const std::unique_ptr<Solver> rough = solver.sibling(options, solver.context())) search.run(*rough, 0);
  }
  return search.run(solver, kMostFollowed);
}

std::optional<Point> nudge(Solver& solver, const Point& point, const Target& target, double reach, double most_loss) {
  if (point.clusters() == 1 || !point.encoder->sharpened(1)) return std::nullopt;
  // The steps aim at the middle of what is near enough on the allowed side.
  const double margin = kNudgePrecision / 2 * target.amount;
  const double aim = target.is_floor() ? -margin : margin;
  const double first = target.shortfall(point);
  if (std::abs(first - aim) <= margin) return point;

  // The nearest encoders that were tried on either side of the target.
  Point short_of = point;
  Point past = point;
  Bracket bracket = first > 0 ? Bracket{0, first, kInfinity, 0} : Bracket{-kInfinity, 0, 0, first};
  const auto miss = [&](double by) {
    Point tried = solver.measure(point.encoder->sharpened(std::exp(by)));
    const double shortfall = target.shortfall(tried);
    (shortfall > 0 ? short_of : past) = std::move(tried);
    (shortfall > 0 ? bracket.low : bracket.high) = by;
    return (shortfall > 0 ? bracket.at_low : bracket.at_high) = shortfall;
  };
  const auto cheap = [&](const Point& nudged) {
    return point.objective(point.beta) - nudged.objective(point.beta) <= most_loss;
  };
  const auto answer = [&](const Point& nudged) { return cheap(nudged) ? std::optional(nudged) : std::nullopt; };

  double by = 0, now = first, slope = -target.amount / 2;
  for (int step = 0; step < kMostSecantSteps; ++step) {
    const double next = std::clamp(by - (now - aim) / slope, -reach, reach);
    if (!(next > bracket.low && next < bracket.high)) break;
    const double then = miss(next);
    if (std::abs(then - aim) <= margin) return answer(then > 0 ? short_of : past);
    if (!cheap(first > 0 ? short_of : past)) return std::nullopt;
    slope = (then - now) / (next - by);
    by = next;
    now = then;
  }
  const auto open = [&] { return std::isinf(bracket.high - bracket.low); };
  if (open() && std::abs(by) < reach) miss(first > 0 ? reach : -reach);
  if (open()) return std::nullopt;
  bracket = brent(miss, bracket, 1e-12);
  // At a tiny beta, rounding makes the rate jump.
  if (bracket.at_low - bracket.at_high > 1e-8 && bracket.at_high < 0) return std::nullopt;
  return answer(target.is_floor() || bracket.at_high == 0 ? past : short_of);
}

}  // namespace betastar
