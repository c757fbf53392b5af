// The Blahut-Arimoto update, and what can be read off the encoder that a state defines.
#pragma once

#include <optional>

#include "betastar/kernels/sweep.hpp"

namespace betastar {

// The objective is I(Z;Y) - beta * (H(Z) - alpha * H(Z|X)), for positive beta and alpha.
struct Tradeoff {
  double beta;
  double alpha = 1;
};

// An encoder in the form that takes no |X|-by-K storage: q(z|x) is the softmax of the scores that `state`, a
// |Y|-by-K matrix q(y,z), gives each row at `tradeoff`.
struct SoftEncoder {
  Matrix state;
  Tradeoff tradeoff;
  Index clusters() const { return state.cols(); }
};

struct Information {
  double rate = 0;
  double relevance = 0;
  double entropy = 0;  // H(Z)
  double objective(Tradeoff at) const { return relevance - at.beta * (at.alpha * rate + (1 - at.alpha) * entropy); }
};

template <class Real>
class IterationOf {
 public:
  using Step = typename SweepOf<Real>::Step;

  // What an update reports besides the next state.
  struct Extras {
    Vector* log_norm = nullptr;             // log N(x)
    double* conditional_entropy = nullptr;  // H(Z|X)
    const Step* inspect = nullptr;          // sees each block of p(x) q(z|x), and may add to `inspect_sums` sums
    Index inspect_sums = 0;
  };

  IterationOf(const Table& table, Context& context) : sweep_(table, context) {}

  SweepOf<Real>& sweep() { return sweep_; }
  const Table& table() const { return sweep_.table(); }
  Context& context() const { return sweep_.context(); }
  Tradeoff tradeoff() const { return tradeoff_; }
  Index width() const { return bias_.size(); }

  // Sets the encoder for the next updates from the roots of decoders and their weights.
  void set_roots(MatrixOf<Real>& roots, const RowVector& log_weights, Tradeoff tradeoff);

  // Sets *next, if given, to the encoder's padded q(y,z). Returns Phi, a lower bound on the encoder's objective.
  double update(MatrixOf<Real>* next, const Extras& extras);
  double update(MatrixOf<Real>* next) { return update(next, {}); }
  auto inspected() const { return sweep_.sums().tail(sweep_.sums().size() - kOwnSums); }
  // Minus the slope of that update's Phi in beta, for alpha = 1: the mean of log(q(z|x) / weight).
  double rate_of_update(const MatrixOf<Real>& next) const;
  // The figures of the encoder that the last update made `next` from, with no further pass over the table. There are
  // none where rounding would spoil them.
  std::optional<Information> information_of_update(const Matrix& next) const
    requires(!kSingle<Real>);

 protected:
  static constexpr Index kOwnSums = 8;

  SweepOf<Real> sweep_;
  Tradeoff tradeoff_{1};
  MatrixOf<Real> scores_;
  RowVector bias_;
};

// Encoders are held and measured in double precision, with their zeros exact.
class Iteration : public IterationOf<double> {
 public:
  using IterationOf::IterationOf;

  // Sets the encoder for the next updates from a padded q(y,z).
  void set_state(const Matrix& state, Tradeoff tradeoff);

  // Shows `step` each block of the logits of the encoder that was set.
  void visit_logits(Step step) { sweep_.run(&scores_, bias_, 0, step, nullptr); }

  // Measures an encoder, and sets *joint, if given, to its |Y|-by-K q(y,z).
  Information measure(const SoftEncoder& encoder, Matrix* joint = nullptr);
};

// q(y,z) for an encoder with one row for each of the caller's rows.
Matrix joint_of_encoder(const Table& table, const MatrixView& encoder, Context& context);

// The information in any such encoder.
Information measure_encoder(const Table& table, const MatrixView& encoder, Context& context);

// Writes the encoder, with one row for each of the caller's rows; an empty row gets q(z).
void write_encoder(const Table& table, const SoftEncoder& encoder, double* out, Context& context);

// The encoder after `iterations` plain updates, at least one, from the state q(y,z). On return, `iterations` is the
// number made, which is lower only if time ran out.
SoftEncoder blahut_arimoto(const Table& table, const Matrix& state, Tradeoff tradeoff, Index& iterations,
                           Context& context);

}  // namespace betastar
