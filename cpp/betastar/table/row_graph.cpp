// Rows are first compared with those beside them in an index of their most telling columns, and then with their
// neighbours' neighbours until that stops helping.
#include "betastar/table/row_graph.hpp"

#include <cmath>
#include <numeric>

#include "betastar/base/random.hpp"
#include "betastar/base/reduce.hpp"

namespace betastar {
namespace {

using Edge = RowGraph::Edge;

constexpr Index kNearest = 10;
constexpr Index kTellingColumns = 24;
constexpr Index kLongRow = 8 * kTellingColumns;
constexpr Index kIndexWindow = 5;  // on either side
constexpr Index kFinalists = 32;   // of the rows met in the index, those whose overlap is computed in full
constexpr float kLeastDevotion = 0.1F;
constexpr int kMostDescents = 6;
constexpr double kLeastDescentGain = 0.005;  // as a share of the summed overlaps

bool closer(const Edge& a, const Edge& b) { return a.overlap > b.overlap || (a.overlap == b.overlap && a.row < b.row); }

// Puts an edge in its place in a list of the closest, if it belongs there.
void offer(Edge edge, std::span<Edge> list) {
  if (edge.overlap <= list.back().overlap) return;
  const auto place = std::upper_bound(list.begin(), list.end(), edge, closer);
  std::shift_right(place, list.end(), 1);
  *place = edge;
}

bool stop(Context& context) {
  context.checkpoint();
  return context.out_of_time();
}

// Each row's cells with the most information, filed by column. Rows that have the same other telling column, and much
// the same value in this one, lie side by side. If time runs out the index is left unfinished, and is not read.
struct TellingCells {
  struct Cell {
    std::int32_t other_column;
    float root;
    std::int32_t row;
    auto operator<=>(const Cell&) const = default;
  };
  std::vector<Cell> cells;           // by column, with a mark whose row is -1 around each column
  std::vector<std::int64_t> starts;  // for each row, where its places begin
  std::vector<std::int64_t> places;  // in `cells`

  TellingCells(const Table& table, Context& context) : starts(table.rows() + 1, 0) {
    const MatrixView w = table.channel();
    const Index each = std::min(kTellingColumns, table.sparse() ? table.cols() : ceil_div(table.cols(), 4));
    for (Index x = 0; x < w.rows; ++x) starts[x + 1] = starts[x] + std::min(each, w.cells(x).size());
    places.resize(starts.back());
    const double work = 60.0 * static_cast<double>(table.stored());
    // Two long rows can be alike and yet share none of their largest cells, so theirs are drawn as in weighted MinHash.
    Random random(0);
    const Vector luck = (-Vector::NullaryExpr(w.cols, [&] { return random.uniform(); }).eval().log()).rsqrt();
    for_parts(context, w.rows, work, [&](Range part) {
      std::vector<std::pair<float, Index>> ranked;
      for (Index x = part.begin; x < part.end && !context.out_of_time(); ++x) {
        ranked.clear();
        w.for_row(x, [&](Index y, double value) {
          ranked.emplace_back(-value * std::log(static_cast<float>(std::min(1 + value / table.p_y[y], 1e30))), y);
        });
        if (std::ssize(ranked) > kLongRow) {
          for (auto& [rank, y] : ranked) rank *= static_cast<float>(luck[y]);
        }
        const Index count = starts[x + 1] - starts[x];
        std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end());
        for (Index i = 0; i < count; ++i) places[starts[x] + i] = ranked[i].second;
      }
    });
    std::vector<std::int64_t> ends(w.cols + 1, 1);
    for (const Index y : places) ++ends[y + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    cells.assign(ends.back(), {0, 0, -1});
    const std::vector<std::int64_t> begins = ends;
    for (Index x = 0; x < w.rows; ++x) {
      if (x % 4096 == 0 && stop(context)) return;
      for (Index i = starts[x]; i < starts[x + 1]; ++i) {
        const Index other = places[i == starts[x] && i + 1 < starts[x + 1] ? i + 1 : starts[x]];
        cells[ends[places[i]]++] = {static_cast<std::int32_t>(other), std::sqrt(static_cast<float>(w.at(x, places[i]))),
                                    static_cast<std::int32_t>(x)};
      }
    }
    for_parts(context, w.cols, work, [&](Range part) {
      for (Index y = part.begin; y < part.end && !context.out_of_time(); ++y)
        std::sort(cells.begin() + begins[y], cells.begin() + ends[y]);
    });
    std::vector<std::int64_t> next = starts;
    for (Index place = 0; place < std::ssize(cells); ++place) {
      if (place % 65536 == 0 && stop(context)) return;
      if (cells[place].row >= 0) places[next[cells[place].row]++] = place;
    }
  }

  // Appends the rows filed beside x, each time with the part of its overlap that the column holds.
  void beside(Index x, std::vector<Edge>& met) const {
    for (Index i = starts[x]; i < starts[x + 1]; ++i) {
      const Cell* own = &cells[places[i]];
      for (const Index side : {-1, 1}) {
        for (Index step = side; std::abs(step) <= kIndexWindow && own[step].row >= 0; step += side)
          met.push_back({own[step].row, own->root * own[step].root});
      }
    }
  }
};

// One worker's means of comparing a row with others.
class Comparer {
 public:
  Comparer(const Table& table, const Eigen::ArrayXf& roots)
      : w_(table.channel()), roots_(roots), spread_(w_.sparse() ? w_.cols : 0, 0), totals_(w_.rows, 0) {}

  std::vector<Edge> met;

