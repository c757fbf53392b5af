// The point of the frontier at a given rate or relevance.
#pragma once

#include "betastar/solver.hpp"

namespace betastar {

enum class Target {
  kRate,       // the most relevance at no more than this rate
  kRelevance,  // the least rate with at least this relevance
};

Point solve_for(Solver& solver, Target target, double amount);

}  // namespace betastar
