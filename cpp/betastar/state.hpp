// Passes over a state: a |Y|-by-width matrix with one cluster in each column, padded to a whole number of packs.
#pragma once

#include <vector>

#include "betastar/simd.hpp"
#include "betastar/table.hpp"

namespace betastar {

// Stands for log 0: finite, so that a zero cell times it is zero, yet beyond rescue by any positive cell.
inline constexpr double kLogZero = -1e307;
// Searches keep q(y|z)/p(y) above this. It costs the objective nothing, and an exact zero could never grow back.
inline constexpr double kDecoderFloor = 1e-30;

// scores = scale * log(mass / p_y), column by column. Returns the column sums of `mass`.
RowVector scores_from_mass(const Table& table, const Matrix& mass, const RowVector& scale, Matrix& scores,
                           Context& context);

// The same for mass = roots^2 with the floor, after making the first |Y| rows non-negative and of unit length.
void scores_from_roots(const Table& table, Matrix& roots, const RowVector& scale, Matrix& scores, Context& context);

// Writes the square root of each normalised column into the first |Y| rows of `roots`.
void roots_from_mass(const Matrix& mass, const RowVector& sums, Matrix& roots, Context& context);

RowVector column_sums(const Matrix& mass, Context& context);

// D(column / its sum || p_y) for each column.
RowVector column_divergences(const Table& table, const Matrix& mass, const RowVector& sums, Context& context);

// The chosen columns, padded with copies of the first.
Matrix take_columns(const Eigen::Ref<const Matrix>& matrix, const std::vector<Index>& columns);

// Two matrices side by side, and a matrix padded with zero columns.
Matrix join_columns(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right);
Matrix pad_columns(const Eigen::Ref<const Matrix>& matrix);

// For each column of `roots`, the nearest of the first `count` columns of `others`, and the squared distance
// to it. They have unit length, unless the two matrices are one; then a column is not its own neighbour.
struct Neighbours {
  std::vector<Index> index;
  Vector distance;
};
Neighbours nearest_columns(const Matrix& roots, const Matrix& others, Index count, Index rows, Context& context);

// The indices of the `count` largest values, largest first.
std::vector<Index> largest(const Eigen::Ref<const Vector>& values, Index count);

}  // namespace betastar
