#include "betastar/proofs.hpp"

#include <algorithm>

#include "betastar/proofs/channel_bounds.hpp"

namespace betastar {

Proof prove_threshold(const Table& table, double lower, double correlation_sq, bool certify, Context& context) {
  const double budget = certify ? 5e8 : std::min(4e3 + 16.0 * table.stored(), 5e5);
  return {std::max({lower, correlation_sq, proofs::channel_bound(table, budget, context)}), {}};
}

}  // namespace betastar
