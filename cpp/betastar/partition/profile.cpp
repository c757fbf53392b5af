#include "betastar/partition/profile.hpp"

#include <bit>

#include "betastar/partition/policy.hpp"

namespace betastar {
namespace {

// A hash table is a quarter to half full, so an array of this many times its cells is about as large.
constexpr Index kDenseFactor = 6;
// Reading through a cluster's cells is this many times quicker than looking one up.
constexpr Index kLookUpFactor = 10;
// What a subtraction leaves below this share of the mass taken away is rounding.
constexpr double kResidue = 1e-14;

}  // namespace

Index Profile::place_of(std::int32_t y) const {
  const auto mask = static_cast<std::uint64_t>(cells_.size - 1);
  std::uint64_t place = (static_cast<std::uint64_t>(y) * 0x9E3779B97F4A7C15ULL >> 32) & mask;
  while (keys_[place] != y && keys_[place] >= 0) place = (place + 1) & mask;
  return static_cast<Index>(place);
}

double Profile::look_up(std::int32_t y) const {
  if (!keys_.empty()) return masses_[place_of(y)];
  const std::int32_t* end = cells_.columns + cells_.size;
  const std::int32_t* found = std::lower_bound(cells_.columns, end, y);
  return found != end && *found == y ? cells_.scale * cells_.values[found - cells_.columns] : 0;
}

void Profile::reserve(Index more, Index cols) {
  if (!masses_.empty() && (keys_.empty() || 2 * (used_ + more) <= cells_.size)) return;
  const Profile old = std::exchange(*this, Profile());
  Index needed = more;
  old.cells_.for_each([&](Index, double) { ++needed; });
  if (kDenseFactor * needed < cols) keys_.assign(std::bit_ceil(static_cast<std::uint64_t>(5 * needed / 2 + 1)), -1);
  masses_.assign(keys_.empty() ? cols : std::ssize(keys_), 0);
  cells_ = {keys_.empty() ? nullptr : keys_.data(), masses_.data(), std::ssize(masses_)};
  old.cells_.for_each([&](Index y, double mass) {
    const Index place = keys_.empty() ? y : place_of(static_cast<std::int32_t>(y));
    if (!keys_.empty()) keys_[place] = static_cast<std::int32_t>(y), ++used_;
    masses_[place] = mass;
  });
}

void Profile::add(const Cells& cells, Index cols, float* copy, Index stride) {
  reserve(cells.scale > 0 ? cells.size : 0, cols);
  const auto update = [copy, stride](Index y, double& mass, double change) {
    const double sum = mass + change;
    mass = sum * static_cast<double>(sum > -kResidue * change);  // with no branch to mispredict
    if (copy != nullptr) copy[y * stride] = static_cast<float>(mass);
  };
  if (keys_.empty()) return cells.for_each([&](Index y, double change) { update(y, masses_[y], change); });
  cells.for_each([&](Index y, double change) {
    const Index place = place_of(static_cast<std::int32_t>(y));
    if (keys_[place] < 0 && change > 0) keys_[place] = static_cast<std::int32_t>(y), ++used_;
    update(y, masses_[place], change);
  });
}

void Probe::load(const Cells& cells, double weight) {
  cells_ = cells;
  weight_ = weight;
  spread_ = false;
  if (std::ssize(mine_) < cells.size + Pack::size) theirs_ = mine_ = std::vector<double>(2 * cells.size + Pack::size);
}

void Probe::load(const Profile& profile, double weight, bool sparse) {
  if (!sparse) return load(profile.cells(), weight);
  const Cells& cells = profile.cells();
  if (std::ssize(values_) <= cells.size) columns_.resize(cells.size + 1), values_.resize(cells.size + 1);
  Index count = 0;
  for (Index i = 0; i < cells.size; ++i) {
    columns_[count] = cells.columns != nullptr ? cells.columns[i] : static_cast<std::int32_t>(i);
    values_[count] = cells.values[i];
    count += cells.values[i] > 0 ? 1 : 0;
  }
  work += static_cast<double>(cells.size);
  load({columns_.data(), values_.data(), count, cells.scale}, weight);
}

const double* Probe::by_column() {
  if (!std::exchange(spread_, true)) {
    by_column_.resize(cols_ + 1);
    for (const Index y : spread_columns_) by_column_[y + 1] = 0;
    spread_columns_.assign(cells_.columns, cells_.columns + cells_.size);
    for (Index i = 0; i < cells_.size; ++i) by_column_[cells_.columns[i] + 1] = cells_.values[i];
  }
  return by_column_.data() + 1;
}

double Probe::shared_with(const Profile& profile, bool inside) {
  const Cells& other = profile.cells();
  if (other.size == 0) return 0;
  const double* mine = cells_.values;
  const double* theirs = theirs_.data();
  double their_scale = other.scale;
  Index count = cells_.size;
  const auto pair_up = [&](Index size, const auto& pair) {
    mine = mine_.data();
    count = 0;
    // The pairs are marked first. Storing each at a place that depends on the last would hold up every load.
    for (Index first = 0; first < size; first += kMarks) {
      std::uint64_t marks = 0;
      for (Index i = std::min(kMarks, size - first); i-- > 0;) {
        const auto [a, b] = pairs_[i] = pair(first + i);
        marks = 2 * marks + (std::min(a, b) > 0 ? 1 : 0);
      }
      for (; marks != 0; marks &= marks - 1, ++count)
        std::tie(mine_[count], theirs_[count]) = pairs_[std::countr_zero(marks)];
    }
  };
  if (cells_.columns == nullptr) {
    theirs = other.values;
  } else if (other.columns == nullptr) {
    for (Index i = 0; i < count; ++i) theirs_[i] = other.values[cells_.columns[i]];
  } else if (other.size <= kLookUpFactor * cells_.size) {
    const double* spread = by_column();
    pair_up(other.size, [spread, other](Index i) { return std::pair(spread[other.columns[i]], other.values[i]); });
  } else {
    their_scale = 1;
    pair_up(cells_.size, [&](Index i) { return std::pair(cells_.values[i], profile.look_up(cells_.columns[i])); });
  }
  work += partition_policy::kComparisonCost + partition_policy::kExactCellCost * static_cast<double>(cells_.size);

  Pack sum = 0.0;
  for (Index i = 0; i < count; i += Pack::size) {
    const Pack a = Pack::load(mine + i, count - i, 0) * cells_.scale;
    const Pack b = Pack::load(theirs + i, count - i, 0) * their_scale;
    sum = sum + pooling_entropy(a, inside ? max(b - a, 0.0) : b);
  }
  return sum.sum();
}

}  // namespace betastar
