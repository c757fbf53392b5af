// Thick-restart Lanczos on the whitened table, whose top singular vector, sqrt(p_y), is projected out. Where the walk
// mixes slowly, Davidson's method takes over, which extends the same basis by preconditioned residuals.
#include "betastar/table/spectrum.hpp"

#include "betastar/base/eigenvalues.hpp"
#include "betastar/base/random.hpp"
#include "betastar/base/reduce.hpp"
#include "betastar/table/laplacian.hpp"
#include "betastar/table/pruning.hpp"
#include "betastar/table/relevance.hpp"

namespace betastar {
namespace {

constexpr Index kBasisSize = 24;
constexpr Index kKeptAtRestart = 8;
constexpr Index kStepsBetweenChecks = 4;
constexpr Index kMostSteps = 2000;
// The eigenvalue's relative error is about the square of the relative residual over the relative gap to the next one,
// and the residual itself at worst. A cheap table can afford to tell apart eigenvalues that all but coincide.
double enough_residual(const Table& table) { return table.stored() < 50000 ? 1e-11 : 1e-7; }

// Lanczos goes on until it has spent as much as a factor costs.
double step_cost(const Table& table) {
  return static_cast<double>((table.sparse() ? 30 : 10) * table.stored() + 600 * table.cols());
}

constexpr Index kPreconditionedBasisSize = 16;
constexpr Index kPreconditionedVectors = 4;
constexpr Index kMostPreconditionedSteps = 300;
constexpr double kTinyShift = 1e-13;
// The estimated errors, relative to 1 - the eigenvalue, at which the first vector and the others are good enough.
constexpr double kFineError = 1e-13;
constexpr double kRoughError = 1e-2;
// The first for a peaked table, where each step is a pass over all its cells.
constexpr double kCostlyError = 1e-10;

// An orthonormal basis, and the operator on it. Column 0 is the trivial vector.
class Subspace {
 public:
  Subspace(const Table& table, Context& context)
      : table_(table),
        context_(context),
        root_(table.p_y.sqrt()),
        inverse_root_(root_.inverse()),
        basis_(table.cols(), std::min(kBasisSize + 1, table.cols())),
        projected_(Eigen::MatrixXd::Zero(basis_.cols() - 1, basis_.cols() - 1)) {
    basis_.col(0) = root_.matrix().normalized();
  }

  // Returns whether it gave up because the walk mixes slowly.
  bool lanczos() {
    Random random(0);
    Eigen::VectorXd next = Eigen::VectorXd::NullaryExpr(table_.cols(), [&] { return random.symmetric(); });
    project_out(1, next);
    for (Index step = 1;; ++step) {
      next = append(next);
      // Taking off the two large parts first means that one full pass is enough.
      Eigen::VectorXd sizes = Eigen::VectorXd::Zero(size_ + 1);
      for (const Index k : {size_, size_ - 1}) {
        sizes[k] = basis_.col(k).dot(next);
        next -= sizes[k] * basis_.col(k);
      }
      sizes += orthogonalise(next);
      projected_.row(size_ - 1).head(size_) = sizes.tail(size_).transpose();

      const double remainder = next.norm();
      const bool full = size_ == projected_.rows();
      const bool exhausted = size_ == table_.cols() - 1 || remainder <= 1e-12 * projected_.diagonal().maxCoeff();
      if (!exhausted && !full && (size_ < 2 * kStepsBetweenChecks || size_ % kStepsBetweenChecks != 0)) continue;
      diagonalise();
      const double residual = remainder * std::abs(mixes_(size_ - 1, 0));
      if (exhausted || residual <= enough_residual(table_) * values_[0] || context_.out_of_time()) return false;
      if (full && table_.plain() && values_[0] > 1 - kSlowGap &&
          static_cast<double>(step) * step_cost(table_) >= factor_cost(table_))
        return true;
      if (step >= kMostSteps) return false;
      if (full) restart();
    }
  }

  // Lanczos on the factor's inverse, whose top vectors are near the table's and cost no pass over it. Returns whether
  // there are enough of them.
  bool guess(const LaplacianFactor& factor) {
    Random random(0);
    Eigen::VectorXd next = Eigen::VectorXd::NullaryExpr(table_.cols(), [&] { return random.symmetric(); });
    project_out(1, next);
    for (double before = 0; size_ < projected_.rows() && next.norm() > 1e-12 * before;) {
      basis_.col(++size_) = next = next.normalized();
      factor.smooth(next);
      before = next.norm();
      projected_.row(size_ - 1).head(size_) = orthogonalise(next).tail(size_).transpose();
    }
    diagonalise();
    return size_ >= kPreconditionedVectors;
  }

  void davidson(const LaplacianFactor& factor, double fine_error) {
    Eigen::MatrixXd images(table_.cols(), kPreconditionedBasisSize);
    const auto extend = [&](Eigen::VectorXd vector) {
      if (size_ == images.cols()) {
        images.leftCols(kKeptAtRestart) = mixed(images, kKeptAtRestart);
        restart();
      }
      orthogonalise(vector);
      Eigen::VectorXd image = append(vector);
      images.col(size_ - 1) = image;
      projected_.row(size_ - 1).head(size_) = project_out(size_ + 1, image).tail(size_).transpose();
    };
    Eigen::MatrixXd guesses = ritz_vectors(kPreconditionedVectors);
    size_ = 0;
    for (auto guess : guesses.colwise()) {
      factor.smooth(guess);
      extend(guess);
    }
    diagonalise();
    // Each vector in turn is made roughly right, and then the first exactly.
    for (Index step = 0, turn = 0;
         turn <= kPreconditionedVectors && step < kMostPreconditionedSteps && !context_.out_of_time(); ++step) {
      const Index k = turn % kPreconditionedVectors;
      Eigen::VectorXd residual = images.leftCols(size_) * mixes_.col(k);
      residual.noalias() -= basis_.middleCols(1, size_) * (values_[k] * mixes_.col(k));
      project_out(1, residual);
      Eigen::VectorXd correction = residual;
      factor.smooth(correction);
      const double gap = std::max(1 - values_[k], 1e-16);
      const double rounding = 1e-28 / gap;
      if (residual.dot(correction) <= (turn == kPreconditionedVectors ? fine_error : kRoughError) * gap + rounding) {
        ++turn;
        continue;
      }
      extend(std::move(correction));
      diagonalise();
    }
  }

