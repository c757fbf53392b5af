// The one pass over the table that every iteration makes: a product, a step on each block of rows, and a product back.
#pragma once

#include <vector>

#include "betastar/products.hpp"

namespace betastar {

// Some rows of an |X|-by-width matrix that never exists whole.
struct Block {
  Range rows;
  Rows values;  // row 0 is the table's row rows.begin
  Index width;
  double* sums;    // for the step to add into
  double* maxima;  // one for each column, for the step to raise
};

inline constexpr Index kMostBlockRows = 96;

class Sweep {
 public:
  using Step = FunctionRef<void(const Block&)>;

  Sweep(const Table& table, Context& context) : table_(table), context_(context), scratch_(context.threads()) {}

  const Table& table() const { return table_; }
  Context& context() const { return context_; }

  // Fills each block with bias + W * scores, lets `step` turn it into weights E, and sets *mass = W' * E. With no
  // `scores` the step fills the block itself; with no `mass` the second product is skipped.
  void run(const Matrix* scores, const RowVector& bias, Index sum_count, Step step, Matrix* mass);

  // The totals over all blocks of the last run.
  auto sums() const { return tallies_.row(0).head(sum_count_); }
  auto maxima() const { return tallies_.row(0).segment(sum_count_, width_); }

  // Roughly the multiply-adds that a sweep spends on each column, the work on the state included.
  static double cost(const Table& table);

 private:
  void run_fused(Index parts, Matrix* mass);
  void run_by_columns(Matrix& mass);
  void weigh(Range rows, Rows values, Index part);
  void clear_tallies(Index parts);
  void total_tallies(Index parts);

  const Table& table_;
  Context& context_;
  std::vector<Vector> scratch_;  // one block for each worker
  Vector shared_;                // each part's mass, or a long run of blocks
  Matrix tallies_;

  const Matrix* scores_ = nullptr;
  const double* bias_ = nullptr;
  const Step* step_ = nullptr;
  Index width_ = 0;
  Index stride_ = 0;
  Index block_rows_ = 0;
  Index sum_count_ = 0;
};

}  // namespace betastar
