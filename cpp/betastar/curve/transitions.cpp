#include "betastar/curve/transitions.hpp"

#include "betastar/curve/hull.hpp"
#include "betastar/large/search.hpp"
#include "betastar/soft/stability.hpp"

namespace betastar {
namespace {

// Changes below this share of beta* are not told apart.
constexpr double kLeastBeta = 1e-6;
// The optimum is tested at least this often, as a share of beta. Changes that cancel within one step are not seen.
constexpr double kLongestStride = 0.03;
constexpr int kMostGrowths = 8;
// In nats. Other clusters of the same number must gain this to count as a change.
constexpr double kLeastGain = 1e-13;

// Follows one set of clusters down in beta for as long as it is optimal, and then grows the next.
class BirthSearch {
 public:
  BirthSearch(Solver& solver, double precision)
      : solver_(solver),
        stability_(solver.table(), solver.options().seed, solver.threshold().peaks, solver.context()),
        precision_(std::clamp(precision, 1e-9, 0.5)),
        limit_(solver.options().clusters > 0 ? solver.options().clusters : most_dense_clusters(solver.table())) {}

  std::vector<Transition> run(const Point& first, double end) {
    const double critical = solver_.threshold().value;
    const bool from_origin = first.beta >= critical * (1 - precision_);
    beta_ = from_origin ? critical : first.beta;
    optimum_.mixture = Mixture::of_state(
        state_of(solver_.table(), from_origin ? trivial_point(solver_.table()) : first), solver_.context());
    end = std::max(end, kLeastBeta * critical);
    if (!cross(beta_)) return {};
    if (!from_origin) found_.clear();
    for (double stride = kLongestStride; beta_ > end;) {
      solver_.context().set_progress(1 - beta_ / critical);
      // Once each row has a cluster, little more can happen.
      stride = optimum_.mixture.size() < solver_.table().rows() ? kLongestStride : std::min(2 * stride, 0.5);
      double failed = std::max(beta_ * (1 - stride), end);
      if (follow(failed)) continue;
      while (beta_ - failed > precision_ / 4 * failed) {
        if (const double middle = (beta_ + failed) / 2; !follow(middle)) failed = middle;
      }
      judge_stretch();
      if (!cross((beta_ + failed) / 2)) return std::move(found_);
    }
    judge_stretch();
    return std::move(found_);
  }

 private:
  // Moves on to `beta` if the same clusters are optimal there.
  bool follow(double beta) {
    Refined moved = stability_.polish(optimum_.mixture, beta);
    if (moved.mixture.size() != optimum_.mixture.size() || stability_.outgrown(moved, beta)) return false;
    optimum_ = std::move(moved);
    beta_ = beta;
    return true;
  }

  // Whether the optimum since the last transition is unique. At either end the objective is all but flat.
  void judge_stretch() {
    if (found_.empty()) return;
    const double middle = (found_.back().beta + beta_) / 2;
    found_.back().unique = stability_.unique(stability_.polish(optimum_.mixture, middle), middle);
  }

  // Finds the optimum as little below a transition as rounding allows, so all births at one beta are one event. Returns
  // false if the clusters run out.
  bool cross(double transition) {
    const Index above = optimum_.mixture.size();
    for (double distance = precision_;; distance *= 3) {
      beta_ = transition * (1 - distance);
      double followed = 0;  // the objective of the clusters from above
      std::optional<Mixture> grown = std::move(optimum_.mixture);
      for (int growth = 0; grown && growth < kMostGrowths && grown->size() <= 4 * limit_; ++growth) {
        optimum_ = stability_.polish(*grown, beta_);
        if (growth == 0) followed = optimum_.bound;
        grown = stability_.outgrown(optimum_, beta_);
      }
      if (grown && grown->size() > 4 * limit_) return false;
      const bool changed = optimum_.mixture.size() != above || optimum_.bound > followed + kLeastGain;
      if ((changed && !grown) || distance > kLongestStride / 3) break;
    }
    // Beside a faint birth, a needless cluster takes too long to die.
    optimum_ = stability_.simplified(std::move(optimum_), beta_, above + 1);
    const Index below = optimum_.mixture.size();
    if (below > limit_) return false;
    if (below != above) found_.push_back({transition, above, below, true});
    return true;
  }

  Solver& solver_;
  Stability stability_;
  double precision_;
  Index limit_;
  Refined optimum_{};
  double beta_ = 0;
  std::vector<Transition> found_;
};

std::vector<Transition> find_births(Solver& solver, const std::vector<Point>& points, double precision) {
  // Among thousands of clusters, births are too many to list.
  const bool countable = points[0].optimal() && !points[0].sparse();
  if (!countable || !solver.allows(2) || points.back().beta >= solver.threshold().value) return {};
  return BirthSearch(solver, precision).run(points[0], points.back().beta);
}

// A jump lies at the beta where the optima on either side of it tie.
std::vector<Transition> find_jumps(Solver& solver, const std::vector<Point>& points, double precision) {
  const auto finished = [](const Point& point) { return point.optimal() || point.status == Status::kClusterLimit; };
  Hull hull;
  for (const Point& point : points) add_to_hull(hull, point);
  const auto plan = [&](const Point& low, const Point& high) -> std::optional<double> {
    const bool wide = low.clusters() != high.clusters() && low.beta - high.beta > precision * low.beta;
    return wide && finished(low) ? std::optional(chord_slope(low, high)) : std::nullopt;
  };
  const auto optimum = [&](double beta, std::span<const Point> ends) {
    solver.context().set_progress(1 - beta / points[0].beta);
    return solver.solve(beta, ends);
  };
  refine_hull(hull, plan, optimum, std::numeric_limits<Index>::max(), solver.context());
  std::vector<Transition> found;
  for (std::size_t i = 1; i < hull.size() && finished(hull[i - 1]) && finished(hull[i]); ++i) {
    if (hull[i - 1].clusters() != hull[i].clusters())
      found.push_back({chord_slope(hull[i - 1], hull[i]), hull[i - 1].clusters(), hull[i].clusters()});
  }
  return found;
}

}  // namespace

std::vector<Transition> find_transitions(Solver& solver, const std::vector<Point>& points, double precision) {
  if (points.empty()) return {};
  return (solver.blends() ? find_births : find_jumps)(solver, points, precision);
}

}  // namespace betastar
