// A joint distribution in the form that every solver reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "betastar/base/context.hpp"
#include "betastar/table/bands.hpp"

namespace betastar {

inline constexpr Index kLargestRoundedCopy = Index{1} << 23;  // cells

// A matrix in someone else's memory: strided if `starts` is null, otherwise CSR with ascending columns in each row.
struct MatrixView {
  Index rows = 0;
  Index cols = 0;
  const double* values = nullptr;
  const std::int64_t* starts = nullptr;
  const std::int32_t* columns = nullptr;
  Index row_stride = 0;
  Index col_stride = 1;
  const float* rounded = nullptr;  // the same values in single precision, if a copy is kept
  const double* next = nullptr;    // as many cells again, for the products to fetch meanwhile

  bool sparse() const { return starts != nullptr; }
  Index stored() const { return sparse() ? starts[rows] : rows * cols; }

  // Calls visit(column, value) for each stored cell of a row, in order. Stored cells may be zero.
  template <class Visit>
  void for_row(Index row, Visit&& visit) const {
    if (sparse()) {
      for (Index cell = starts[row]; cell < starts[row + 1]; ++cell) visit(Index{columns[cell]}, values[cell]);
    } else {
      for (Index col = 0; col < cols; ++col) visit(col, values[row * row_stride + col * col_stride]);
    }
  }

  double at(Index row, Index col) const {
    if (!sparse()) return values[row * row_stride + col * col_stride];
    const std::int32_t* end = columns + starts[row + 1];
    const std::int32_t* place = std::lower_bound(columns + starts[row], end, col);
    return place != end && *place == col ? values[place - columns] : 0;
  }

  // The stored values of a row whose cells are adjacent in memory.
  Eigen::Map<const Vector> cells(Index row) const {
    return sparse() ? Eigen::Map<const Vector>(values + starts[row], starts[row + 1] - starts[row])
                    : Eigen::Map<const Vector>(values + row * row_stride, cols);
  }

  // The row's product with a vector, and target += factor * row. Both need adjacent cells.
  double dot(Index row, const double* vector) const;
  void add_row(Index row, double factor, double* target) const;

  // Throws std::invalid_argument unless the CSR arrays, of `length` cells, are consistent.
  void check_structure(Index length) const;
};

// The channel W = p(y|x) with its marginals. Empty rows and columns are gone and rows with the same conditional are
// merged, so "x" here is the minimal sufficient statistic, and p_x and p_y are positive.
//
// A table that is not `plain()` has another relevance than its stored cells suggest. Sweeps, the passes over a state,
// `times`, `mix_rows`, `row_information` and the measures of encoders allow for that. `channel()` does not: it is a
// plain table with the same margins and at least as much relevance. So code that reads it may propose encoders and give
// upper bounds, but must check `plain()` before it reports a value or calls an encoder the best.
struct Table {
  Vector values;                        // W, row by row
  std::vector<std::int64_t> starts;     // empty if W is dense
  Eigen::ArrayXi columns;               // empty if W is dense
  std::vector<std::int32_t> row_class;  // for each of the caller's rows, its row of W, or -1 if it is empty
  Vector row_mass;                      // for each of the caller's rows, its probability
  Vector prior_share;                   // if smoothed: for each row, the share of p(y|x) that is `prior` and not W
  Eigen::ArrayXi given;                 // if conditional: each column's S, from 0; relevance is then I(Z;Y|S)

  Vector prior;    // the mean of the rows' shares, which keeps p_y
  Vector p_given;  // p(s)
  Vector p_x;
  Vector p_y;
  Vector row_information;                  // D(W_x || p_y)
  std::vector<std::int64_t> cells_before;  // for each column and the end, the stored cells to its left
  Eigen::ArrayXf rounded;                  // W in single precision, if it is dense and small
  std::optional<BandedTable> bands;        // or this, if it is mostly negligible cells too
  Index longest_column = 0;                // in stored cells
  double smallest_marginal = 0;            // of p_x and p_y
  double mutual_information = 0;
  double entropy = 0;  // H(S)

  Index rows() const { return p_x.size(); }
  Index cols() const { return p_y.size(); }
  Index stored() const { return values.size(); }
  bool sparse() const { return !starts.empty(); }
  bool smoothed() const { return prior_share.size() > 0; }
  bool conditional() const { return given.size() > 0; }
  bool plain() const { return !smoothed() && !conditional(); }
  MatrixView channel() const {
    return {rows(), cols(), values.data(), sparse() ? starts.data() : nullptr, columns.data(),
            cols(), 1,      rounded.data()};
  }

  // Whether W is sparse with few cells in each column, as in text. A sum over its rows is then best taken column by
  // column, since a copy of the result for each thread would cost more than the sum.
  bool short_columns() const;
  // W by columns, which is made on first use. Only a sparse table of moderate size has it.
  bool has_transpose() const { return transpose_ != nullptr; }
  MatrixView transpose() const;
  // Calls body(range) over parts of the columns that cost about the same.
  void for_column_parts(double work, Context& context, FunctionRef<void(Range)> body) const;

  // W times a vector over the columns, and a vector over the rows times W.
  Vector times(const Vector& by_column, Context& context) const;
  Vector mix_rows(const Vector& by_row, Context& context) const;
  Vector mix_rows_by(FunctionRef<double(Index)> weight_of_row, Context& context) const;

  // The rows that start within a run of stored cells, for sharing out rows of unequal length.
  Range rows_holding(Range cells) const;

  // Computes the second group of fields from the first, for a W of the given shape.
  void derive(Index rows, Index cols, Context& context);

 private:
  struct Transpose;
  std::shared_ptr<Transpose> transpose_;
};

struct BuiltTable {
  Table table;
  std::vector<std::int32_t> kept_columns;  // the caller's column for each column of W
  double total;                            // the sum of the caller's cells; infinite if that overflows
};

// Thrown for a cell that no distribution can have. The bindings add the caller's labels.
struct BadCell : std::invalid_argument {
  BadCell(const char* problem, Index row, Index col) : std::invalid_argument(problem), row(row), col(col) {}
  Index row;
  Index col;
};

// Checks and normalises non-negative weights. If `row_weights` is given, each row is first scaled to that sum.
BuiltTable build_table(const MatrixView& weights, const double* row_weights, Context& context);

// The table whose first group of fields were these. Throws std::invalid_argument if no table has them.
Table restore_table(const MatrixView& channel, std::span<const std::int32_t> row_class, const double* row_mass,
                    Vector prior_share, Eigen::ArrayXi given, Context& context);

// For each row of W, its connected component in the graph of non-zero cells, numbered from 0 in order of first row.
// A table that is not plain has one, since its components would not be functions of Y.
std::vector<std::int32_t> components(const Table& table);

}  // namespace betastar
