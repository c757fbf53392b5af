// Branch and bound for beta* over the distributions on a small alphabet, be it X or Y.
#pragma once

#include <array>

#include "betastar/proofs.hpp"

namespace betastar::proofs {

inline constexpr Index kMostLetters = 6;

// A vector over the small alphabet, with zeros up to a whole number of packs.
using Small = Eigen::Array<double, 8, 1>;

// A simplex of distributions, seen from a point inside it.
struct Cell {
  Small centre;                             // less the marginal
  std::array<Small, kMostLetters> corners;  // less the marginal and the centre
};

// A quadratic on a cell. Where the corners have weights l it is value + sum l_i slope_i + sum l_i l_j form_ij.
struct Quadratic {
  using Form = Eigen::Array<double, kMostLetters, kMostLetters>;
  double value = 0;
  Small slope = Small::Zero();
  Form form = Form::Zero();  // only the lower triangle is used
};

// What the search asks of a table. The surplus is D(rW || p_y) - beta D(r || p_x), at the best r for a given point.
class Landscape {
 public:
  virtual ~Landscape() = default;

  struct Survey {
    enum Verdict { kNegative, kBelowModel, kUnknown };
    Verdict verdict = kUnknown;  // about the surplus on the whole cell
    Quadratic model;
    double ratio = 0;  // that of witness(), or zero
  };

  virtual Survey survey(const Cell& cell, double beta) = 0;

  // The distribution over the rows that the latest survey looked at.
  virtual Vector witness() const = 0;
};

// Tries to prove that beta* is within 1e-4 of the best ratio, and otherwise lowers `upper` as far as the budget allows.
Proof prove_on_simplex(Landscape& landscape, const Vector& marginal, double lower, double upper, double most_cells,
                       Context& context);

}  // namespace betastar::proofs
