// An approximate Cholesky factor of the Laplacian of the walk from Y to X and back, for tables on which that walk mixes
// slowly. With A the walk's symmetric operator on functions of Y times sqrt(p_y), R'R is near (1 + shift) I - A.
#pragma once

#include <vector>

#include "betastar/table/table.hpp"

namespace betastar {

// Only a table whose rho^2 is within this of 1 can gain from a factor.
inline constexpr double kSlowGap = 0.01;

// What a factor costs, in the units of sweep_cost: about 100 ns for each cell that it keeps.
double factor_cost(const Table& table);

class LaplacianFactor {
 public:
  // The factor has a few entries for each stored cell, or of a peaked table for each large one. `shift` must be
  // positive.
  LaplacianFactor(const Table& table, double shift, Context& context);

  double shift() const { return shift_; }

  // Each replaces the columns of a padded state with their product with R, its inverse, or its inverse's transpose.
  void multiply(Matrix& state) const;
  void solve(Matrix& state) const;
  void solve_transposed(Matrix& state) const;
  // Replaces a vector with its product with the inverse of R'R.
  void smooth(Eigen::Ref<Eigen::VectorXd> vector) const;

 private:
  struct Entry {
    std::int32_t column;
    double factor;
  };
  // A row of R: `diagonal` times (1 at `column`, less the entries).
  struct Pivot {
    std::int32_t column;
    std::int32_t entries;
    double diagonal;
    double inverse;
  };

  template <class Lanes>
  void substitute_back(double* values, Index width) const;
  template <class Lanes>
  void substitute_forward(double* values, Index width) const;

  double shift_;
  std::vector<Pivot> pivots_;  // in the order of elimination
  std::vector<Entry> entries_;
};

}  // namespace betastar
