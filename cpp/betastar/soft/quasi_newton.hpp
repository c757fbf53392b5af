// L-BFGS over a mixture, with the plain update as its preconditioned gradient.
//
// Unlike Anderson acceleration it is not drawn to saddle points, and the trivial encoder is often one. A proposal that
// lowers the value is turned down, and after two of those comes a plain update, so the best value never falls by more
// than rounding.
#pragma once

#include <optional>
#include <vector>

#include "betastar/kernels/state.hpp"
#include "betastar/soft/policy.hpp"

namespace betastar {

// Column `from` takes the place of column `to`, and is cleared.
struct ColumnMove {
  Index from;
  Index to;
};

// A point has a column for each cluster: its square-root decoder, and in the last row its weight.
template <class Real>
class QuasiNewton {
 public:
  using State = MatrixOf<Real>;
  // Turns a gradient into a step, in place.
  using Preconditioner = FunctionRef<void(State&)>;

  explicit QuasiNewton(Context& context) : context_(context) {}

  // The value changes by the sum of metric * step * gradient. Row 0 is for the decoders, and row 1 for the weights.
  State metric;
  State best;
  State gradient;  // at the best point

  // Learns from a trial, takes it as the best if it is no worse, and returns its gain or nothing. A change in value
  // below `noise` is judged from the slopes at the two ends of the step, which outlast the values. The two arguments
  // are left as scratch space.
  std::optional<double> judge(State& trial, State& slope, double value, double noise);
  // Whether the next trial must be the plain update, which will be accepted unseen.
  bool needs_plain_step() const { return refusals_ >= 2; }
  // Sets the step from the best point, and returns the gain that it promises.
  double propose(State& step, Preconditioner precondition);

  // Takes the next trial as a fresh start.
  void restart();
  // Forgets the past steps of one column.
  void forget(Index column);
  // Applies the moves in order, and narrows every state to `width`.
  void rearrange(const std::vector<ColumnMove>& moves, Index width);

 private:
  struct Pair {
    State step;
    State change;  // in the gradient, signed so that step . change is positive
    // This step times its own change and that of each later pair, in the metric of that pair's time.
    std::array<double, policy::kHistory> with_changes;
  };

  template <std::size_t Count, class Cell>
  std::array<double, Count> sum_cells(const Cell& cell) const;
  template <int Count>
  double propose_from(State& step, Preconditioner precondition);

  Context& context_;
  std::vector<Pair> pairs_;  // oldest first
  State scratch_;
  double value_ = -kInfinity;
  Index refusals_ = 0;
};

}  // namespace betastar
