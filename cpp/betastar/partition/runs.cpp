#include "betastar/partition/runs.hpp"

#include "betastar/kernels/state.hpp"
#include "betastar/partition/level.hpp"

namespace betastar {
namespace {

constexpr Index kBlocksInBlock = 16;
constexpr Index kAfter = 2;  // the first row of a place's sums after it
// A block is left closed if it can gain only this share of the value, which is rounding.
constexpr double kTiedShare = 1e-15;

}  // namespace

// One dynamic programme. best_(k, i) is the value of the first i rows in at most k runs, and the last of those starts
// at row starts_(k, i). With no limit on the runs there is one layer, which builds on itself.
class Runs::Cutting {
 public:
  Cutting(const Runs& runs, double beta, Index layers)
      : runs_(runs),
        beta_(beta),
        layers_(layers),
        step_(layers > 0 ? 1 : 0),
        best_(Matrix::Constant(layers + 1, runs.rows_ + 1, -kInfinity)),
        starts_(Starts::Zero(layers + 1, runs.rows_ + 1)) {
    best_.col(0) = 0;
  }

  std::optional<Labels> labels() {
    const Index rows = runs_.rows_;
    for (Index end = 1; end <= rows && layers_ > 0; ++end) best_(1, end) = values_of(edges(0), {0, 1}, end)[0];
    if (!(beta_ == 0 && layers_ > 0 ? fill_by_halves() : fill_by_bounds())) return std::nullopt;
    Labels labels(rows);
    for (Index end = rows, k = layers_; end > 0; end = starts_(k, end), k -= step_) {
      for (Index i = starts_(k, end); i < end; ++i) labels[runs_.order_[i]] = starts_(k, end);
    }
    return labels;
  }

 private:
  using Starts = Eigen::Array<std::int32_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using Row = std::array<double, kBlocksInBlock + Pack::size>;
  // For each layer and block, `best_` is at most `slack` above the line between the edges, which is `line` at the apex.
  struct Cover {
    Matrix slack, line;
  };

  const Places& edges(Index level) const { return runs_.levels_[level].edges; }
  // One run needs no search.
  Index first_layer() const { return 2 * step_; }

  // Of the runs up to row `end` from a pack of places.
  Pack values(const Places& places, Index first, Index end) const {
    Pack mass = 0.0;
    Pack others = 0.0;
    Pack equivocation = 0.0;
    for (Index y = 0; y < 2; ++y) {
      const Pack before = Pack::load(&places(y, first));
      const Pack onward = Pack::load(&places(kAfter + y, first));
      const Pack so_far = edges(0)(y, end);
      const Pack after = edges(0)(kAfter + y, end);
      // The lesser sums are subtracted, so that a rare run at either end keeps its digits.
      const Pack sum = max(select(so_far < onward, so_far - before, onward - after), 0.0);
      equivocation = equivocation + entropy_term(sum, before + after, Pack(1 / runs_.table_.p_y[y]));
      mass = mass + sum;
      others = others + before + after;
    }
    return (1 - beta_) * entropy_term(mass, others, Pack(1.0)) - equivocation;
  }

  Row values_of(const Places& places, Range range, Index end) const {
    Row found;
    for (Index i = 0; i < range.size(); i += Pack::size) values(places, range.begin + i, end).store(&found[i]);
    return found;
  }

  // Of equal starts, the last is kept.
  void offer(Index k, Index end, const Row& found, Range range, Index width) {
    double best = best_(k, end);
    Index chosen = starts_(k, end);
    for (Index i = range.begin; i < range.end; ++i) {
      const double total = best_(k - step_, i * width) + found[i - range.begin];
      if (total > best || (total == best && i * width > chosen)) best = total, chosen = i * width;
    }
    best_(k, end) = best;
    starts_(k, end) = static_cast<std::int32_t>(chosen);
  }

