// The ascent of the ratio on a table so small that a sweep's set-up would cost more than its arithmetic.
#pragma once

#include "betastar/threshold/ascent.hpp"

namespace betastar {

bool suits_small_ascent(const Table& table, const AscentPlan& plan);

// As multistart_ascent, which takes over any start that is slow to come to rest.
std::vector<Peak> small_ascent(Sweep& sweep, const Starts& starts, const AscentPlan& plan);

}  // namespace betastar
