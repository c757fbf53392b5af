#include "betastar/row_groups.hpp"

#include <algorithm>
#include <cmath>

#include "betastar/state.hpp"

namespace betastar {
namespace {

// In Bhattacharyya's coefficient. A start from one row also finds the rows that overlap it more than this.
constexpr double kMostOverlap = 0.5;
constexpr double kLeastUnlikeShare = 0.15;
constexpr int kUnevenStarts = 2;
// The share of p(y) in a start, without which its zeros could not grow.
constexpr double kBlend = 0.003;

}  // namespace

RowGroups::RowGroups(const Table& table) : table_(table), groups_(table.cols()) {
  const MatrixView w = table.channel();
  for (Index x = 0; x < table.rows(); ++x) {
    w.for_row(x, [&](Index y, double value) {
      auto& members = groups_[y].members;
      const double mass = table.p_x[x] * value;
      if (mass <= members.back().mass) return;
      const auto place = std::ranges::find_if(members, [&](const Member& member) { return member.mass < mass; });
      std::shift_right(place, members.end(), 1);
      *place = {x, mass};
    });
  }
  std::erase_if(groups_, [](const Group& group) { return group.members[1].mass == 0; });
}

bool RowGroups::add_starts(Index count, double beta, Random& random, StartList& starts) {
  Vector waits(std::ssize(groups_));
  for (Index i = 0; i < waits.size(); ++i) waits[i] = std::log(random.uniform()) / groups_[i].members[1].mass;
  std::vector<Index> drawn = largest(waits, count);
  const auto least = kLeastUnlikeShare * static_cast<double>(drawn.size());
  std::erase_if(drawn, [&](Index i) { return !has_unlike_rows(groups_[i]); });
  if (static_cast<double>(drawn.size()) <= least) return false;
  for (const Index i : drawn) {
    starts.add([this, i] { return decoder_of(groups_[i], std::nullopt); }, beta);
    for (int again = 0; again < kUnevenStarts; ++again)
      starts.add([this, i, seed = random.bits()] { return decoder_of(groups_[i], Random(seed)); }, beta);
  }
  return true;
}

bool RowGroups::has_unlike_rows(Group& group) const {
  const auto row = [&](int rank) {
    return blended_row(table_, group.members[rank].row, Vector::Zero(table_.cols()), 0);
  };
  if (!group.unlike) group.unlike = (row(0) * row(1)).sqrt().sum() < kMostOverlap;
  return *group.unlike;
}

// The rows mixed as they share the column. Random weights are so uneven that they pick out a few.
Vector RowGroups::decoder_of(const Group& group, std::optional<Random> random) const {
  Vector mix = Vector::Zero(table_.cols());
  for (const Member& member : group.members) {
    const double favour = random ? std::pow(std::log(random->uniform()), 2) : 1;
    table_.channel().add_row(member.row, favour * (member.mass / group.members[0].mass), mix.data());
  }
  return mix * (1 / mix.sum()) + kBlend * table_.p_y;
}

}  // namespace betastar
