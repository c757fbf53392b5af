#include "betastar/hard/exact.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "betastar/reduce.hpp"
#include "betastar/state.hpp"

namespace betastar::hard {
namespace {

constexpr double kMostSubsetCells = 0x1p31;
constexpr Index kMostRunRows = 30000;
constexpr double kMostRunSteps = 1e11;
constexpr Index kMostBranches = 1000000000;

// A subset of the rows is the bits of an index.
class Subsets final : public ExactSolver {
 public:
  Subsets(const Table& table, Index limit, Context& context)
      : table_(table), context_(context), limit_(limit), all_((Index{1} << table.rows()) - 1) {
    Matrix cells = Matrix::Zero(table.rows(), table.cols());
    for (Index x = 0; x < table.rows(); ++x) table.channel().add_row(x, table.p_x[x], &cells(x, 0));
    entropy_ = entropy_terms(table.p_x);
    relevance_ = entropy_ - entropy_terms(cells);
  }

  std::optional<Labels> solve(double beta) override {
    values_ = relevance_ - beta * entropy_;
    std::vector<Vector> layers{unlimited()};
    Labels labels = trace(layers);
    if (compact(labels) <= limit_) return labels;
    layers = {values_};
    while (std::ssize(layers) < limit_ - 1) {
      Vector next = Vector::Zero(all_ + 1);
      for (Index set = 2; set < all_; set += 2) next[set] = best_block(set, layers.back()).first;
      layers.push_back(std::move(next));
      context_.checkpoint();
    }
    layers.insert(layers.begin(), Vector::Constant(all_ + 1, -kInfinity));
    layers[0][0] = 0;
    return trace(layers);
  }

  bool solve_fenced(const Goal& goal, double slope, Point& best) override {
    values_ = relevance_ - slope * entropy_;
    Hunt hunt{goal, slope, unlimited(), Labels(table_.rows()), best};
    tighten(hunt);
    branch(hunt, all_, 0, 0, 0);
    return hunt.branches < kMostBranches;
  }

 private:
  struct Hunt {
    Goal fence;  // closes in as better partitions are found
    double slope;
    Vector bound;
    Labels labels;
    Point& best;
    Index branches = 0;
  };

  // For each subset, the sum over the columns of its entropy term within that column.
  Vector entropy_terms(const Matrix& cells) const {
    const Index low_rows = cells.rows() / 2;
    const Index low_all = (Index{1} << low_rows) - 1;
    const Index high_all = all_ >> low_rows;
    Vector terms = Vector::Zero(all_ + 1);
    for (Index y = 0; y < cells.cols(); y += Pack::size) {
      const auto sums = [&](Index first_row, Index last_set) {
        Matrix result = Matrix::Zero(last_set + 1, Pack::size);
        for (Index set = 1; set <= last_set; ++set) {
          const Pack row = Pack::load(&cells(first_row + lowest(set), y), cells.cols() - y, 0);
          (Pack::load(&result(set & (set - 1), 0)) + row).store(&result(set, 0));
        }
        return result;
      };
      const Matrix low = sums(0, low_all);
      const Matrix high = sums(low_rows, high_all);
      const auto sum = [&](Index set) {
        return Pack::load(&low(set & low_all, 0)) + Pack::load(&high(set >> low_rows, 0));
      };
      const Pack inverse = 1.0 / max(sum(all_), Pack(1e-305));
      for_parts(context_, all_ + 1, 300.0 * static_cast<double>(all_), [&](Range part) {
        for (Index set = part.begin; set < part.end; ++set) {
          terms[set] += entropy_term(sum(set), sum(all_ ^ set), inverse).sum();
        }
      });
    }
    return terms;
  }

  static int lowest(Index set) { return std::countr_zero(static_cast<std::uint64_t>(set)); }

