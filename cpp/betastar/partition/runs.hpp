// The exact solver for two columns.
#pragma once

#include "betastar/partition/exact.hpp"

namespace betastar {

// Each cluster's score is linear in p(y|x) at an optimum, so with two columns the clusters are runs of sorted rows.
class Runs final : public ExactSolver {
 public:
  Runs(const Table& table, Index limit, Context& context);

  std::optional<Labels> solve(double beta) override;

 private:
  class Cutting;

  // Places at which a run may start, as columns. The rows are p(x,y) summed before the place and then after it, by y.
  using Places = Matrix;
  // The rows in blocks of one width. As they are sorted, the sums within a block lie on a convex curve, and so inside
  // the triangle of its two edges and an apex, where the tangents at the edges meet.
  struct Blocks {
    Index width;
    Places edges, apexes;
    Vector apex_shares;  // of the block's mass, before the apex
  };
  Blocks blocks_of(Index width, const Places& rows) const;

  const Table& table_;
  Context& context_;
  Index limit_;
  Index rows_;
  std::vector<Index> order_;
  Matrix channel_;  // in that order
  Vector masses_;
  std::vector<Blocks> levels_;  // from single rows, which have only edges, to the widest
};

}  // namespace betastar
