// Where the rows of a table of counts come from: a mixture of Dirichlet distributions with one strength. With one
// component that is plain shrinkage, and with a large strength the rows fall into a few kinds that are each alike.
#pragma once

#include <span>

#include "betastar/grouping/categories.hpp"

namespace betastar {

// The distinct rows of a table of counts. Thin tables have few, and few distinct cells.
struct DistinctRows {
  explicit DistinctRows(const MatrixView& counts);
  Index size() const { return std::ssize(repeats); }
  std::span<const std::int32_t> cells_of(Index x) const {
    return {&members[starts[x]], members.data() + starts[x + 1]};
  }

  // A count in a column. A row's total is the count in the column after the last.
  struct Cell {
    double count;
    Index column;
  };

  Index cols;
  double samples = 0;
  Labels of_row;  // -1 for an empty one
  std::vector<double> repeats;
  std::vector<Cell> cells;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> members;  // for each row, its cells and then its total
};

struct RowPrior {
  Matrix means;  // one in each column
  RowVector weights;
  double strength = 1;
  double score = -kInfinity;  // the log-likelihood of the samples, less a charge for each component

  bool of_kinds = false;  // the rows of a component differ by far less than their sampling noise

  Index components() const { return weights.size(); }
};

// The prior with at most `limit` components that has the best score. `p_y` is positive.
RowPrior fit_row_prior(const DistinctRows& rows, const RowVector& p_y, double strength, Index limit, Random& random,
                       Context& context);

// Fits a prior to other counts, keeping its number of components.
void refit(RowPrior& prior, const DistinctRows& rows, const RowVector& p_y, Context& context);

// Each distinct row's posterior mean, times the samples in all its repeats.
MixedRows posterior_means(const DistinctRows& rows, const RowPrior& prior);

}  // namespace betastar
