// A sparse stand-in for a large dense table whose rows have their mass in a few cells, such as a language model's.
#pragma once

#include "betastar/table/table.hpp"

namespace betastar {

// The least cell of p(y|x) that counts as large, and about how many there are.
struct Peaks {
  double least;
  double cells;
};
// There are none unless the table is such a one.
std::optional<Peaks> peaks_of(const Table& table);

// The same rows with the same p(x). Each keeps its large cells, and has the rest of its mass in one more column.
// There is none unless that is far cheaper to search, and has nearly the same relevance.
std::optional<Table> prune(const Table& table, Context& context);

}  // namespace betastar
