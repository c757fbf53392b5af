// Gaussian elimination on the graph whose edges are the cells: first the rows, and then the columns by least degree.
// Eliminating a vertex joins all its neighbours. Where they are many, a random tree with the same expected weights
// stands in for that clique, so the graph never fills in. Nothing is subtracted, so small weights keep their accuracy.
#include "betastar/table/laplacian.hpp"

#include <cmath>
#include <queue>

#include "betastar/base/random.hpp"
#include "betastar/base/simd.hpp"
#include "betastar/table/pruning.hpp"

namespace betastar {
namespace {

// A clique of up to this many is kept whole, which makes the factor of a tree or a narrow band exact.
constexpr Index kLargestWholeClique = 5;
constexpr double kNegligibleCell = 1e-15;  // of the lighter of its row and column
// A peaked table's cells are linked from this many times its least peak. On distilgpt2's table, linking them all takes
// as long as fifteen passes.
constexpr double kLeastLinkedPeak = 10;
constexpr Index kBetweenCheckpoints = 4096;

struct Neighbour {
  double weight;
  std::int32_t vertex;
  auto operator<=>(const Neighbour&) const = default;
};

class Graph {
 public:
  explicit Graph(Index vertices) : newest_(vertices, -1), degree_(vertices, 0), place_(vertices, -1) {}

  // Counting parallel edges, or -1 once the vertex is removed.
  std::int64_t degree(Index vertex) const { return degree_[vertex]; }

  // Takes a vertex out, and lists its neighbours.
  void remove(Index vertex, std::vector<Neighbour>& neighbours) {
    neighbours.clear();
    degree_[vertex] = -1;
    for (std::int64_t at = newest_[vertex]; at >= 0;) {
      const Neighbour other = links_[at].to;
      at = std::exchange(links_[at].older, std::exchange(free_, at));
      if (degree_[other.vertex] < 0) continue;
      --degree_[other.vertex];
      std::int32_t& place = place_[other.vertex];
      if (place < 0) {
        place = static_cast<std::int32_t>(neighbours.size());
        neighbours.push_back(other);
      } else {
        neighbours[place].weight += other.weight;
      }
    }
    for (const Neighbour& other : neighbours) place_[other.vertex] = -1;
  }

  // Adds the edges that stand for an eliminated vertex, whose weights came to `total`.
  void join(std::vector<Neighbour>& neighbours, double total) {
    const Index count = std::ssize(neighbours);
    if (count <= kLargestWholeClique) {
      for (Index i = 0; i < count; ++i) {
        for (Index j = 0; j < i; ++j)
          add(neighbours[i].vertex, neighbours[j].vertex, neighbours[i].weight * (neighbours[j].weight / total));
      }
      return;
    }
    // Each neighbour is joined to one heavier neighbour, drawn by weight.
    std::ranges::sort(neighbours, std::greater{});
    heavier_.assign(1, neighbours[0].weight);
    for (Index i = 1; i < count; ++i) {
      const Index j = std::ranges::lower_bound(heavier_, random_.uniform() * heavier_.back()) - heavier_.begin();
      add(neighbours[i].vertex, neighbours[j].vertex, neighbours[i].weight * (heavier_.back() / total));
      heavier_.push_back(heavier_.back() + neighbours[i].weight);
    }
  }

 private:
  struct Link {
    Neighbour to;
    std::int64_t older;
  };

  void add(std::int32_t a, std::int32_t b, double weight) {
    for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
      if (free_ < 0) {
        free_ = std::ssize(links_);
        links_.push_back({{}, -1});
      }
      const std::int64_t at = std::exchange(free_, links_[free_].older);
      links_[at] = {{weight, to}, std::exchange(newest_[from], at)};
      ++degree_[from];
    }
  }

  std::vector<Link> links_;
  std::int64_t free_ = -1;
  std::vector<std::int64_t> newest_;
  std::vector<std::int64_t> degree_;
  std::vector<std::int32_t> place_;
  std::vector<double> heavier_;
  Random random_{0};
};

// One number, with a pack's interface.
struct Scalar {
  static constexpr Index size = 1;
  double value;
  Scalar(double number) : value(number) {}
  static Scalar load(const double* from) { return *from; }
  void store(double* to) const { *to = value; }
  friend Scalar operator*(Scalar a, Scalar b) { return a.value * b.value; }
  friend Scalar fma(Scalar a, Scalar b, Scalar c) { return a.value * b.value + c.value; }
};

}  // namespace

double factor_cost(const Table& table) {
  // Of a peaked table, nearly all the cells are only read.
  return (least_peak(table) ? 40 : 3000) * static_cast<double>(table.stored());
}

