#include "betastar/partition/exact.hpp"

#include "betastar/partition/runs.hpp"
#include "betastar/partition/subsets.hpp"

namespace betastar {
namespace {

// Each trades the size of the tables that get a proved optimum against the longest wait for one.
constexpr double kMostSubsetCells = 0x1p31;
constexpr Index kMostRunRows = 100000;
constexpr double kMostRunSteps = 1e11;
// Under a limit on the runs, about this many starts are tried for each.
constexpr double kStartsForRun = 100;

double run_layers(const Table& table, Index limit) { return limit < table.rows() ? static_cast<double>(limit) : 1; }

bool fits_runs(const Table& table, Index limit) {
  const auto rows = static_cast<double>(table.rows());
  const double layers = run_layers(table, limit);
  const double steps = rows * layers * std::min(rows, kStartsForRun * layers);
  return table.plain() && table.cols() == 2 && table.rows() <= kMostRunRows && steps <= kMostRunSteps;
}

}  // namespace

std::unique_ptr<ExactSolver> ExactSolver::create(const Table& table, Index limit, Context& context) {
  if (table.rows() <= kMostSubsetRows && !table.smoothed() &&
      std::exp2(table.rows()) * static_cast<double>(table.cols()) <= kMostSubsetCells) {
    return std::make_unique<Subsets>(table, limit, context);
  }
  return fits_runs(table, limit) ? std::make_unique<Runs>(table, limit, context) : nullptr;
}

double ExactSolver::bytes(const Table& table, Index limit) {
  constexpr double kPerRun = sizeof(double) + sizeof(std::int32_t);
  return fits_runs(table, limit) ? kPerRun * run_layers(table, limit) * static_cast<double>(table.rows()) : 0;
}

}  // namespace betastar
