// Where searches for a witness begin. No one family of starts finds every optimum.
#pragma once

#include "betastar/random.hpp"
#include "betastar/spectrum.hpp"
#include "betastar/witness.hpp"

namespace betastar {

// Collects decoders, which need not be normalised, as Starts.
class StartList {
 public:
  explicit StartList(const Table& table) : table_(table) {}

  void add(const Vector& decoder, double beta) { add_root((decoder / decoder.sum()).sqrt(), beta); }
  void add_root(Vector root, double beta);
  // Row x of W, with a share `blend` of `background` so that its zeros can grow.
  void add_row(Index x, const Vector& background, double blend, double beta);

  Index size() const { return std::ssize(roots_); }
  Starts take(Range which) const;
  Starts all() const { return take({0, size()}); }

 private:
  const Table& table_;
  std::vector<Vector> roots_;
  std::vector<double> betas_;
};

// The ratio of the point mass on each row.
Vector point_mass_ratios(const Table& table);

// About `count` starts: the best point masses and posteriors, tilts along the top correlations, and random ones.
StartList threshold_starts(Sweep& sweep, const Spectrum& spectrum, Index count, Random& random);

}  // namespace betastar
