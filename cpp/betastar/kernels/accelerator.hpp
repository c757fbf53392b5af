// Speeds up a monotone fixed-point iteration: L-BFGS, with the plain update as its preconditioned gradient.
//
// Unlike Anderson acceleration it is not drawn to saddle points, and the trivial encoder is often one. A proposal that
// lowers the value is turned down, and after two of those comes a plain update, so the best value never falls
// by more than rounding.
#pragma once

#include <vector>

#include "betastar/base/context.hpp"
#include "betastar/base/simd.hpp"

namespace betastar {

// Independent columns are separate problems that advance together; coupled ones are a single problem.
enum class Columns { kIndependent, kCoupled };

template <class Real>
class Accelerator {
 public:
  Accelerator(Index rows, Index width, Index memory, Columns columns, Context& context);

  // Takes a `point`, its `plain` update and its `value` in each column, and replaces the point with the next to try.
  // In each column, `metric` times the plain step must approximate the gradient of the value. A value within `slack` of
  // the best is taken as no worse. For coupled columns, a change in value below `noise` is judged from the slopes at
  // the two ends of the step instead, which stay accurate long after the values are lost to rounding.
  void advance(MatrixOf<Real>& point, const MatrixOf<Real>& plain, const RowVector& value, const RowVector& metric,
               const RowVector& slack, double noise = 0);

  // Whether the last point given became the column's best.
  bool accepted(Index column) const { return notes_(kRefusals, column) == 0; }

  const MatrixOf<Real>& best_point() const { return best_; }
  // For coupled columns, the squared length of the best point's plain step, in the metric.
  double residual() const { return (notes_.row(kGradientSq) * notes_.row(kMetric)).sum(); }
  // The plain update of a column's best point.
  Vector best_update(Index column) const;

  // `columns` must be padded.
  void keep_columns(const std::vector<Index>& columns);

 private:
  // Rows of `notes_`, which holds one number for each column.
  enum Note : Index { kValue, kRefusals, kScale, kMetric, kGradientSq, kFirstProduct };
  Index step_gradient(Index i) const { return kFirstProduct + i; }
  Index change_gradient(Index i) const { return kFirstProduct + memory_ + i; }
  Index usable(Index i) const { return kFirstProduct + 2 * memory_ + i; }
  Index step_change(Index i, Index j) const { return kFirstProduct + (3 + i) * memory_ + j; }
  Index change_change(Index i, Index j) const { return step_change(memory_ + std::min(i, j), std::max(i, j)); }
  Index slot(Index age_rank) const { return (pairs_ - held() + age_rank) % memory_; }
  Index history_stride() const { return 2 * memory_ * PackOf<Real>::size; }
  Index held() const { return std::min(pairs_, memory_); }

  RowVector measure(const MatrixOf<Real>& point, const MatrixOf<Real>& plain, const RowVectorOf<Real>& scale);
  void learn(const RowVector& products, const RowVector& value, const RowVector& scale, const RowVector& metric,
             const RowVector& slack, double noise);
  void choose_direction();
  void move(MatrixOf<Real>& point, const MatrixOf<Real>& plain, const RowVectorOf<Real>& scale);
  double work() const;

  Index memory_;
  bool coupled_;
  Context& context_;
  Index pairs_ = -1;  // none until the second point
  MatrixOf<Real> best_;
  MatrixOf<Real> gradient_;
  // Past steps and gradient changes, signed so that step . change is positive. All of one pack's lie together, in
  // single precision, because reading them is most of the cost.
  Eigen::ArrayXf history_;
  Matrix notes_;
  MatrixOf<Real> factors_;  // for `move`: the damping, then the multiples of the gradient, the steps and the changes
};

}  // namespace betastar