  double top() const { return values_[0]; }
  Spectrum spectrum(Index count, bool mixes_slowly) const {
    const Index kept = std::min(count, size_);
    return {values_.head(kept).array().max(0.0).min(1.0), ritz_vectors(kept).array().colwise() / root_, mixes_slowly};
  }

 private:
  // Adds a vector that is orthogonal to the basis, and returns the operator's product with it.
  Eigen::VectorXd append(const Eigen::VectorXd& vector) {
    basis_.col(++size_) = vector * (1 / vector.norm());
    if (!table_.plain()) {
      // Of a conditional table, only the functions whose mean is 0 at each value of S count.
      const auto project = [&](const Vector& mass) { return table_.conditional() ? beyond_given(table_, mass) : mass; };
      const Vector by_row = table_.times(project(basis_.col(size_).array() * root_) / table_.p_y, context_);
      return project(table_.mix_rows(table_.p_x * by_row, context_)) * inverse_root_;
    }
    const Vector function = basis_.col(size_).array() * inverse_root_;
    const MatrixView w = table_.channel();
    const auto weight = [&](Index x) { return table_.p_x[x] * w.dot(x, function.data()); };
    return table_.mix_rows_by(weight, context_) * inverse_root_;
  }

  // Removes the parts of `vector` along the first `count` basis vectors, and returns their sizes.
  Eigen::VectorXd project_out(Index count, Eigen::VectorXd& vector) const {
    const double work = 4.0 * static_cast<double>(basis_.rows() * count);
    const auto slice = [&](Range part) { return basis_.block(part.begin, 0, part.size(), count); };
    const Eigen::VectorXd sizes = sum_parts(context_, basis_.rows(), work, count, [&](Range part, double* total) {
      for (Index k = 0; k < count; ++k) total[k] = slice(part).col(k).dot(vector.segment(part.begin, part.size()));
    });
    for_parts(context_, basis_.rows(), work,
              [&](Range part) { vector.segment(part.begin, part.size()).noalias() -= slice(part) * sizes; });
    return sizes;
  }

  // The same for the whole basis, repeated while it takes most of the vector away.
  Eigen::VectorXd orthogonalise(Eigen::VectorXd& vector) const {
    Eigen::VectorXd sizes = Eigen::VectorXd::Zero(size_ + 1);
    for (double before = kInfinity; vector.squaredNorm() < 0.25 * before;) {
      before = vector.squaredNorm();
      sizes += project_out(size_ + 1, vector);
    }
    return sizes;
  }

  void diagonalise() {
    mixes_ = projected_.topLeftCorner(size_, size_);
    values_.resize(size_);
    solve_symmetric_eigenproblem(size_, mixes_.data(), values_.data());
    mixes_.rowwise().reverseInPlace();
    values_.reverseInPlace();
  }

  // The first columns of `vectors`, mixed as the basis is for the best `count` eigenvectors.
  Eigen::MatrixXd mixed(const Eigen::Ref<const Eigen::MatrixXd>& vectors, Index count) const {
    Eigen::MatrixXd result(vectors.rows(), count);
    for_parts(context_, vectors.rows(), static_cast<double>(vectors.rows() * size_ * count), [&](Range part) {
      result.middleRows(part.begin, part.size()).noalias() =
          vectors.block(part.begin, 0, part.size(), size_) * mixes_.leftCols(count);
    });
    return result;
  }
  Eigen::MatrixXd ritz_vectors(Index count) const { return mixed(basis_.middleCols(1, size_), count); }

  void restart() {
    basis_.middleCols(1, kKeptAtRestart) = ritz_vectors(kKeptAtRestart);
    projected_.setZero();
    projected_.diagonal().head(kKeptAtRestart) = values_.head(kKeptAtRestart);
    size_ = kKeptAtRestart;
  }

  const Table& table_;
  Context& context_;
  Vector root_;
  Vector inverse_root_;
  Eigen::MatrixXd basis_;
  Index size_ = 0;  // without the trivial vector
  Eigen::MatrixXd projected_;
  Eigen::MatrixXd mixes_;   // its eigenvectors,
  Eigen::VectorXd values_;  // and their values, which descend
};

}  // namespace

Spectrum top_correlations(const Table& table, Index count, Context& context) {
  if (least_peak(table)) {
    const LaplacianFactor factor(table, kTinyShift, context);
    Subspace guessed(table, context);
    if (guessed.guess(factor)) {
      guessed.davidson(factor, kCostlyError);
      return guessed.spectrum(count, guessed.top() > 1 - kSlowGap);
    }
  }
  Subspace subspace(table, context);
  const bool mixes_slowly = subspace.lanczos();
  if (mixes_slowly) subspace.davidson(LaplacianFactor(table, kTinyShift, context), kFineError);
  return subspace.spectrum(count, mixes_slowly);
}

}  // namespace betastar