  // With no price on entropy the values obey the quadrangle inequality (Iwata and Ozawa 2014). So the best start never
  // moves back as the end moves on, and the middle end parts the starts of the others.
  bool fill_by_halves() {
    const Index rows = runs_.rows_;
    for (Index k = first_layer(); k <= layers_; ++k) {
      halve(k, {k == layers_ ? rows : 1, rows + 1}, {0, rows});
      if (interrupted(0, runs_.context_)) return false;
    }
    return true;
  }

  void halve(Index k, Range ends, Range starts) {
    if (ends.size() == 0) return;
    const Index end = (ends.begin + ends.end) / 2;
    const Index last = std::min(starts.end, end);
    for (Index first = starts.begin; first < last; first += kBlocksInBlock) {
      const Range some{first, std::min(first + kBlocksInBlock, last)};
      offer(k, end, values_of(edges(0), some, end), some, 1);
    }
    halve(k, {ends.begin, end}, {starts.begin, starts_(k, end) + 1});
    halve(k, {end + 1, ends.end}, {starts_(k, end), starts.end});
  }

  // A run's value is convex in its sums. So a line plus that value is at its largest, for the starts in a block, at a
  // corner of the block's triangle. Only the blocks where that could beat the best start so far are opened.
  bool fill_by_bounds() {
    const Index top = std::ssize(runs_.levels_) - 1;
    for (const Blocks& blocks : runs_.levels_) {
      const Matrix blank(layers_ + 1, blocks.apex_shares.size());
      covers_.push_back({blank, blank});
    }
    for (Index end = 1; end <= runs_.rows_; ++end) {
      open(top, 0, end);
      for (Index level = 1; level <= top && end % runs_.levels_[level].width == 0; ++level) cover(level, end);
      if (interrupted(end, runs_.context_)) return false;
    }
    return true;
  }

  void cover(Index level, Index end) {
    const Blocks& blocks = runs_.levels_[level];
    const Index begin = end - blocks.width;
    const Index block = begin / blocks.width;
    const double mass = runs_.masses_.segment(begin, blocks.width).sum();
    for (Index k = first_layer(); k <= layers_; ++k) {
      const auto known = best_.row(k - step_);
      const auto line = [&](double share) { return known[begin] + share * (known[end] - known[begin]); };
      double slack = 0;
      double passed = 0;
      for (Index i = begin + 1; i < end; ++i)
        slack = std::max(slack, known[i] - line((passed += runs_.masses_[i - 1]) / mass));
      covers_[level].slack(k, block) = slack;
      covers_[level].line(k, block) = line(blocks.apex_shares[block]);
    }
  }

  // Tries the starts in up to kBlocksInBlock blocks, from the one numbered `first`.
  void open(Index level, Index first, Index end) {
    const Blocks& blocks = runs_.levels_[level];
    const Index unfinished = (end - 1) / blocks.width;  // the block that has `end` inside it, or as its far edge
    const Range whole{first, std::min(first + kBlocksInBlock, unfinished)};
    const Range met{first, level > 0 ? whole.end + 1 : std::min(first + kBlocksInBlock, end)};
    const Row at_edge = values_of(blocks.edges, met, end);
    for (Index k = first_layer(); k <= layers_; ++k) offer(k, end, at_edge, met, blocks.width);
    if (level == 0) return;
    if (unfinished < first + kBlocksInBlock) open(level - 1, unfinished * kBlocksInBlock, end);

    const Row at_apex = values_of(blocks.apexes, whole, end);
    for (Index block = whole.begin; block < whole.end; ++block) {
      for (Index k = first_layer(); k <= layers_; ++k) {
        const auto corner = [&](Index edge) { return best_(k - step_, edge * blocks.width) + at_edge[edge - first]; };
        const double apex = covers_[level].line(k, block) + at_apex[block - first];
        const double most = covers_[level].slack(k, block) + std::max({corner(block), corner(block + 1), apex});
        if (most <= best_(k, end) + kTiedShare * std::abs(best_(k, end))) continue;
        open(level - 1, block * kBlocksInBlock, end);
        break;
      }
    }
  }

