#include "betastar/grouping/categories.hpp"

#include <cmath>
#include <numeric>

#include "betastar/model/labels.hpp"

namespace betastar {
namespace {

// Merging starts from single rows if there are this few, and otherwise from twice the groups that are wanted.
constexpr Index kFewRows = 64;
constexpr Index kSplitSteps = 4;
constexpr Index kMostSteps = 12;
constexpr double kGroupCharge =
    0.5;                           // nats that a group must be expected to gain; 3 loses 0.0002 a record in thousands
constexpr double kSettled = 3e-4;  // the gain of a step that ends them, as a share of the groups' information

// Groups that change by Lloyd's steps, which need no logarithm for a row, and by splits and merges.
class Groups {
 public:
  Groups(const MixedRows& rows, Context& context)
      : rows_(rows), context_(context), cols_(rows.distributions.rows()), labels_(rows.size(), 0) {
    recount();
    whole_ = fit(joint_);
  }

  Index size() const { return joint_.rows(); }
  bool lighter_than(double share) const { return joint_.rowwise().sum().minCoeff() < share * joint_.sum(); }

  // The groups are numbered by the mean of their column, so that two columns give them by rising rate.
  Rung rung() const {
    const Matrix decoder = joint_.colwise() / joint_.rowwise().sum();
    const Vector means = (decoder.rowwise() * RowVector::LinSpaced(cols_, 0, 1)).rowwise().sum();
    Labels order(size()), place(size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index z) { return means[z]; });
    for (std::int32_t z = 0; z < size(); ++z) place[order[z]] = z;
    Rung sorted{labels_, decoder(order, Eigen::placeholders::all),
                fit(joint_) - kGroupCharge * static_cast<double>(size())};
    for (std::int32_t& label : sorted.labels) label = place[label];
    return sorted;
  }

  void separate() {
    std::iota(labels_.begin(), labels_.end(), 0);
    recount();
  }

  // Each group is halved at random. The steps then turn each pair towards the direction in which its rows differ most.
  void split(Random& random) {
    for (std::int32_t& label : labels_) label = 2 * label + static_cast<std::int32_t>(random.bits() & 1);
    recount();
    for (Index step = 0; step < kSplitSteps; ++step) assign();
  }

  void settle() {
    double before = fit(joint_);
    for (Index step = 0; step < kMostSteps && size() > 1; ++step) {
      assign();
      const double after = fit(joint_);
      if (after - std::exchange(before, after) <= kSettled * (after - whole_)) break;
    }
  }

  // Merges the pairs that lose least until `count` groups are left. With `lightest`, that is one of the first pair.
  void merge(Index count, bool lightest = false) {
    const Index groups = size();
    Vector fits = Vector::NullaryExpr(groups, [&](Index z) { return fit(joint_.row(z)); });
    Matrix losses = Matrix::Constant(groups, groups, kInfinity);
    const auto price = [&](Index a, Index b) {
      losses(std::min(a, b), std::max(a, b)) = fits[a] + fits[b] - fit(joint_.row(a) + joint_.row(b));
    };
    Index light = 0;
    joint_.rowwise().sum().minCoeff(&light);
    for (Index a = 0; a < groups; ++a) {
      for (Index b = 0; b < a; ++b) {
        if (!lightest || a == light || b == light) price(a, b);
      }
      context_.checkpoint();
    }
    Labels into(groups);
    std::iota(into.begin(), into.end(), 0);
    for (Index left = groups; left > count; --left) {
      Index kept = 0;
      Index gone = 0;
      losses.minCoeff(&kept, &gone);
      joint_.row(kept) += joint_.row(gone);
      fits[kept] = fit(joint_.row(kept));
      std::ranges::replace(into, gone, kept);
      losses.row(gone) = kInfinity, losses.col(gone) = kInfinity;
      for (Index other = 0; other < groups && left > count + 1; ++other) {
        if (into[other] == other && other != kept) price(kept, other);
      }
    }
    for (std::int32_t& label : labels_) label = into[label];
    recount();
  }

