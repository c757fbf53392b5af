// A sparse stand-in for a large dense table whose rows have their mass in a few cells, such as a language model's.
#pragma once

#include "betastar/table/table.hpp"

namespace betastar {

// The least cell of p(y|x) that counts as large, if a sample of the rows shows the table to be such a one.
std::optional<double> least_peak(const Table& table);

// The same rows with the same p(x). Each keeps its large cells, and has the rest of its mass in one more column.
// There is none unless that is far cheaper to search, and has nearly the same relevance.
std::optional<Table> prune(const Table& table, Context& context);

}  // namespace betastar