  // Calls visit(block, the rest) for each block that holds the set's first row.
  template <class Visit>
  static void for_blocks(Index set, const Visit& visit) {
    const Index others = set & (set - 1);
    for (Index rest = others; rest > 0; rest = (rest - 1) & others) visit(set ^ rest, rest);
    visit(set, 0);
  }

  static void mark(Index block, Index label, Labels& labels) {
    for (; block > 0; block &= block - 1) labels[lowest(block)] = static_cast<std::int32_t>(label);
  }

  // The best value and first block for a set, given the best value for each rest.
  std::pair<double, Index> best_block(Index set, const Vector& rests) const {
    std::pair<double, Index> best(values_[set], set);
    for_blocks(set, [&](Index block, Index rest) {
      if (values_[block] + rests[rest] > best.first) best = {values_[block] + rests[rest], block};
    });
    return best;
  }

  // The best value with any number of clusters for each rest, which never holds the first row.
  Vector unlimited() const {
    Vector best = Vector::Zero(all_ + 1);
    for (Index set = 2; set < all_; set += 2) best[set] = best_block(set, best).first;
    context_.checkpoint();
    return best;
  }

  // Each block leaves its rest to the layer below, down to the first.
  Labels trace(const std::vector<Vector>& layers) const {
    Labels labels(table_.rows());
    for (Index set = all_, label = 0; set > 0; ++label) {
      const Index block = best_block(set, layers[std::max<Index>(std::ssize(layers) - 1 - label, 0)]).second;
      mark(block, label, labels);
      set ^= block;
    }
    return labels;
  }

  static void tighten(Hunt& hunt) {
    constexpr double kStep = 1e-13;
    if (hunt.fence.beta == 0) {
      hunt.fence.least_relevance = hunt.best.information.relevance + kStep;
    } else {
      hunt.fence.most_entropy = hunt.best.information.entropy - kStep;
    }
  }

  void branch(Hunt& hunt, Index set, Index label, double relevance, double entropy) {
    const Goal& fence = hunt.fence;
    for_blocks(set, [&](Index block, Index rest) {
      if (++hunt.branches % (1 << 20) == 0) {
        context_.checkpoint();
        if (context_.out_of_time()) hunt.branches = kMostBranches;
      }
      const double gained = relevance + relevance_[block];
      const double paid = entropy + entropy_[block];
      const double reach = gained + hunt.bound[rest] + hunt.slope * (fence.most_entropy - paid);
      if (paid + entropy_[rest] > fence.most_entropy || reach < fence.least_relevance) return;
      if (hunt.branches >= kMostBranches || (rest > 0 && label + 1 >= limit_)) return;
      mark(block, label, hunt.labels);
      if (rest > 0) return branch(hunt, rest, label + 1, gained, paid);
      if (gained < fence.least_relevance) return;
      hunt.best = hard_point(table_, hunt.labels);
      tighten(hunt);
    });
  }

  const Table& table_;
  Context& context_;
  Index limit_;
  Index all_;
  Vector entropy_, relevance_, values_;
};

// Each cluster's score is linear in p(y|x) at an optimum, so with two columns the clusters are runs of sorted rows.
class Runs final : public ExactSolver {
 public:
  Runs(const Table& table, Index limit, Context& context)
      : table_(table), context_(context), limit_(limit), rows_(table.rows()) {
    Matrix channel = Matrix::Zero(rows_, 2);
    for (Index x = 0; x < rows_; ++x) table.channel().add_row(x, 1, &channel(x, 0));
    const auto log_odds = [&](Index x) { return std::log(channel(x, 0)) - std::log(channel(x, 1)); };
    order_ = largest(Vector::NullaryExpr(rows_, log_odds), rows_);
    cells_ = before_ = after_ = Matrix::Zero(2, padded(rows_ + 1));
    for (Index y = 0; y < 2; ++y) {
      for (Index i = 0; i < rows_; ++i) cells_(y, i) = table.p_x[order_[i]] * channel(order_[i], y);
      for (Index i = 1; i < rows_; ++i) before_(y, i) = before_(y, i - 1) + cells_(y, i - 1);
      for (Index i = rows_ - 1; i > 0; --i) after_(y, i - 1) = after_(y, i) + cells_(y, i);
    }
  }

