#include "betastar/model/trace.hpp"
#include "betastar/solver/generalised.hpp"
#include "betastar/solver/pruned.hpp"
#include "betastar/table/pruning.hpp"

namespace betastar {

Point Solver::measure(SharedEncoder encoder) {
  const Information information = encoder->measure(iteration_);
  return {std::move(encoder), information, cost(information)};
}

Point Solver::measure(SoftEncoder softmax) {
  const double beta = softmax.tradeoff.beta;
  Point point = measure(std::make_shared<SoftmaxEncoder>(std::move(softmax)));
  point.beta = beta;
  return point;
}

Point Solver::reported(Point point) const {
  report_round(options_, {point.beta, point.objective(point.beta), point.gap, point.clusters(), point.iterations});
  return point;
}

std::unique_ptr<Solver> make_exact_solver(const Table& table, const SolveOptions& options, Context& context) {
  if (options.alpha < 1) return std::make_unique<GeneralisedSolver>(table, options, context);
  return std::make_unique<StandardSolver>(table, options, context);
}

// A search among partitions promises no tolerance, and any other may use a stand-in only if the caller set none.
std::unique_ptr<Solver> make_solver(const Table& table, const SolveOptions& options, Context& context) {
  const bool may_prune = options.clusters != 1 && (options.alpha == 0 || options.loosest_tolerance > 0);
  std::optional<Table> pruned = may_prune ? prune(table, context) : std::nullopt;
  return pruned ? std::make_unique<PrunedSolver>(table, *std::move(pruned), options, context)
                : make_exact_solver(table, options, context);
}

Threshold find_threshold(const Table& table, const SolveOptions& options, const ThresholdOptions& standard,
                         Context& context) {
  if (options.alpha == 1) return find_threshold(table, standard, context);
  return make_exact_solver(table, options, context)->unlimited_threshold({});
}

// No optimum needs more clusters than there are distinct rows.
Index dense_clusters(const Table& table, const SolveOptions& options) {
  return std::min(options.clusters > 0 ? options.clusters : dense_capacity(table), table.rows());
}

double search_bytes(const Table& table, const SolveOptions& options) {
  constexpr double kStates = 20;  // the accelerator's history is most of them
  constexpr double kSquares = 2;  // a soft search compares every pair of clusters
  const Index limit = options.clusters > 0 ? options.clusters : table.rows();
  const double hard =
      options.alpha < 1 ? ExactSolver::bytes(table, limit) + partition_bytes(table, options.clusters) : 0;
  if (options.alpha == 0 && !table.smoothed()) return hard;
  const auto clusters = static_cast<double>(dense_clusters(table, options));
  const double cells = kStates * static_cast<double>(table.cols()) + (options.alpha > 0 ? kSquares * clusters : 0);
  const bool may_be_large = options.clusters == 0 && table.rows() > most_dense_clusters(table);
  return sizeof(double) * clusters * cells + (may_be_large ? large_search_bytes(table) : 0) + hard;
}

}  // namespace betastar
