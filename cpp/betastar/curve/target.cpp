#include "betastar/curve/target.hpp"

namespace betastar {
namespace {

// For rate to be minimised first, and relevance only to break ties.
constexpr double kHugeBeta = 1e6;
// The log of the factor by which a nudge may sharpen or soften an optimum.
constexpr double kReach = 3;
constexpr double kReachFromAbove = 25;  // where beta may be next to nothing
// In nats. An answer that is farther from its target has not met it.
constexpr double kMet = 1e-7;
// A narrower jump between soft encoders, in rate, is not searched.
constexpr double kNarrowJump = 1e-4;

// Gives an answer the evidence of the optimum at the frontier's slope there.
Point judged(const Solver& solver, const Point& answer, Point optimum) {
  const double loss = optimum.objective(optimum.beta) - answer.objective(optimum.beta);
  optimum.take_encoder(answer);
  optimum.gap += std::max(loss, 0.0);
  optimum.certified &= optimum.optimal() && optimum.gap <= solver.tolerance();
  return optimum;
}

// No encoder was found above the chord. A single one is preferred to a blend, which has the clusters of both ends.
Point on_chord(Solver& solver, const Crossing& crossing, const Target& target) {
  const auto& [optimum, hit, low, high] = crossing;
  const auto merit = [&, beta = optimum.beta](const Point& point) {
    return target.is_floor() ? -beta * point.information.rate : point.information.relevance;
  };
  const double share = target.share_between(low, high);
  const bool blendable = solver.allows(low.clusters() + high.clusters()) && share > 0 && share < 1;
  Point best = target.is_floor() ? high : low;
  if (blendable) best = solver.measure(std::make_shared<BlendedEncoder>(low.encoder, high.encoder, share));
  double to_beat = merit(best) - solver.tolerance() / 10;
  for (const auto& [point, reach] : {std::pair(&optimum, kReach), {&low, kReach}, {&high, kReachFromAbove}}) {
    if (solver.context().out_of_time()) break;
    const std::optional<Point> nudged = nudge(solver, *point, target, reach);
    if (nudged && merit(*nudged) >= to_beat) to_beat = merit(best = *nudged);
  }
  Point answer = judged(solver, best, optimum);
  const double loss = optimum.objective(answer.beta) - answer.objective(answer.beta);
  if (answer.optimal() && (loss > answer.tolerance || std::abs(target.shortfall(answer)) > kMet)) {
    answer.status = solver.context().out_of_time() ? Status::kTimeLimit : Status::kClusterLimit;
    answer.certified = false;
  }
  return answer;
}

// Partitions inside a jump may do better than its end on the allowed side.
Point in_jump(Solver& solver, const Crossing& crossing, const Target& target) {
  const Point low = judged(solver, crossing.low, crossing.optimum);
  const Point high = judged(solver, crossing.high, crossing.optimum);
  Point near = target.is_floor() ? high : low;
  if (!near.hard() && high.information.rate - low.information.rate < kNarrowJump) return near;
  const Goal goal = target.is_floor() ? Goal{kHugeBeta, kInfinity, target.amount - kTargetSlack}
                                      : Goal{0, target.amount + kTargetSlack};
  const auto merit = [&](const Point& point) {
    return goal.value(point.information.relevance, point.information.rate);
  };
  const std::optional<Point> inside = solver.solve_in_jump(goal, near.beta, low, high);
  if (inside && merit(*inside) >= merit(near)) return *inside;
  near.certified = false;
  if (solver.context().out_of_time()) near.status = Status::kTimeLimit;
  return near;
}

Point search_for(Solver& solver, Target target) {
  target.slack = solver.blends() ? 0 : kTargetSlack;
  std::optional<Point> near = solver.solve_near(target);
  if (near) {
    const double most_loss = near->status == Status::kTimeLimit ? kInfinity : kNudgeLoss * near->tolerance;
    const std::optional<Point> met = nudge(solver, *near, target, kReach, most_loss);
    if (met) return judged(solver, *met, *near);
  }

  Point low = solver.solve(solver.trivial_above() * (1 + 1e-8));
  low.beta = solver.trivial_above();
  if (target.amount == 0 || !target.beyond(low)) return low;
  Point high = solver.solve(0);
  // A relevance is known only to rounding, so one that close to the end asks for the end.
  if (target.beyond(high) || target.shortfall(high) >= -1e-14 * target.amount) return high;

  Hull hull{std::move(low), std::move(high)};
  if (near) add_to_hull(hull, *near);
  // With too few clusters the optima are many, and rough ones would lead the search astray.
  Crossing crossing = find_crossing(solver, hull, target, solver.allows(solver.table().rows()));
  if (near) crossing.optimum.iterations += near->iterations;
  if (crossing.hit) return judged(solver, *crossing.hit, crossing.optimum);
  return (solver.blends() ? on_chord : in_jump)(solver, crossing, target);
}

}  // namespace

Point solve_for(Solver& solver, Target target) {
  if (target.is_floor() && target.amount > 0) return search_for(solver, target);
  // An encoder has the same rate on a stand-in, so only the answer needs the table itself.
  return solver.on_stand_in([&](Solver& searched) {
    Point found = search_for(searched, target);
    if (&searched.table() == &solver.table() || std::abs(target.shortfall(found)) > kMet) return found;
    const SharedEncoder updated = solver.updated_on_whole(found);
    const std::optional<Point> met =
        updated ? nudge(searched, searched.measure(updated), target, kReach) : std::nullopt;
    if (met) found.take_encoder(*met);
    return found;
  });
}

}  // namespace betastar
