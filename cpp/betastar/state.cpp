#include "betastar/state.hpp"

#include <numeric>

#include "betastar/divergence.hpp"
#include "betastar/memory.hpp"
#include "betastar/products.hpp"
#include "betastar/reduce.hpp"

namespace betastar {
namespace {

// Sums term(row, column) down each column, a pack at a time.
template <class Term>
RowVector sum_down(Index rows, Index width, double cost, Context& context, const Term& term) {
  return sum_parts(context, rows, cost * static_cast<double>(rows * width), width, [&](Range part, double* total) {
    for (Index y = part.begin; y < part.end; ++y) {
      for (Index k = 0; k < width; k += Pack::size) term(y, k).add_to(total + k);
    }
  });
}

Pack inverse_or_zero(const RowVector& sums, Index k) {
  const Pack sum = Pack::load(&sums[k]);
  return select(sum > 1e-305, 1.0 / sum, 0.0);
}

RowVector inverses(const RowVector& sums) {
  RowVector result(sums.size());
  for (Index k = 0; k < sums.size(); k += Pack::size) inverse_or_zero(sums, k).store(&result[k]);
  return result;
}

}  // namespace

RowVector scores_from_mass(const Table& table, const Matrix& mass, const RowVector& scale, Matrix& scores,
                           Context& context) {
  resize_large(scores, table.cols(), mass.cols());
  return sum_down(table.cols(), mass.cols(), 40, context, [&](Index y, Index k) {
    const Pack cell = Pack::load(&mass(y, k));
    select(cell > 0.0, log(cell * (1 / table.p_y[y])) * Pack::load(&scale[k]), kLogZero).store(&scores(y, k));
    return cell;
  });
}

void scores_from_roots(const Table& table, Matrix& roots, const RowVector& scale, Matrix& scores, Context& context) {
  const Index width = roots.cols();
  resize_large(scores, table.cols(), width);
  const RowVector norms = sum_down(table.cols(), width, 6, context, [&](Index y, Index k) {
    const Pack root = Pack::load(&roots(y, k));
    return root * root;
  });
  const RowVector units = inverses(norms).sqrt();
  for_parts(context, table.cols(), 40.0 * static_cast<double>(scores.size()), [&, width](Range part) {
    for (Index y = part.begin; y < part.end; ++y) {
      double* root_row = &roots(y, 0);
      double* score_row = &scores(y, 0);
      const Pack inverse = 1 / table.p_y[y];
      for (Index k = 0; k < width; k += Pack::size) {
        const Pack root = abs(Pack::load(root_row + k)) * Pack::load(&units[k]);
        root.store(root_row + k);
        (log(max(root * root * inverse, Pack(kDecoderFloor))) * Pack::load(&scale[k])).store(score_row + k);
      }
    }
  });
}

void roots_from_mass(const Matrix& mass, const RowVector& sums, Matrix& roots, Context& context) {
  const RowVector scale = inverses(sums);
  for_parts(context, mass.rows(), 20.0 * static_cast<double>(mass.size()), [&](Range part) {
    for (Index y = part.begin; y < part.end; ++y) {
      for (Index k = 0; k < mass.cols(); k += Pack::size) {
        sqrt(Pack::load(&mass(y, k)) * Pack::load(&scale[k])).store(&roots(y, k));
      }
    }
  });
}

RowVector column_sums(const Matrix& mass, Context& context) {
  return sum_down(mass.rows(), mass.cols(), 6, context, [&](Index y, Index k) { return Pack::load(&mass(y, k)); });
}

RowVector column_divergences(const Table& table, const Matrix& mass, const RowVector& sums, Context& context) {
  const RowVector scale = inverses(sums);
  return sum_down(mass.rows(), mass.cols(), 60, context, [&](Index y, Index k) {
    return divergence_term(Pack::load(&mass(y, k)) * Pack::load(&scale[k]) - table.p_y[y], table.p_y[y]);
  });
}

Matrix take_columns(const Eigen::Ref<const Matrix>& matrix, const std::vector<Index>& columns) {
  std::vector<Index> sources = columns;
  if (!sources.empty()) sources.resize(padded(std::ssize(columns)), columns[0]);
  Matrix result(matrix.rows(), std::ssize(sources));
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = 0; k < result.cols(); ++k) result(row, k) = matrix(row, sources[k]);
  }
  return result;
}

Matrix join_columns(const Eigen::Ref<const Matrix>& left, const Eigen::Ref<const Matrix>& right) {
  if (left.cols() == 0) return right;
  if (right.cols() == 0) return left;
  Matrix result(left.rows(), left.cols() + right.cols());
  result.leftCols(left.cols()) = left;
  result.rightCols(right.cols()) = right;
  return result;
}

Matrix pad_columns(const Eigen::Ref<const Matrix>& matrix) {
  Matrix result(matrix.rows(), padded(matrix.cols()));
  result.leftCols(matrix.cols()) = matrix;
  result.rightCols(result.cols() - matrix.cols()).setZero();
  return result;
}

Neighbours nearest_columns(const Matrix& roots, const Matrix& others, Index count, Index rows, Context& context) {
  // Candidates run down the products, so that each column's search is one lane.
  Matrix products = column_products(others, roots, rows, context);
  const Index width = roots.cols();
  RowVector scales = RowVector::Ones(std::max(width, count));
  if (&roots == &others) {
    scales = products.matrix().diagonal().transpose().array().max(1e-300).rsqrt();
    products.matrix().diagonal().setConstant(-1);
  }
  Neighbours result{std::vector<Index>(width), Vector(width)};
  for (Index k = 0; k < width; k += Pack::size) {
    Pack closest = -kInfinity;
    Pack place = 0.0;
    for (Index z = 0; z < count; ++z) {
      const Pack product = Pack::load(&products(z, k)) * scales[z];
      place = select(product > closest, static_cast<double>(z), place);
      closest = max(closest, product);
    }
    place.store(&result.distance[k]);
    for (Index lane = k; lane < k + Pack::size; ++lane) result.index[lane] = static_cast<Index>(result.distance[lane]);
    (2.0 - 2.0 * closest * Pack::load(&scales[k])).store(&result.distance[k]);
  }
  return result;
}

std::vector<Index> largest(const Eigen::Ref<const Vector>& values, Index count) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, values.size());
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](Index a, Index b) { return values[a] > values[b] || (values[a] == values[b] && a < b); });
  order.resize(count);
  return order;
}

}  // namespace betastar
