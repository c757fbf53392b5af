// Models of the surplus on a cell, for a table whose smaller alphabet has at most kMostLetters letters.
#pragma once

#include <memory>

#include "betastar/proofs/simplex.hpp"

namespace betastar::proofs {

// Its points are distributions over the rows, or over the columns if those are fewer.
std::unique_ptr<Landscape> make_landscape(const Table& table);

}  // namespace betastar::proofs
