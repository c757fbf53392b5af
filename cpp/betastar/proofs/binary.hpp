// beta* to about 1e-9 where one alphabet has two letters.
#pragma once

#include "betastar/proofs.hpp"

namespace betastar::proofs {

Proof prove_two_rows(const Table& table, double lower, Context& context);

// For a table with more than two rows.
Proof prove_two_columns(const Table& table, double lower, Context& context);

}  // namespace betastar::proofs
