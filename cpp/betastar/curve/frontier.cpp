#include "betastar/curve/frontier.hpp"

#include <cmath>

#include "betastar/soft/policy.hpp"

namespace betastar {
namespace {

// Below this sweep_cost, a table's sweeps are too short to share among threads, so runs of betas are shared instead.
// Each run starts cold, so more and shorter runs trade work for parallelism.
constexpr double kSmallTableCost = 6e5;
// Below this cost with a cluster for each row, a whole run takes under a millisecond, and two are enough.
constexpr double kTinyTableCost = 2e5;
constexpr Index kShortestRun = 6;
// The passes in which a point is solved again from a better neighbour. After them it only takes that encoder.
constexpr int kMostPasses = 4;
// Where clusters have run out, the curve is only as good as the search, and a grid finer than this share of I(X;Y)
// would add time and nothing else.
constexpr double kCoarseResolution = 3e-3;
// With too few clusters for the sufficient statistic, the end is approached in steps down to this share of beta*.
constexpr double kLastApproach = 0.02;

bool is_tiny(const Table& table) { return sweep_cost(table) * static_cast<double>(table.rows()) < kTinyTableCost; }

// The stretches of a path that are traced side by side, the slowest first. They depend on the shape alone, never on the
// threads.
std::vector<Range> cut_into_runs(const Solver& solver, Index count, bool upward) {
  const Table& table = solver.table();
  if (sweep_cost(table) >= kSmallTableCost || !solver.sibling(solver.options(), solver.context())) return {{0, count}};
  const bool tiny = is_tiny(table);
  const Index runs = std::clamp<Index>(count / kShortestRun, 1, tiny ? 2 : policy::kMostRuns);
  // The most clusters are at the low end of beta, so the runs there are shorter.
  const auto edge = [&](Index run) {
    const double share = std::pow(static_cast<double>(run) / static_cast<double>(runs), tiny ? 1 : policy::kRunSkew);
    return static_cast<Index>(std::lround(share * static_cast<double>(count)));
  };
  std::vector<Range> cut;
  cut.reserve(runs);
  for (Index run = 0; run < runs; ++run)
    cut.push_back(upward ? Range{edge(run), edge(run + 1)} : Range{count - edge(run + 1), count - edge(run)});
  return cut;
}

// An optimum is no worse at its own beta than its neighbour's encoder. Where one is, it is solved again from there.
// Progress runs on from `done`.
void share_improvements(Solver& solver, std::vector<Point>& points, double done) {
  const auto negligible = [&](const Point& point) { return 1e-3 * std::min(point.tolerance, solver.tolerance()); };
  const auto improve = [&](Point& point, const Point& other, bool may_solve) {
    const double shortfall = other.objective(point.beta) - point.objective(point.beta);
    if (shortfall <= std::max(negligible(point), 1e-14) || other.clusters() == 1) return false;
    // Another rough search would gain no more than the neighbour's encoder does as it is.
    if (may_solve && shortfall >= point.tolerance - solver.tolerance() && !solver.context().out_of_time()) {
      Point again = solver.solve(point.beta, {&other, 1});
      again.iterations += point.iterations;
      if (again.objective(point.beta) > point.objective(point.beta)) point = std::move(again);
    }
    if (other.objective(point.beta) - point.objective(point.beta) > negligible(point)) point.take_encoder(other);
    return true;
  };
  bool changed = true;
  for (int pass = 0; changed; ++pass) {
    // Across jumps a search is too much a matter of chance to be worth repeating.
    const bool may_solve = pass < kMostPasses && solver.blends();
    changed = false;
    for (std::size_t i = points.size(); i-- > 1;) {
      if (pass == 0)
        solver.context().set_progress(1 - (1 - done) * static_cast<double>(i) / static_cast<double>(points.size()));
      changed |= improve(points[i - 1], points[i], may_solve);
    }
    for (std::size_t i = 1; i < points.size(); ++i) changed |= improve(points[i], points[i - 1], may_solve);
  }
  // Over a corner of the curve the encoder stays the same, and its copies must not seem to fall by their rounding.
  for (std::size_t i = 1; i < points.size(); ++i) {
    const Point& before = points[i - 1];
    Point& point = points[i];
    if (point.objective(point.beta) - before.objective(point.beta) > negligible(point)) continue;
    const double fall = before.information.relevance - point.information.relevance;
    if (point.cost < before.cost) {
      point.take_encoder(before);
    } else if (fall > 0 && fall < 1e-14) {
      point.information.relevance = before.information.relevance;
    }
  }
}

// A search may have returned a corner for a beta at which a later one is better. It then gets a beta of its own.
void mend_betas(Hull& hull, double information) {
  for (std::size_t i = 0; i < hull.size(); ++i) {
    const double most = i > 0 ? chord_slope(hull[i - 1], hull[i]) : kInfinity;
    const double least = i + 1 < hull.size() ? chord_slope(hull[i], hull[i + 1]) : 0;
    if (hull[i].certified || (least <= hull[i].beta * (1 + 1e-9) && hull[i].beta <= most * (1 + 1e-9))) continue;
    hull[i].beta = std::min(std::max(hull[i].beta, least), most);
    hull[i].gap = information - hull[i].objective(hull[i].beta);
  }
}

// The trivial encoder, at the threshold.
Point origin(Solver& solver) {
  const Threshold& threshold = solver.threshold();
  Point point = solver.solve(kInfinity);
  point.beta = threshold.value;
  const double proved_gap =
      threshold.upper > 0 ? solver.table().mutual_information * (1 - threshold.value / threshold.upper) : 0;
  point.certified = proved_gap <= solver.tolerance();
  if (point.certified || !solver.blends()) point.gap = proved_gap;
  if (!threshold.converged && solver.context().out_of_time()) point.status = Status::kTimeLimit;
  return point;
}

// Adds the optimum at beta = 0.
void add_end(Solver& solver, Hull& hull) {
  const bool approach = solver.needs_short_steps() && !solver.allows(solver.table().rows());
  Point last = hull.back();
  while (approach && last.beta >= kLastApproach * hull[0].beta && !solver.context().out_of_time()) {
    solver.context().set_progress((1 - last.beta / hull[0].beta) / 2);
    last = solver.solve(kLongestStep * last.beta, {&last, 1});
    if (rises_above(last, hull.back(), hull.back())) add_to_hull(hull, last);
  }
  Point end = solver.solve(0, {&last, approach ? 1U : 0U});
  if (hull.size() > 1 && !rises_above(end, hull.back(), hull.back())) {
    if (end.objective(0) < hull.back().objective(0)) end.take_encoder(hull.back());
    hull.pop_back();
  }
  const Status status = end.status;
  if (!add_to_hull(hull, std::move(end)) && status != Status::kOptimal) hull.back().status = status;
}

}  // namespace

std::vector<Point> frontier_at(Solver& solver, std::vector<double> betas) {
  std::ranges::sort(betas, std::greater{});
  std::vector<double> path;
  std::ranges::unique_copy(betas, std::back_inserter(path));
  const bool upward = !path.empty() && solver.traces_upward(path.back());
  if (upward) std::ranges::reverse(path);
  const Index count = std::ssize(path);
  std::vector<Point> points(count);
  std::atomic<Index> done = 0;
  // With a limit on the clusters, searches improve much on the way back.
  const double first_pass = solver.blends() && solver.options().clusters > 0 ? 0.6 : 1;
  // What a point has found may improve those on one side of it, as far as `last`.
  const auto hand_on = [&](Solver& own, Index from, Index last) {
    for (const Index step = last > from ? 1 : -1; from != last; from += step) {
      std::optional<Point> better = own.revisit(points[from + step], points[from]);
      if (!better) return;
      points[from + step] = *std::move(better);
    }
  };
  const auto trace = [&](Solver& own, Range run) {
    own.share_search(count);
    for (Index i = run.begin; i < run.end; ++i) {
      solver.context().set_progress(first_pass * static_cast<double>(done++) / static_cast<double>(count));
      if (i + 1 == run.end) own.forget_failures();  // what it finds at the end is handed back to the others
      // Two points show which way the clusters move, unless they jump.
      const Index known = std::min<Index>(i - run.begin, own.blends() ? 2 : 1);
      points[i] = upward && known == 0 && own.traces_upward(path[i])
                      ? own.solve(path[i], std::array{sufficient_point(own.table())})
                      : own.solve(path[i], std::span(points).subspan(i - known, known));
      hand_on(own, i, run.begin);
    }
  };
  const std::vector<Range> runs = cut_into_runs(solver, count, upward);
  if (runs.size() > 1) {
    solver.context().parallel_jobs(std::ssize(runs), [&](Index run, Context& context) {
      SolveOptions options = solver.options();
      options.seed += run + 1;
      trace(*solver.sibling(options, context), runs[run]);
    });
    // Each run began afresh, and may have found what the one before it had not, or lack what that had.
    for (const Range run : runs) {
      hand_on(solver, run.begin, 0);
      if (run.begin > 0) hand_on(solver, run.begin - 1, count - 1);
    }
  } else {
    trace(solver, {0, count});
  }
  if (upward) std::ranges::reverse(points);
  share_improvements(solver, points, first_pass);

  std::vector<Point> each;
  each.reserve(betas.size());
  for (const double beta : betas) each.push_back(*std::ranges::lower_bound(points, beta, std::greater{}, &Point::beta));
  return each;
}

SolveOptions fit_for_resolution(const Table& table, SolveOptions options, double resolution) {
  constexpr double kRounding = 1e-14;
  options.tolerance *= std::min(std::max(resolution, kRounding) / scaled_tolerance(table, options), 1.0);
  options.loosest_tolerance = std::min(options.loosest_tolerance, resolution);
  return options;
}

Hull adaptive_frontier(Solver& solver, double resolution, Index most_points) {
  const double information = solver.table().mutual_information;
  const Threshold& threshold = solver.threshold();
  // The grid is finest at jumps, where a cluster may last for a point or two. Sharing out the search missed one on 7 of
  // 400 tiny sparse tables.
  if (is_tiny(solver.table())) solver.share_search(1);
  Hull hull{origin(solver)};
  if (threshold.value == 0 || !solver.allows(2)) return hull;
  add_end(solver, hull);
  if (threshold.attained.encoder && threshold.value > hull.back().ratio() * (1 + 1e-12))
    add_to_hull(hull, solver.solve(threshold.value, {&threshold.attained, 1}));

  const bool approached = solver.needs_short_steps() && !solver.allows(solver.table().rows());
  // Across jumps, a search that has used every cluster allowed is as fine as any other.
  const auto rough = [&](const Point& point) { return !point.optimal() && solver.blends(); };
  const auto plan = [&](const Point& low, const Point& high) -> std::optional<double> {
    const double enough =
        rough(low) || rough(high) ? std::max(resolution, kCoarseResolution * information) : resolution;
    if (room_above_chord(low, high) <= (solver.enumerable() ? 0 : enough)) return std::nullopt;
    const bool from_low = high.beta == 0 && solver.needs_short_steps() && !approached;
    return std::max(chord_slope(low, high), from_low ? kLongestStep * low.beta : 0);
  };
  const auto optimum = [&](double beta, std::span<const Point> ends) {
    solver.context().set_progress(1 - ends[0].beta / threshold.value / (approached ? 2 : 1));
    return solver.solve(beta, ends);
  };
  refine_hull(hull, plan, optimum, most_points, solver.context());
  if (solver.blends()) {
    share_improvements(solver, hull, 1);
  } else {
    mend_betas(hull, information);
  }
  return hull;
}

}  // namespace betastar
