// The ascent of one witness that lies on a few rows, at a cost that follows those rows and not the table. It grows from
// a seed by recruiting the rows that share its columns.
#pragma once

#include "betastar/base/random.hpp"
#include "betastar/threshold/sharp_cells.hpp"

namespace betastar {

// With a beta, the value is D(rW || p_y) - beta D(r || prior), which is at most beta log c(rW) for a prior of p(x) /
// N(x). With none it is their ratio.
struct LocalGoal {
  const Vector& log_prior;
  std::optional<double> beta = {};
  double to_beat = 0;
};

// The ratio whose odds, ratio / (1 - ratio), are less by this share. Odds suit both a small ratio and one near 1.
inline double lower_by_odds(double ratio, double share) { return (1 - share) * ratio / (1 - share * ratio); }

struct LocalPeak {
  struct Member {
    std::int32_t row;
    float weight;
  };
  double value = -kInfinity;
  std::vector<Member> members;  // heaviest first
};

// Scratch space for one thread.
class LocalAscent {
 public:
  LocalAscent(const Table& table, const SharpCells& cells);

  // The best point of an ascent that recruits up to `recruitings` times. Adds to `work`, in the units of sweep_cost.
  LocalPeak run(Index seed, const LocalGoal& goal, Index recruitings, Random random, double& work);

 private:
  struct Candidate {
    std::int32_t row;
    double drive;
  };

  void load();
  void unload();
  void evaluate(const LocalGoal& goal);
  void move(const LocalGoal& goal);
  double recruit(const LocalGoal& goal, Random& random);

  const Table& table_;
  const SharpCells& cells_;
  MatrixView w_;
  std::vector<std::int32_t> column_place_;  // in `columns_`, or -1
  std::vector<std::int32_t> row_place_;     // in `candidates_`, or -1

  // For each member. The arrays of numbers have room for whole packs.
  std::vector<std::int32_t> rows_;
  Vector log_weights_, weights_, fits_, self_shares_;
  // For each column that a member has a cell in, and for each such cell.
  std::vector<std::int32_t> columns_;
  Vector p_, decoder_, scores_, inverses_;
  std::vector<std::int32_t> cell_places_;

  std::vector<Candidate> candidates_;
  std::vector<std::int32_t> link_candidates_;
  Vector link_cells_, link_terms_;

  double value_ = 0;
  double beta_ = 0;
  double level_ = 0;  // D(rW || p_y) - beta D(r || prior)
  double work_ = 0;
};

}  // namespace betastar
