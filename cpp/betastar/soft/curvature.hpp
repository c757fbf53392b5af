// Newton's step within the directions in which the plain update is slow.
//
// Where clusters overlap, as along a continuum, weight can flow between them and they can slide along at almost no
// cost. So this takes the exact curvature in two coordinates for each cluster: its weight, and a move towards its
// nearest neighbour. It only shapes a step, so single precision is enough.
#pragma once

#include "betastar/kernels/state.hpp"

namespace betastar {

class Curvature {
 public:
  // What an update shows at a point, for each cluster.
  struct Clusters {
    std::vector<Index> neighbours;
    RowVector weights;
    RowVector held;        // the mean of q(z|x) over its own rows
    RowVector imbalances;  // |c - 1|
  };

  // The cost of `fit`, in updates.
  static double cost(const Table& table, Index clusters);

  // `joint` is p(x) q(z|x). It and `sqrt_decoders` are padded.
  void fit(const Table& table, MatrixOf<float> joint, MatrixOf<float> sqrt_decoders, const Clusters& clusters,
           double beta, Context& context);
  bool fitted() const { return count_ > 0; }
  void clear() { count_ = 0; }

  // Turns a gradient into a step. Its last row is for the weights themselves.
  template <class Real>
  void solve(MatrixOf<Real>& gradient, Context& context) const;

 private:
  bool factorise(const MatrixOf<float>& hessian);

  Index count_ = 0;
  double damping_ = 0.04;          // of the last fit
  MatrixOf<float> directions_;     // of unit length, among square-root decoders
  MatrixOf<float> upper_, lower_;  // Cholesky's factor and its transpose, with zeros for the diagonal
  RowVectorOf<float> inverse_pivots_;
  RowVector weights_;
  RowVector scales_;  // of the coordinates: the moves, and then the relative weights
};

}  // namespace betastar
