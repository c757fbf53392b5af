// Where the hull of the optima reaches a given rate, cost or relevance.
#pragma once

#include "betastar/curve/hull.hpp"
#include "betastar/solver/solver.hpp"

namespace betastar {

struct Crossing {
  Point optimum;  // at the slope of the hull there; its iterations are those of the whole search
  // Either an encoder that meets the target and is as good as the optimum, or the ends of a straight stretch.
  std::optional<Point> hit;
  Point low;
  Point high;
};

// Refines the hull around the target, which must lie beyond its first point. Past its last, the hit is that point.
// With `rough_first`, cheaper solves first find the neighbourhood.
Crossing find_crossing(Solver& solver, Hull& hull, const Target& target, bool rough_first);

// A nudge of an optimum may lose this share of the tolerance. More would save steps, at that cost to the answer.
inline constexpr double kNudgeLoss = 0.1;

// Sharpens or softens an encoder, by a factor of at most exp(reach), until it meets the target from the allowed side.
// For an optimum, that costs the objective only the square of the change. There is none that costs more
// than `most_loss`.
std::optional<Point> nudge(Solver& solver, const Point& point, const Target& target, double reach,
                           double most_loss = kInfinity);

}  // namespace betastar