 private:
  // The log-likelihood of rows of masses under their own distributions.
  template <class Masses>
  static double fit(const Eigen::ArrayBase<Masses>& masses) {
    double total = 0;
    for (Index z = 0; z < masses.rows(); ++z) {
      const double mass = masses.row(z).sum();
      total += (masses.row(z) * masses.row(z).max(1e-300).log()).sum() - mass * std::log(mass);
    }
    return total;
  }

  void recount() {
    Matrix sums = Matrix::Zero(compact(labels_), cols_ + rows_.distributions.cols());
    for (Index x = 0; x < rows_.size(); ++x) {
      double* own = &sums(labels_[x], 0);
      for (Index cell = rows_.starts[x]; cell < rows_.starts[x + 1]; ++cell)
        own[rows_.columns[cell]] += rows_.masses[cell];
    }
    joint_ = sums.leftCols(cols_);
    for (Index j = 0; j < rows_.distributions.cols(); ++j) {
      for (Index z = 0; z < size(); ++z) joint_.row(z) += sums(z, cols_ + j) * rows_.distributions.col(j).transpose();
    }
  }

  void assign() {
    labels_ = nearest_groups(rows_, joint_.colwise() / joint_.rowwise().sum());
    context_.checkpoint();
    recount();
  }

  const MixedRows& rows_;
  Context& context_;
  Index cols_;
  Labels labels_;
  Matrix joint_;  // q(z, y)
  double whole_;  // the fit of a single group
};

}  // namespace

Labels nearest_groups(const MixedRows& rows, const Matrix& decoder) {
  const Index size = decoder.rows();
  const Index cols = decoder.cols();
  Labels labels(rows.size());
  const Index width = padded(size);
  Matrix logs = Matrix::Zero(cols + rows.distributions.cols(), width);
  logs.topLeftCorner(cols, size) = decoder.max(1e-300).log().transpose();
  for (Index y = 0; y < cols; ++y) {
    for (Index j = 0; j < rows.distributions.cols(); ++j) logs.row(cols + j) += rows.distributions(y, j) * logs.row(y);
  }
  logs.rightCols(width - size) = -1e3;  // below any true logarithm
  const RowVector places = RowVector::LinSpaced(width, 0, static_cast<double>(width - 1));
  for (Index x = 0; x < rows.size(); ++x) {
    Pack best = -kInfinity;
    Pack where = 0.0;
    // Each sum waits for its last term, so several packs are summed side by side.
    const auto scan = [&]<Index kPacks>(Index z) {
      for (; z + kPacks * Pack::size <= width; z += kPacks * Pack::size) {
        std::array<Pack, kPacks> scores;
        scores.fill(0.0);
        for (Index cell = rows.starts[x]; cell < rows.starts[x + 1]; ++cell) {
          const double* terms = &logs(rows.columns[cell], z);
          for (Index i = 0; i < kPacks; ++i)
            scores[i] = fma(rows.masses[cell], Pack::load(terms + i * Pack::size), scores[i]);
        }
        for (Index i = 0; i < kPacks; ++i) {
          where = select(scores[i] > best, Pack::load(&places[z + i * Pack::size]), where);
          best = max(best, scores[i]);
        }
      }
      return z;
    };
    scan.operator()<1>(scan.operator()<2>(scan.operator()<4>(0)));
    labels[x] = static_cast<std::int32_t>(select(best < best.largest(), Pack(0.0), where).largest());
  }
  return labels;
}

std::vector<Rung> group_rows(const MixedRows& rows, Index limit, double least_share, Random& random, Context& context) {
  Groups groups(rows, context);
  if (rows.size() <= std::max(kFewRows, 2 * limit)) {
    groups.separate();
  } else {
    // A group of one heavy row cannot be split, so a few more rounds may be needed.
    for (Index reach = 1; groups.size() < 2 * limit && reach < 16 * limit && !context.out_of_time(); reach *= 2)
      groups.split(random);
  }
  std::vector<Rung> rungs(limit);
  for (Index size = limit; size > 0; --size) {
    if (groups.size() > size) {
      groups.merge(size);
      if (!context.out_of_time()) groups.settle();
    }
    while (groups.size() > 1 && groups.lighter_than(least_share)) groups.merge(groups.size() - 1, true);
    rungs[size - 1] = groups.rung();
  }
  return rungs;
}

}  // namespace betastar
