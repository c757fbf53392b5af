// One cluster's q(y,z), in memory that follows its non-zeros, and what pooling it with other mass would do.
//
// Pooling two masses a and b lowers their entropy by g(a, b) = (a + b) log(a + b) - a log a - b log b. So pooling two
// clusters saves g of their weights in H(Z), and loses that much relevance, less the sum over y of g of their cells.
// Only the columns that they share count in that sum.
#pragma once

#include "betastar/partition/level.hpp"

namespace betastar {

// g(a, b) for a and b that are not negative, accurate relative to the lesser.
EIGEN_ALWAYS_INLINE Pack pooling_entropy(Pack a, Pack b) {
  const Pack lesser = min(a, b);
  const Pack t = lesser / max(max(a, b), std::numeric_limits<double>::min());
  // The first term is (1 + t) log(1 + t) / t.
  const Pack s = t / (t + 2.0);
  return lesser * ((s + 1.0) * polynomial<14, [](int i) { return 1.0 / (2 * i + 1); }>(s * s) - log(t));
}

// `scale` times some values. Without `columns` there is one for every column; a column of -1 marks an unused place.
struct Cells {
  const std::int32_t* columns = nullptr;
  const double* values = nullptr;
  Index size = 0;
  double scale = 1;

  static Cells of_row(const MatrixView& matrix, Index row, double scale) {
    const auto cells = matrix.cells(row);
    return {matrix.sparse() ? matrix.columns + matrix.starts[row] : nullptr, cells.data(), cells.size(), scale};
  }

  // Sends for up to `most` of them, which are soon to be read.
  void fetch(Index most) const {
    for (Index i = 0; i < std::min(size, most); i += 8) {
      Eigen::internal::prefetch(values + i);
      if (columns != nullptr) Eigen::internal::prefetch(columns + i);
    }
  }

  // Calls visit(y, mass) for those that are not zero.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (Index i = 0; i < size; ++i) {
      if (values[i] > 0) visit(columns != nullptr ? Index{columns[i]} : i, scale * values[i]);
    }
  }
};

// It reads a lone row where that lies. Otherwise it is a hash table, or an array once that is no larger.
class Profile {
 public:
  Profile() = default;
  explicit Profile(const Cells& lone_row) : cells_(lone_row) {}
  Profile(Profile&&) = default;
  Profile& operator=(Profile&&) = default;

  const Cells& cells() const { return cells_; }
  // The mass in a column, if the cells have `columns`.
  double look_up(std::int32_t y) const;

  // Makes room for this many more cells, out of `cols` in all.
  void reserve(Index more, Index cols);
  // Cells with a negative scale are taken away. Unless `copy` is null, each new mass is also put at copy[y * stride].
  void add(const Cells& cells, Index cols, float* copy = nullptr, Index stride = 0);

 private:
  Index place_of(std::int32_t y) const;

  Cells cells_;
  std::vector<std::int32_t> keys_;
  std::vector<double> masses_;
  Index used_ = 0;  // of the keys
};

// A row or a cluster, made ready to be compared with profiles. Each thread has its own.
class Probe {
 public:
  explicit Probe(Index cols) : cols_(cols) {}

  void load(const Cells& cells, double weight);
  // Lists only the cells that are not zero, if the table is sparse.
  void load(const Profile& profile, double weight, bool sparse);

  const Cells& cells() const { return cells_; }
  double weight() const { return weight_; }

  // The sum over y of g with a profile's cells, or if the probe is `inside` that cluster, with the rest of them.
  double shared_with(const Profile& profile, bool inside);

  double work = 0;  // in the units of partition_policy

 private:
  static constexpr Index kMarks = 64;  // the bits of a word

  const double* by_column();

  Index cols_;
  Cells cells_;
  double weight_ = 0;
  std::vector<std::int32_t> columns_;  // of a cluster's cells
  std::vector<double> values_;
  std::vector<double> by_column_;  // one place further on, so that column -1 reads zero
  std::vector<std::int32_t> spread_columns_;
  bool spread_ = false;
  std::vector<double> mine_, theirs_;
  std::array<std::pair<double, double>, kMarks> pairs_;
};

}  // namespace betastar