  std::optional<Labels> solve(double beta) override {
    if (beta > 0 || limit_ >= rows_) {
      std::optional<Labels> labels = cut(beta, 0);
      if (!labels || compact(*labels) <= limit_) return labels;
    }
    return cut(beta, limit_);
  }

 private:
  // With `layers` runs at most, or with any number if that is 0.
  std::optional<Labels> cut(double beta, Index layers) const {
    // best(k, i) is the value of the first i rows in at most k runs, and the last of those starts at row starts(k, i).
    Matrix best = Matrix::Constant(layers + 1, rows_ + 1, -kInfinity);
    best.col(0) = 0;
    Eigen::Array<std::int32_t, Eigen::Dynamic, Eigen::Dynamic> starts(layers + 1, rows_ + 1);
    const Index step = layers > 0 ? 1 : 0;
    Matrix sums = Matrix::Zero(2, cells_.cols());
    RowVector values(cells_.cols());
    for (Index end = 1; end <= rows_; ++end) {
      extend(end - 1, beta, sums, values);
      for (Index k = step; k <= layers; ++k) {
        const auto totals = best.row(k - step).head(end) + values.head(end);
        best(k, end) = totals.maxCoeff();
        Index start = k == 1 ? 0 : end - 1;
        while (start > 0 && totals[start] != best(k, end)) --start;
        starts(k, end) = static_cast<std::int32_t>(start);
      }
      if (end % 64 != 0) continue;
      context_.checkpoint();
      if (context_.out_of_time()) return std::nullopt;
    }
    Labels labels(rows_);
    for (Index end = rows_, k = layers; end > 0; end = starts(k, end), k -= step) {
      for (Index i = starts(k, end); i < end; ++i) labels[order_[i]] = starts(k, end);
    }
    return labels;
  }

  // Adds row `last` to the run from each row up to it, and sets the values of those runs.
  void extend(Index last, double beta, Matrix& sums, RowVector& values) const {
    sums.col(last) = 0;
    const std::array<Pack, 2> inverse{1 / table_.p_y[0], 1 / table_.p_y[1]};
    for (Index i = 0; i <= last; i += Pack::size) {
      Pack mass = 0.0;
      Pack others = 0.0;
      Pack equivocation = 0.0;
      for (Index y = 0; y < 2; ++y) {
        const Pack sum = Pack::load(&sums(y, i)) + cells_(y, last);
        const Pack rest = Pack::load(&before_(y, i)) + after_(y, last);
        sum.store(&sums(y, i));
        equivocation = equivocation + entropy_term(sum, rest, inverse[y]);
        mass = mass + sum;
        others = others + rest;
      }
      ((1 - beta) * entropy_term(mass, others, Pack(1.0)) - equivocation).store(&values[i]);
    }
  }

  const Table& table_;
  Context& context_;
  Index limit_;
  Index rows_;
  std::vector<Index> order_;
  Matrix cells_, before_, after_;  // p(x,y) in that order, and its sums to either side of each row
};

}  // namespace

std::unique_ptr<ExactSolver> ExactSolver::create(const Table& table, Index limit, Context& context) {
  const auto rows = static_cast<double>(table.rows());
  if (table.rows() <= kMostSubsetRows && std::exp2(rows) * static_cast<double>(table.cols()) <= kMostSubsetCells) {
    return std::make_unique<Subsets>(table, limit, context);
  }
  const double layers = limit < table.rows() ? static_cast<double>(limit) : 1;
  if (table.cols() == 2 && table.rows() <= kMostRunRows && rows * rows * layers <= kMostRunSteps) {
    return std::make_unique<Runs>(table, limit, context);
  }
  return nullptr;
}

}  // namespace betastar::hard
