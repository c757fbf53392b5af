// Merging a cluster into its nearest neighbour: what it would gain, and doing it.
#pragma once

#include <span>

#include "betastar/kernels/iteration.hpp"
#include "betastar/model/mixture.hpp"

namespace betastar {

struct Merge {
  Index lighter;
  Index heavier;
  double gain = 0;  // exact, and additive over separate pairs
  double rate = 0;  // that it saves, for alpha = 1
};

// Pairs each of the clusters with its nearest neighbour, where their squared distance is below its `reach`.
template <class Real>
std::vector<Merge> nearest_pairs(const MatrixOf<Real>& sqrt_decoders, const RowVector& weights, const RowVector& reach,
                                 const Table& table, Context& context);

// What one update shows about the clusters.
struct Survey {
  double bound;
  RowVector overlap;  // the mean of q(z|x)^2
};

// Updates `mass` from the iteration's encoder, and sets the gain of each merge. If given, `joint` gets p(x) q(z|x).
template <class Real>
Survey survey(IterationOf<Real>& iteration, MatrixOf<Real>& mass, std::span<Merge> merges, Vector* log_norm = nullptr,
              MatrixOf<float>* joint = nullptr);

// Keeps up to `most` separate pairs that gain at least `least_gain`, best first.
void choose_merges(std::vector<Merge>& merges, Index clusters, double least_gain, Index most);

// Makes one update, and keeps a sample of the clusters in proportion to the share of their rows that they hold. Those
// shares sum to about the number of clusters that are distinct at this beta. `turn`, in (0, 1), picks the sample.
Mixture thin_out(const Table& table, Mixture mixture, double beta, double turn, Context& context);

// Merges the cheapest pairs of neighbouring clusters until `count` are left.
Mixture merge_down(Iteration& iteration, const Mixture& mixture, Tradeoff tradeoff, Index count);

}  // namespace betastar