  const Runs& runs_;
  double beta_;
  Index layers_;
  Index step_;  // from a layer to the one that it builds on
  Matrix best_;
  Starts starts_;
  std::vector<Cover> covers_;  // for each level
};

Runs::Runs(const Table& table, Index limit, Context& context)
    : table_(table), context_(context), limit_(limit), rows_(table.rows()), channel_(rows_, 2), masses_(rows_) {
  Matrix channel = Matrix::Zero(rows_, 2);
  for (Index x = 0; x < rows_; ++x) table.channel().add_row(x, 1, &channel(x, 0));
  const Vector log_odds =
      Vector::NullaryExpr(rows_, [&](Index x) { return std::log(channel(x, 0)) - std::log(channel(x, 1)); });
  order_ = largest(log_odds, rows_);
  for (Index i = 0; i < rows_; ++i) channel_.row(i) = channel.row(order_[i]), masses_[i] = table.p_x[order_[i]];
  Places places = Places::Zero(2 * kAfter, rows_ + Pack::size);
  for (Index y = 0; y < 2; ++y) {
    for (Index i = 0; i < rows_; ++i) places(y, i + 1) = places(y, i) + masses_[i] * channel_(i, y);
    for (Index i = rows_; i-- > 0;) places(kAfter + y, i) = places(kAfter + y, i + 1) + masses_[i] * channel_(i, y);
  }
  levels_.push_back({1, std::move(places), {}, {}});
  for (Index width = kBlocksInBlock; width < rows_; width *= kBlocksInBlock)
    levels_.push_back(blocks_of(width, levels_[0].edges));
}

Runs::Blocks Runs::blocks_of(Index width, const Places& rows) const {
  const Index count = rows_ / width;
  const Places blank = Places::Zero(2 * kAfter, count + Pack::size);
  Blocks blocks{width, blank, blank, Vector(count)};
  for (Index block = 0; block <= count; ++block) blocks.edges.col(block) = rows.col(block * width);
  for (Index block = 0; block < count; ++block) {
    const auto cross = [](const Eigen::Array2d& a, const Eigen::Array2d& b) { return a[0] * b[1] - a[1] * b[0]; };
    const Eigen::Array2d first = channel_.row(block * width);
    const Eigen::Array2d last = channel_.row((block + 1) * width - 1);
    Eigen::Array2d sums = Eigen::Array2d::Zero();
    for (Index i = block * width; i < (block + 1) * width; ++i) sums += masses_[i] * channel_.row(i).transpose();
    // The block's sums are so much of its first row, and so much of its last.
    const double turn = cross(first, last);
    const auto amount = [&](double area) {
      return turn > 0 ? std::clamp(area / turn, 0.0, sums.sum()) : sums.sum() / 2;
    };
    const double head = amount(cross(sums, last));
    const double tail = amount(cross(first, sums));
    // Where the rows are all but equal, the amounts are mostly rounding, but any two that add up will do.
    const double scale = head + tail > 0 ? sums.sum() / (head + tail) : 0;
    blocks.apexes.col(block).head(kAfter) = blocks.edges.col(block).head(kAfter) + scale * head * first;
    blocks.apexes.col(block).tail(kAfter) = blocks.edges.col(block + 1).tail(kAfter) + scale * tail * last;
    blocks.apex_shares[block] = scale * head / sums.sum();
    if (scale == 0) blocks.apexes.col(block) = blocks.edges.col(block);
  }
  return blocks;
}

std::optional<Labels> Runs::solve(double beta) {
  if (context_.out_of_time()) return std::nullopt;
  if (beta > 0 || limit_ >= rows_) {
    std::optional<Labels> labels = Cutting(*this, beta, 0).labels();
    if (!labels || compact(*labels) <= limit_) return labels;
  }
  return Cutting(*this, beta, limit_).labels();
}

}  // namespace betastar