  // Keeps in `nearest` the best of its own rows and of the `finalists` that were met with the most overlap in all.
  void improve(Index x, Index finalists, std::span<Edge> nearest) {
    std::size_t distinct = 0;
    for (const Edge edge : met) {
      if (totals_[edge.row] == 0) met[distinct++] = edge;
      totals_[edge.row] += edge.overlap + 1e-30F;
    }
    met.resize(distinct);
    totals_[x] = 0;
    for (const Edge& edge : nearest) {
      if (edge.row >= 0) totals_[edge.row] = 0;
    }
    for (Edge& edge : met) edge.overlap = std::exchange(totals_[edge.row], 0);
    std::erase_if(met, [](const Edge& edge) { return edge.overlap == 0; });
    if (std::ssize(met) > finalists) {
      std::nth_element(met.begin(), met.begin() + finalists, met.end(), closer);
      met.resize(finalists);
    }
    spread(x, 1);
    for (const Edge& edge : met) Eigen::internal::prefetch(&roots_[first_cell(edge.row)]);
    for (const Edge& edge : met) offer({edge.row, overlap(x, edge.row)}, nearest);
    spread(x, 0);
    met.clear();
  }

 private:
  Index first_cell(Index x) const { return w_.sparse() ? w_.starts[x] : x * w_.cols; }

  void spread(Index x, float factor) {
    if (!w_.sparse()) return;
    for (Index cell = w_.starts[x]; cell < w_.starts[x + 1]; ++cell) spread_[w_.columns[cell]] = factor * roots_[cell];
  }

  float overlap(Index x, Index other) const {
    if (!w_.sparse()) return (roots_.segment(x * w_.cols, w_.cols) * roots_.segment(other * w_.cols, w_.cols)).sum();
    float sum = 0;
    for (Index cell = w_.starts[other]; cell < w_.starts[other + 1]; ++cell)
      sum += roots_[cell] * spread_[w_.columns[cell]];
    return sum;
  }

  MatrixView w_;
  const Eigen::ArrayXf& roots_;
  std::vector<float> spread_;  // the roots of one sparse row, by column
  std::vector<float> totals_;  // zero between calls
};

}  // namespace

RowGraph::RowGraph(const Table& table, Context& context) {
  const Index rows = table.rows();
  const Eigen::ArrayXf roots = table.values.cast<float>().sqrt();
  devotees_.assign(table.cols(), {{{-1, kLeastDevotion}, {-1, kLeastDevotion}}});
  for (std::int32_t x = 0; x < rows && table.sparse(); ++x) {
    table.channel().for_row(x, [&](Index y, double value) {
      if (value > kLeastDevotion) offer({x, static_cast<float>(value)}, devotees_[y]);
    });
  }

  std::vector<Edge> nearest(rows * kNearest, {-1, 0});
  std::vector<std::optional<Comparer>> comparers(context.threads());
  const auto compare = [&](Index finalists, const auto& meet) {
    constexpr Index kRowsAtOnce = 256;
    context.parallel_for(ceil_div(rows, kRowsAtOnce), 400.0 * static_cast<double>(table.stored()),
                         [&](Index task, int worker) {
                           if (context.out_of_time()) return;
                           auto& own = comparers[worker];
                           Comparer& comparer = own ? *own : own.emplace(table, roots);
                           for (Index x = task * kRowsAtOnce; x < std::min(rows, (task + 1) * kRowsAtOnce); ++x) {
                             meet(x, comparer.met);
                             comparer.improve(x, finalists, std::span(nearest).subspan(x * kNearest, kNearest));
                           }
                         });
    link(nearest, rows, context);
    return std::accumulate(nearest.begin(), nearest.end(), 0.0,
                           [](double sum, Edge edge) { return sum + edge.overlap; });
  };

  double total = [&] {
    const TellingCells index(table, context);
    return compare(kFinalists, [&](Index x, std::vector<Edge>& met) { index.beside(x, met); });
  }();
  for (int descent = 0; descent < kMostDescents && !context.out_of_time(); ++descent) {
    const double before = total;
    total = compare(2 * kFinalists, [&](Index x, std::vector<Edge>& met) {
      for (const Edge& first : neighbours(x)) {
        // Two rows must overlap if their overlaps with a third add up to more than 1.
        for (const Edge& second : neighbours(first.row)) {
          if (first.overlap + second.overlap <= 1) break;
          met.push_back({second.row, first.overlap + second.overlap - 1});
        }
      }
    });
    if (total - before <= kLeastDescentGain * total) break;
  }
}

// Each row keeps its own nearest, and the closest kNearest of the rows that chose it.
void RowGraph::link(const std::vector<Edge>& nearest, Index rows, Context& context) {
  if (context.out_of_time()) return starts_.resize(rows + 1, 0);
  std::vector<Edge> choosers(nearest.size(), {-1, 0});
  for (Index i = 0; i < std::ssize(nearest); ++i) {
    if (i % 65536 == 0) context.checkpoint();
    if (nearest[i].row < 0) continue;
    offer({static_cast<std::int32_t>(i / kNearest), nearest[i].overlap},
          std::span(choosers).subspan(nearest[i].row * kNearest, kNearest));
  }
  starts_.assign(1, 0);
  edges_.clear();
  for (Index first = 0; first < rows * kNearest; first += kNearest) {
    if (first % 65536 == 0) context.checkpoint();
    const auto own = std::span(nearest).subspan(first, kNearest);
    for (const Edge& edge : own) {
      if (edge.row >= 0) edges_.push_back(edge);
    }
    for (const Edge& edge : std::span(choosers).subspan(first, kNearest)) {
      if (edge.row >= 0 && std::ranges::find(own, edge.row, &Edge::row) == own.end()) edges_.push_back(edge);
    }
    std::sort(edges_.begin() + starts_.back(), edges_.end(), closer);
    starts_.push_back(std::ssize(edges_));
  }
}

}  // namespace betastar
