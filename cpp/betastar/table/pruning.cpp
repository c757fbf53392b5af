#include "betastar/table/pruning.hpp"

#include <cmath>
#include <numeric>

#include "betastar/base/reduce.hpp"

namespace betastar {
namespace {

// Smaller tables are searched as they are within seconds.
constexpr Index kLeastCells = Index{1} << 24;
// A cell is kept if it is this many times the mean cell. On distilgpt2's next-token table that keeps one cell in a
// hundred, with 92% of the mass. An optimum of the stand-in was then 0.8% below the table's own; with the rest of the
// mass dropped and not pooled, it was 4.4% below. On the benchmark's retrieval table it keeps one cell in forty,
// with 90% of the mass, and fifteen more updates on the whole table gained 0.6% on the answer.
constexpr double kLeastKept = 5;
constexpr double kMostKeptShare = 0.05;
constexpr double kMostPooledMass = 0.2;
constexpr double kMostInformationChange = 0.05;
constexpr Index kSampledRows = 64;

}  // namespace

std::optional<double> least_peak(const Table& table) {
  if (table.sparse() || !table.plain() || table.stored() < kLeastCells) return std::nullopt;
  const MatrixView w = table.channel();
  const double least = kLeastKept / static_cast<double>(w.cols);
  double kept = 0, pooled = 0;
  for (Index i = 0; i < kSampledRows; ++i) {
    const auto cells = w.cells(i * w.rows / kSampledRows);
    kept += static_cast<double>((cells >= least).count()) / static_cast<double>(w.cols * kSampledRows);
    pooled += (cells < least).select(cells, 0.0).sum() / kSampledRows;
  }
  if (kept > kMostKeptShare || pooled > kMostPooledMass) return std::nullopt;
  return least;
}

std::optional<Table> prune(const Table& table, Context& context) {
  const std::optional<double> peaks = least_peak(table);
  if (!peaks) return std::nullopt;
  const MatrixView w = table.channel();
  const double least = *peaks;

  std::vector<std::vector<std::int32_t>> lists(w.rows);
  for_parts(context, w.rows, 4.0 * static_cast<double>(table.stored()), [&](Range part) {
    for (Index x = part.begin; x < part.end; ++x) {
      w.for_row(x, [&](Index y, double value) {
        if (value >= least) lists[x].push_back(static_cast<std::int32_t>(y));
      });
    }
  });
  std::vector<std::int32_t> places(w.cols + 1, 0);
  Table pruned;
  pruned.starts.push_back(0);
  for (const auto& list : lists) {
    for (const std::int32_t y : list) places[y + 1] = 1;
    pruned.starts.push_back(pruned.starts.back() + std::ssize(list) + 1);
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  pruned.values.resize(pruned.starts.back());
  pruned.columns.resize(pruned.starts.back());
  for (Index x = 0, cell = 0; x < w.rows; ++x, ++cell) {
    double rest = 1;
    for (const std::int32_t y : lists[x]) {
      pruned.columns[cell] = places[y];
      rest -= pruned.values[cell++] = w.at(x, y);
    }
    pruned.columns[cell] = places.back();
    pruned.values[cell] = std::max(rest, 1e-15);  // which keeps the rows connected
  }
  pruned.row_class = table.row_class;
  pruned.row_mass = table.row_mass;
  pruned.derive(w.rows, places.back() + 1, context);
  const bool faithful = std::abs(pruned.mutual_information / table.mutual_information - 1) <= kMostInformationChange;
  return faithful && pruned.smallest_marginal > 1e-300 ? std::optional(std::move(pruned)) : std::nullopt;
}

}  // namespace betastar
