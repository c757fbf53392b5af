// The search for one more cluster: many starts climb together, one in each column of a sweep.
//
// A decoder q gives r(x) proportional to p(x) exp(W_x . log(q / p_y) / beta) / N(x), and rW is the next decoder. With
// N = 1 this finds witnesses for beta*; with a solution's N it finds the decoders that would improve that solution.
#pragma once

#include <vector>

#include "betastar/kernels/sweep.hpp"
#include "betastar/table/laplacian.hpp"

namespace betastar {

// A witness is faint when D(r || p_x) is below this: it lies just beside the trivial point.
inline constexpr double kFaintCost = 5e-3;

// Decoders as square roots, one in each row, and the beta at which each takes its first step.
struct Starts {
  Matrix sqrt_decoders;
  RowVector beta;
  std::vector<Index> hits = {};  // how many earlier starts each stands for, if not one
};

struct AscentPlan {
  enum class Goal {
    kRatio,  // D(rW || p_y) / D(r || p_x), with each column's beta following its ratio
    kPrice,  // beta log c(q), against `log_norm`
  };
  Goal goal;
  double beta = 0;
  const Vector* log_norm = nullptr;
  const Matrix* known = nullptr;            // for a price, the solution's own roots
  const RowVector* known_values = nullptr;  // and their values
  double caution = 0;  // the largest fourth-order term allowed for around one of them, in units of 1 / beta

  double tolerance;  // a column rests after a few steps that gain less, in units of beta, or of nats for a price
  double horizon;    // a column is dropped if this many steps at its recent pace would leave it behind
  Index most_steps;
  Index grace = 0;                // steps before any column is dropped as behind
  double to_beat = 0;             // what "behind" means; for a ratio, the leader raises it
  double stop_above = kInfinity;  // the whole ascent ends once a ratio passes this
  double trivial_ratio = 0;       // a column below this that has come near p_x, and is coming nearer, is behind
  const LaplacianFactor* preconditioner = nullptr;  // for a ratio, on a table that mixes slowly
  double* done = nullptr;  // if given, the share of the job that is done, which it raises and reports
};

struct Peak {
  double value = -kInfinity;
  double relevance = 0;    // D(rW || p_y)
  double cost = 0;         // D(r || p_x)
  double log_weight = 0;   // for a price, one Newton step towards the weight that the decoder deserves
  double lead = 0;         // for a price, the value less that of the nearest known decoder
  double distance = 0;     // and the squared distance between their roots
  bool cut_short = false;  // it was still rising when the steps or the time ran out
  Index hits = 1;          // the starts that led here
  Vector sqrt_decoder;

  double ratio() const { return relevance / cost; }
};

// Where the starts ended, best first, without those that met a better one or fell back to the trivial point.
// Single precision sorts them out where it can, and those whose verdict it leaves in doubt go on in double precision.
std::vector<Peak> multistart_ascent(Sweep& sweep, const Starts& starts, const AscentPlan& plan);

}  // namespace betastar
