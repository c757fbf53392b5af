#include "betastar/curve/fit.hpp"
#include "betastar/curve/frontier.hpp"
#include "betastar/curve/target.hpp"
#include "betastar/curve/transitions.hpp"
#include "betastar/model/trace.hpp"
#include "betastar/partition/agglomerate.hpp"
#include "betastar/partition/assign.hpp"
#include "bindings/convert.hpp"

namespace betastar::bindings {
namespace {

using namespace py::literals;

// Calls job(solver) without the GIL.
template <class Job>
auto with_solver(const Table& table, const SolveOptions& options, const py::tuple& settings, const Job& job) {
  return run(settings, [&](Context& context) {
    auto result = job(*make_solver(table, options, context));
    if (options.trace) options.trace->flush();
    return result;
  });
}

// The same for one of many solves, with job(solver, points).
template <class Job>
auto with_points(const Table& table, const py::list& given, SolveOptions options, const py::tuple& settings,
                 const Job& job) {
  std::vector<Point> points;
  for (const py::handle point : given) points.push_back(to_point(table, point.cast<py::dict>()));
  options.alone = false;
  return with_solver(table, options, settings, [&](Solver& solver) {
    for (Point& point : points) {
      point.cost = solver.cost(point.information);
      point.tolerance = std::fmax(point.tolerance, solver.tolerance());
    }
    return job(solver, points);
  });
}

py::dict threshold_dict(Threshold threshold) {
  const py::object witness = threshold.attained.encoder ? py::object(to_draft(threshold.attained))
                                                        : py::object(to_array(std::move(threshold.witness)));
  return to_dict(threshold, witness);
}

py::dict threshold(const Table& table, const SolveOptions& options, const py::tuple& settings,
                   const std::string& method, double tolerance, Index most_steps, int effort, bool prove) {
  ThresholdOptions standard = threshold_options(options, method, tolerance, most_steps, effort, prove);
  standard.reports_progress = true;
  return threshold_dict(
      run(settings, [&](Context& context) { return find_threshold(table, options, standard, context); }));
}

py::dict solve(const Table& table, const SolveOptions& options, const py::tuple& settings, double beta,
               const py::object& start) {
  const SharedEncoder encoder = start.is_none() ? nullptr : to_encoder(table, start);
  return to_draft(with_solver(table, options, settings, [&](Solver& solver) {
    return encoder ? solver.solve(beta, std::array{solver.measure(encoder)}) : solver.solve(beta);
  }));
}

py::dict solve_for_target(const Table& table, const SolveOptions& options, const py::tuple& settings, bool by_rate,
                          double amount) {
  const Target target{by_rate ? Target::Axis::kRate : Target::Axis::kRelevance, amount};
  return to_draft(with_solver(table, options, settings, [&](Solver& solver) { return solve_for(solver, target); }));
}

py::tuple frontier(const Table& table, const SolveOptions& options, const py::tuple& settings,
                   const Array<double>& betas, double resolution, Index most_points) {
  const std::vector<double> grid(betas.data(), betas.data() + betas.size());
  const SolveOptions each = grid.empty() ? fit_for_resolution(table, options, resolution) : options;
  auto [found, points] = with_points(table, py::list(), each, settings, [&](Solver& solver, const auto&) {
    std::vector<Point> solved =
        grid.empty() ? adaptive_frontier(solver, resolution, most_points) : frontier_at(solver, grid);
    return std::pair(solver.unlimited_threshold(solved), solved);
  });
  py::list results;
  for (const Point& point : points) results.append(to_draft(point));
  return py::make_tuple(threshold_dict(std::move(found)), results);
}

py::list transitions(const Table& table, const SolveOptions& options, const py::tuple& settings, const py::list& given,
                     double precision) {
  const auto job = [&](Solver& solver, const auto& points) { return find_transitions(solver, points, precision); };
  py::list results;
  for (const Transition& found : with_points(table, given, options, settings, job))
    results.append(py::make_tuple(found.beta, found.above, found.below, found.unique));
  return results;
}

py::tuple fit(const Table& table, const SolveOptions& options, const py::tuple& settings, const py::list& given,
              double critical, const Array<double>& encoders) {
  if (encoders.ndim() != 2 || encoders.shape(1) != 3) throw py::value_error("each encoder needs three figures");
  std::vector<Information> places;
  places.reserve(encoders.shape(0));
  for (Index i = 0; i < encoders.shape(0); ++i)
    places.push_back({encoders.at(i, 0), encoders.at(i, 1), encoders.at(i, 2)});
  const auto job = [&](Solver& solver, const auto& points) { return fit_encoders(solver, points, critical, places); };
  py::list optima;
  Matrix gaps(std::ssize(places), 3);
  for (const Fit& found : with_points(table, given, options, settings, job)) {
    gaps.row(static_cast<Index>(optima.size())) << found.loss, found.cost_gap, found.relevance_gap;
    optima.append(to_draft(found.optimum));
  }
  return py::make_tuple(optima, to_array(std::move(gaps)));
}

// The adaptive grid of a curve that Python knows in closed form. The GIL stays held.
py::list hull_betas(const py::function& place_at, double first, double last, double resolution) {
  const auto optimum = [&](double beta, std::span<const Point> = {}) {
    const auto [cost, relevance] = place_at(beta).cast<std::pair<double, double>>();
    return Point{.encoder = nullptr, .information = {.relevance = relevance}, .cost = cost, .beta = beta};
  };
  const auto plan = [&](const Point& low, const Point& high) {
    return room_above_chord(low, high) > resolution ? std::optional(chord_slope(low, high)) : std::nullopt;
  };
  Hull hull{optimum(first), optimum(last)};
  Context context;
  refine_hull(hull, plan, optimum, std::numeric_limits<Index>::max(), context);
  py::list betas;
  for (const Point& point : hull) betas.append(point.beta);
  return betas;
}

py::dict iterate(const Table& table, const Array<double>& state, double beta, double alpha, Index iterations,
                 const py::tuple& settings) {
  const Matrix start = to_state(table, state);
  return to_draft(run(settings, [&](Context& context) {
    Point point;
    point.iterations = iterations;
    point.encoder =
        std::make_shared<SoftmaxEncoder>(blahut_arimoto(table, start, {beta, alpha}, point.iterations, context));
    Iteration iteration(table, context);
    point.information = point.encoder->measure(iteration);
    point.status = point.iterations < iterations ? Status::kTimeLimit : Status::kIterationLimit;
    return point;
  }));
}

py::array assign(const py::object& state, const py::object& rows, double beta, const py::tuple& settings) {
  const MatrixArgument masses(rows), clusters(state);
  const MatrixView& q_yz = clusters.view();
  if (q_yz.rows != masses.view().cols || q_yz.cols < 1) throw py::value_error("the state does not fit the rows");
  return to_array(run(settings, [&](Context& context) {
    if (q_yz.sparse()) return assign_rows(q_yz, masses.view(), beta, context);
    const Matrix dense = Eigen::Map<const Matrix>(q_yz.values, q_yz.rows, q_yz.cols);
    return assign_rows(dense, masses.view(), beta, context);
  }));
}

py::array linkage(const Table& table, const py::tuple& settings) {
  return to_array(run(settings, [&](Context& context) { return agglomerate(table, context); }));
}

SolveOptions make_options(double alpha, Index clusters, double tolerance, bool loosens, Index max_iter, Index starts,
                          std::uint64_t seed, const py::object& trace) {
  const auto listener = [trace](const Round& round) {
    const py::gil_scoped_acquire hold;
    trace(round.beta, round.objective, round.gap, round.clusters, round.updates);
  };
  return {.alpha = alpha,
          .clusters = clusters,
          .tolerance = tolerance,
          .loosest_tolerance = loosens ? kInfinity : 0,
          .most_updates = max_iter,
          .starts = starts,
          .seed = seed,
          .trace = trace.is_none() ? nullptr : std::make_shared<Trace>(listener)};
}

}  // namespace

void bind_solvers(py::module_& module) {
  const SolveOptions usual;
  py::class_<SolveOptions>(module, "Options", py::module_local())
      .def(py::init(&make_options), py::kw_only(), "alpha"_a = usual.alpha, "clusters"_a = usual.clusters,
           "tolerance"_a = usual.tolerance, "loosens"_a = true, "max_iter"_a = usual.most_updates,
           "starts"_a = usual.starts, "seed"_a = usual.seed, "trace"_a = py::none());
  py::class_<HeldEncoder>(module, "HeldEncoder", py::module_local())
      .def("unpack", [](const HeldEncoder& held) { return encoder_dict(held.encoder); })
      .def("stacked_width", [](const HeldEncoder& held) -> Index {
        return held.encoder->as<HardEncoder>() || held.encoder->as<SoftmaxEncoder>() ? held.encoder->clusters() : 0;
      });
  const auto def = [&](const char* name, auto function, const auto&... named) {
    module.def(name, function, "table"_a, "options"_a, "run"_a, py::kw_only(), named...);
  };
  const ThresholdOptions standard;
  def("threshold", &threshold, "method"_a = "auto", "tolerance"_a = standard.tolerance,
      "max_iter"_a = standard.most_steps, "effort"_a = static_cast<int>(standard.effort), "prove"_a = standard.prove);
  def("solve", &solve, "beta"_a, "start"_a = py::none());
  def("solve_for", &solve_for_target, "by_rate"_a, "amount"_a);
  def("frontier", &frontier, "betas"_a, "resolution"_a, "most_points"_a);
  def("transitions", &transitions, "points"_a, "precision"_a);
  def("fit", &fit, "points"_a, "critical"_a, "encoders"_a);
  module.def("hull_betas", &hull_betas, "place_at"_a, py::kw_only(), "first"_a, "last"_a, "resolution"_a);
  module.def("blahut_arimoto", &iterate);
  module.def("assign", &assign);
  module.def("agglomerate", &linkage);
  module.def("dense_capacity", &dense_capacity);
  module.def("dense_clusters", &dense_clusters);
  module.def("search_bytes", &search_bytes);
}

}  // namespace betastar::bindings
