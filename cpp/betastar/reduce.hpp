// Parallel sums whose bits do not depend on the number of threads.
#pragma once

#include <algorithm>

#include "betastar/context.hpp"

namespace betastar {

inline constexpr Index kMostParts = 64;

// How many parts to cut `items` into, given the work in all and the least that a part should hold. It is a power of
// two, which shares evenly among the usual numbers of threads.
inline Index part_count(Index items, double work, double least_work) {
  Index parts = 1;
  while (2 * parts <= std::min(items, kMostParts) && work >= 2 * static_cast<double>(parts) * least_work) parts *= 2;
  return parts;
}

// Calls body(range) over parts of `items`.
template <class Body>
void for_parts(Context& context, Index items, double work, const Body& body) {
  const Index parts = part_count(items, work, 1e5);
  context.parallel_for(parts, work, [&](Index part, int) { body(share(items, parts, part)); });
}

// Calls body(range, tally) over parts of `items`, each with `size` zeros to add into, and returns the sum of those.
template <class Body>
RowVector sum_parts(Context& context, Index items, double work, Index size, const Body& body) {
  const Index parts = part_count(items, work, std::max(1e5, 64.0 * static_cast<double>(size)));
  RowVector total = RowVector::Zero(size);
  if (parts == 1) {
    context.parallel_for(1, work, [&](Index, int) { body(Range{0, items}, total.data()); });
    return total;
  }
  Matrix tallies(parts, ceil_div(size, 16) * 16 + 8);  // no two parts share a cache line
  context.parallel_for(parts, work, [&](Index part, int) {
    tallies.row(part).setZero();
    body(share(items, parts, part), &tallies(part, 0));
  });
  for (Index part = 0; part < parts; ++part) total += tallies.row(part).head(size);
  return total;
}

}  // namespace betastar
