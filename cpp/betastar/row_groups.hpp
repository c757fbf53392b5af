// Small groups of unlike rows that share a column. Such a group can be worth a cluster that no one row leads to.
#pragma once

#include <array>
#include <optional>

#include "betastar/starts.hpp"

namespace betastar {

class RowGroups {
 public:
  explicit RowGroups(const Table& table);

  // Adds a few starts for each of up to `count` columns, drawn in favour of heavy groups. If hardly any of them has
  // unlike rows, it adds none and returns false.
  bool add_starts(Index count, double beta, Random& random, StartList& starts);

 private:
  struct Member {
    Index row = 0;
    double mass = 0;  // p(x, y)
  };
  struct Group {
    std::array<Member, 8> members;  // the column's heaviest cells, in order
    std::optional<bool> unlike;     // of the first two rows, once it is needed
  };

  bool has_unlike_rows(Group& group) const;
  Vector decoder_of(const Group& group, std::optional<Random> random) const;

  const Table& table_;
  std::vector<Group> groups_;
};

}  // namespace betastar