LaplacianFactor::LaplacianFactor(const Table& table, double shift, Context& context) : shift_(shift) {
  Graph graph(table.cols());
  std::vector<Neighbour> neighbours;
  Vector ground = (shift * table.p_y).max(std::numeric_limits<double>::min());
  // A peaked table's small cells lead nowhere in particular, so they are taken to lead to ground.
  const std::optional<double> peaks = least_peak(table);
  const double least = kLeastLinkedPeak * peaks.value_or(0);
  Vector linked = Vector::Zero(peaks ? table.cols() : 0);
  for (Index x = 0; x < table.rows(); ++x) {
    if (peaks || x % kBetweenCheckpoints == 0) context.checkpoint();
    neighbours.clear();
    table.channel().for_row(x, [&](Index y, double value) {
      if (value < least) return;
      const double mass = table.p_x[x] * value;
      if (mass > kNegligibleCell * std::min(table.p_x[x], table.p_y[y]))
        neighbours.push_back({mass, static_cast<std::int32_t>(y)});
    });
    graph.join(neighbours, table.p_x[x]);
    if (!peaks) continue;
    double kept = 0;
    for (const Neighbour& other : neighbours) kept += other.weight / table.p_x[x];
    for (const Neighbour& other : neighbours) linked[other.vertex] += other.weight * kept;
  }
  if (peaks) ground += (table.p_y - linked).max(0.0);

  // A vertex is queued again when its degree falls, and when it is met with a degree that has risen.
  using Queued = std::pair<std::int64_t, std::int32_t>;
  std::vector<Queued> all(table.cols());
  std::vector<std::int64_t> queued_at(table.cols());
  for (std::int32_t y = 0; y < table.cols(); ++y) all[y] = {queued_at[y] = graph.degree(y), y};
  std::priority_queue queue(std::greater<Queued>{}, std::move(all));
  const Vector root = table.p_y.sqrt();
  pivots_.reserve(table.cols());
  while (std::ssize(pivots_) < table.cols()) {
    const auto [degree, y] = queue.top();
    queue.pop();
    if (graph.degree(y) < 0 || degree != queued_at[y]) continue;
    if (graph.degree(y) > degree) {
      queue.emplace(queued_at[y] = graph.degree(y), y);
      continue;
    }
    if (pivots_.size() % kBetweenCheckpoints == 0) context.checkpoint();
    graph.remove(y, neighbours);
    double total = ground[y];
    for (const Neighbour& other : neighbours) total += other.weight;
    const double diagonal = std::sqrt(total / table.p_y[y]);
    pivots_.push_back({y, static_cast<std::int32_t>(neighbours.size()), diagonal, 1 / diagonal});
    graph.join(neighbours, total);
    for (const auto& [weight, other] : neighbours) {
      entries_.push_back({other, weight / total * (root[y] / root[other])});
      ground[other] += weight / total * ground[y];
      if (graph.degree(other) < queued_at[other]) queue.emplace(queued_at[other] = graph.degree(other), other);
    }
  }
}

void LaplacianFactor::multiply(Matrix& state) const {
  const Entry* first = entries_.data();
  for (const Pivot& pivot : pivots_) {
    const std::span entries(first, pivot.entries);
    for (Index k = 0; k < state.cols(); k += Pack::size) {
      Pack sum = Pack::load(&state(pivot.column, k));
      for (const Entry& entry : entries) sum = fma(Pack::load(&state(entry.column, k)), -entry.factor, sum);
      (sum * pivot.diagonal).store(&state(pivot.column, k));
    }
    first += pivot.entries;
  }
}

template <class Lanes>
void LaplacianFactor::substitute_back(double* values, Index width) const {
  const Entry* first = entries_.data() + entries_.size();
  for (auto pivot = pivots_.rbegin(); pivot != pivots_.rend(); ++pivot) {
    first -= pivot->entries;
    for (double* lanes = values; lanes < values + width; lanes += Lanes::size) {
      Lanes sum = Lanes::load(lanes + pivot->column * width) * pivot->inverse;
      for (const Entry& entry : std::span(first, pivot->entries))
        sum = fma(Lanes::load(lanes + entry.column * width), entry.factor, sum);
      sum.store(lanes + pivot->column * width);
    }
  }
}

template <class Lanes>
void LaplacianFactor::substitute_forward(double* values, Index width) const {
  const Entry* first = entries_.data();
  for (const Pivot& pivot : pivots_) {
    for (double* lanes = values; lanes < values + width; lanes += Lanes::size) {
      const Lanes own = Lanes::load(lanes + pivot.column * width);
      for (const Entry& entry : std::span(first, pivot.entries))
        fma(own, entry.factor, Lanes::load(lanes + entry.column * width)).store(lanes + entry.column * width);
      (own * pivot.inverse).store(lanes + pivot.column * width);
    }
    first += pivot.entries;
  }
}

void LaplacianFactor::solve(Matrix& state) const { substitute_back<Pack>(state.data(), state.cols()); }

void LaplacianFactor::solve_transposed(Matrix& state) const { substitute_forward<Pack>(state.data(), state.cols()); }

void LaplacianFactor::smooth(Eigen::Ref<Eigen::VectorXd> vector) const {
  substitute_forward<Scalar>(vector.data(), 1);
  substitute_back<Scalar>(vector.data(), 1);
}

}  // namespace betastar
