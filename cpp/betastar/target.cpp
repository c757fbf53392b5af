#include "betastar/target.hpp"

#include <cmath>
#include <optional>

#include "betastar/frontier.hpp"
#include "betastar/peel.hpp"
#include "betastar/roots.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

constexpr int kMostSolves = 60;
constexpr double kLargestMixedState = 0x1p26;

class TargetSearch {
 public:
  TargetSearch(Solver& solver, Target target, double amount) : solver_(solver), target_(target), amount_(amount) {}

  Point run() {
    Point low = solver_.solve(std::nextafter(solver_.threshold().value * (1 + 1e-8), 2.0));
    low.beta = solver_.threshold().value;
    if (shortfall(low) <= 0) return low;
    Point high = solver_.solve(0);
    if (shortfall(high) >= -1e-12) return high;

    // Interpolating in beta is quick on a smooth stretch; the chord's slope always makes progress, or finds it
    // straight.
    bool interpolate = false;
    for (int solves = 0; solves < kMostSolves && !solver_.context().out_of_time(); ++solves) {
      const double share = shortfall(low) / (shortfall(low) - shortfall(high));
      const double beta = interpolate ? low.beta + share * (high.beta - low.beta) : chord_slope(low, high);
      Point point = solve_between(solver_, beta, low, high);
      iterations_ += point.iterations;
      const double gain = point.objective(beta) - std::max(low.objective(beta), high.objective(beta));
      if (!interpolate && gain <= solver_.precision(point) / 2)
        return best_on_chord(std::move(low), std::move(high), point);
      if (std::optional<Point> hit = nudge(point, 1e-3, point)) {
        if (hit->gap - point.gap <= solver_.precision(point) / 10) return finish(*std::move(hit));
      }
      Point& replaced = shortfall(point) > 0 ? low : high;
      const double before = std::min(shortfall(low), -shortfall(high));
      interpolate = !high.hard() && (!interpolate || std::abs(shortfall(point)) < before / 2);
      replaced = std::move(point);
    }
    const Point evidence = low;
    return best_on_chord(std::move(low), std::move(high), evidence);
  }

 private:
  double shortfall(const Point& point) const {
    return amount_ - (target_ == Target::kRate ? point.information.rate : point.information.relevance);
  }

  Point finish(Point point) const {
    point.iterations = iterations_;
    return point;
  }

  // Finds where a family of encoders, whose rate rises from `from` to `to`, meets the target from the allowed side.

  std::optional<Point> meet(FunctionRef<Point(double)> family, double from, double to, const Point& optimum) const {
    const auto miss = [&](double at) { return shortfall(family(at)); };
    Bracket bracket{from, miss(from), to, miss(to)};
    if (bracket.at_low <= 0 || bracket.at_high > 0) return std::nullopt;
    bracket = brent(miss, bracket, 1e-12 * (to - from));
    Point point = family(target_ == Target::kRate && bracket.at_high < 0 ? bracket.low : bracket.high);
    return judged(std::move(point), optimum);
  }

  Point judged(Point point, const Point& optimum) const {
    point.beta = optimum.beta;
    point.status = optimum.status;
    point.gap = std::max(optimum.gap + optimum.objective(point.beta) - point.objective(point.beta), 0.0);
    point.certified = optimum.certified && point.gap <= solver_.tolerance();
    return point;
  }

  // Where the end has too many clusters to mix, pooling some of its rows comes close to the target.
  std::optional<Point> pool(const Point& high, const Point& optimum) const {
    const Table& table = solver_.table();
    if (high.clusters() < table.rows() || static_cast<double>(table.rows() * table.cols()) <= kLargestMixedState)
      return std::nullopt;
    const auto miss = [&](double alone) { return shortfall(pooled_point(table, static_cast<Index>(alone))); };
    const Bracket bracket = bisect(miss, {0, amount_, static_cast<double>(table.rows()), shortfall(high)}, 0.5);
    return judged(pooled_point(table, static_cast<Index>(target_ == Target::kRate ? bracket.low : bracket.high)),
                  optimum);
  }

  // Sharpens or softens an optimum's encoder, which costs the objective only the square of the change.
  std::optional<Point> nudge(const Point& point, double reach, const Point& optimum) const {
    if (point.hard() || point.clusters() == 1) return std::nullopt;
    const auto sharpened = [&](double by) {
      return solver_.measure(point.soft.state, point.soft.tradeoff.beta * std::exp(-by));
    };
    return meet(sharpened, -reach, reach, optimum);
  }

  // Optima at one beta share N(x), so any mix of their clusters is an optimum too.
  std::optional<Point> mix(const Point& low, const Point& high, const Point& optimum) const {
    const Index clusters = low.clusters() + high.clusters();
    if (!solver_.allows(clusters) || static_cast<double>(clusters * solver_.table().cols()) > kLargestMixedState)
      return std::nullopt;
    if (high.hard() && optimum.status != Status::kOptimal) return std::nullopt;
    const Matrix first = state_of(solver_.table(), low);
    const Matrix second = state_of(solver_.table(), high);
    const auto mixed = [&](double share) {
      return solver_.measure(join_columns((1 - share) * first, share * second), optimum.beta);
    };
    return meet(mixed, 0, 1, optimum);
  }

  Point best_on_chord(Point low, Point high, const Point& optimum) const {
    std::array candidates{nudge(optimum, 3, optimum), nudge(low, 3, optimum), nudge(high, 20, optimum),
                          mix(low, high, optimum), pool(high, optimum)};
    Point best = target_ == Target::kRate ? std::move(low) : std::move(high);
    bool on_target = false;
    for (std::optional<Point>& candidate : candidates) {
      if (!candidate) continue;
      const Information& held = best.information;
      const Information& offered = candidate->information;
      const double gain =
          target_ == Target::kRate ? offered.relevance - held.relevance : optimum.beta * (held.rate - offered.rate);
      if (gain <= (on_target ? solver_.tolerance() / 10 : -solver_.tolerance() / 10)) continue;
      best = *std::move(candidate);
      on_target = true;
    }
    if (optimum.status != Status::kOptimal) best.status = optimum.status;
    if (best.status == Status::kOptimal &&
        (best.gap > 10 * optimum.gap + solver_.tolerance() || std::abs(shortfall(best)) > 1e-7)) {
      best.status = solver_.allows(solver_.table().rows() + 1) ? Status::kClusterBudget : Status::kClusterLimit;
    }
    if (solver_.context().out_of_time()) best.status = Status::kTimeLimit;
    best.certified &= best.status == Status::kOptimal;
    return finish(std::move(best));
  }

  Solver& solver_;
  Target target_;
  double amount_;
  Index iterations_ = 0;
};

}  // namespace

Point solve_for(Solver& solver, Target target, double amount) { return TargetSearch(solver, target, amount).run(); }

}  // namespace betastar
