// Proved upper bounds on beta*.
#pragma once

#include "betastar/table.hpp"

namespace betastar {

struct Proof {
  double upper;    // beta* <= upper
  Vector witness;  // empty, or a distribution over the rows met on the way whose ratio may beat `lower`
};

// The best bound on beta* that the budget buys, for a connected table with at least two rows and two columns.
// `lower` is the best ratio known and `correlation_sq` is rho^2. `certify` asks for the larger budget.
Proof prove_threshold(const Table& table, double lower, double correlation_sq, bool certify, Context& context);

}  // namespace betastar
