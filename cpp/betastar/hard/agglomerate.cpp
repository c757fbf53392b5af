#include "betastar/hard/agglomerate.hpp"

#include <numeric>
#include <queue>

#include "betastar/reduce.hpp"
#include "betastar/simd.hpp"

// With f(t) = t log t and g(a, b) = f(a + b) - f(a) - f(b), merging two clusters loses g of their masses, less the sum
// over y of g of their cells. Clusters sit in slots, and a merge reuses the slot of one of its parts.
namespace betastar::hard {
namespace {

constexpr double kLogCost = 30;
constexpr std::size_t kNeighbours = 24;

Pack f(Pack t) { return t * log(t); }
double f(double t) { return t > 0 ? t * std::log(t) : 0; }

// The cells of a dense table, for packs of slots side by side. The live clusters stay at the front.
class DenseCells {
 public:
  explicit DenseCells(const Table& table)
      : cells_(Matrix::Zero(ceil_div(table.rows(), Pack::size), table.cols() * Pack::size)),
        own_(Vector::Zero(padded(table.rows()))),
        cols_(table.cols()) {
    for (Index x = 0; x < table.rows(); ++x) {
      table.channel().for_row(x, [&](Index y, double value) { own_[x] += f(cell(y, x) = table.p_x[x] * value); });
    }
  }

  // Sets shared[z], for each slot below `end`, to the sum of g over its cells and those of `slot`.
  void share_with(Index slot, Index end, double* shared, Context* context) const {
    const double* mine = &cells_(slot / Pack::size, slot % Pack::size);
    const auto scan = [&](Range packs) {
      for (Index pack = packs.begin; pack < packs.end; ++pack) {
        const double* theirs = &cells_(pack, 0);
        Pack sum = 0.0;
        for (Index i = 0; i < cols_ * Pack::size; i += Pack::size) sum = sum + f(Pack::load(theirs + i) + mine[i]);
        (sum - Pack::load(&own_[pack * Pack::size]) - own_[slot]).store(shared + pack * Pack::size);
      }
    };
    const Index packs = ceil_div(end, Pack::size);
    context != nullptr ? for_parts(*context, packs, kLogCost * static_cast<double>(end * cols_), scan)
                       : scan({0, packs});
  }

  void merge(Index kept, Index gone) {
    own_[kept] = 0;
    for (Index y = 0; y < cols_; ++y) own_[kept] += f(cell(y, kept) += cell(y, gone));
  }

  void move(Index from, Index to) {
    for (Index y = 0; y < cols_; ++y) cell(y, to) = cell(y, from);
    own_[to] = own_[from];
  }

 private:
  double& cell(Index y, Index slot) { return cells_(slot / Pack::size, y * Pack::size + slot % Pack::size); }

  Matrix cells_;  // a pack of slots in each row
  Vector own_;    // the sum of f over each slot's cells
  Index cols_;
};

// The cells of a sparse table, listed by column, since g is zero unless both clusters have the cell.
class SparseCells {
 public:
  explicit SparseCells(const Table& table) : supports_(table.rows()), columns_(table.cols()) {
    for (Index x = 0; x < table.rows(); ++x) {
      table.channel().for_row(x, [&](Index y, double value) {
        Column& column = columns_[y];
        supports_[x].push_back({static_cast<std::int32_t>(y), static_cast<std::int32_t>(column.slots.size())});
        column.slots.push_back(static_cast<std::int32_t>(x));
        column.masses.push_back(table.p_x[x] * value);
        column.own.push_back(f(column.masses.back()));
      });
    }
  }

  // Without a context, no merge has been made yet, so the slots below `slot` come before it in each column.
  void share_with(Index slot, Index end, double* shared, Context* context) const {
    const std::vector<Cell>& support = supports_[slot];
    const auto scan = [&](Range part, double* sums) {
      std::array<double, Pack::size> lanes;
      for (const auto [y, place] : std::span(support).subspan(part.begin, part.size())) {
        const Column& column = columns_[y];
        const Index count = context != nullptr ? std::ssize(column.slots) : place;
        const Pack mass = column.masses[place];
        const Pack own = column.own[place];
        for (Index i = 0; i < count; i += Pack::size) {
          const Pack joined = f(mass + Pack::load(&column.masses[i], count - i, 0));
          (joined - own - Pack::load(&column.own[i], count - i, 0)).store(lanes.data());
          for (Index lane = 0; lane < std::min(Pack::size, count - i); ++lane)
            sums[column.slots[i + lane]] += lanes[lane];
        }
      }
    };
    Eigen::Map<RowVector> result(shared, end);
    if (context == nullptr) {
      result.setZero();
      return scan({0, std::ssize(support)}, shared);
    }
    double work = 0;
    for (const Cell& cell : support) work += kLogCost * static_cast<double>(columns_[cell.y].slots.size());
    result = sum_parts(*context, std::ssize(support), work, end, scan);
  }

  void merge(Index kept, Index gone) {
    std::vector<Cell> added;
    for (const auto [y, place] : std::exchange(supports_[gone], {})) {
      Column& column = columns_[y];
      const Cell* mine = find(kept, y);
      if (mine == nullptr) {
        column.slots[place] = static_cast<std::int32_t>(kept);
        added.push_back({y, place});
        continue;
      }
      column.own[mine->place] = f(column.masses[mine->place] += column.masses[place]);
      if (column.slots.back() != gone) find(column.slots.back(), y)->place = place;
      const auto remove = [at = place](auto& list) { list[at] = list.back(), list.pop_back(); };
      remove(column.slots), remove(column.masses), remove(column.own);
    }
    std::vector<Cell>& support = supports_[kept];
    const auto middle = support.insert(support.end(), added.begin(), added.end());
    std::inplace_merge(support.begin(), middle, support.end());
  }

  void move(Index from, Index to) {
    supports_[to] = std::exchange(supports_[from], {});
    for (const Cell& cell : supports_[to]) columns_[cell.y].slots[cell.place] = static_cast<std::int32_t>(to);
  }

 private:
  struct Cell {
    std::int32_t y;
    std::int32_t place;  // in that column's lists
    bool operator<(const Cell& other) const { return y < other.y; }
  };
  struct Column {
    std::vector<std::int32_t> slots;
    std::vector<double> masses;
    std::vector<double> own;  // f of each mass
  };

  Cell* find(Index slot, std::int32_t y) {
    const auto found = std::lower_bound(supports_[slot].begin(), supports_[slot].end(), Cell{y, 0});
    return found != supports_[slot].end() && found->y == y ? &*found : nullptr;
  }

  std::vector<std::vector<Cell>> supports_;
  std::vector<Column> columns_;
};

class Linkage {
 public:
  explicit Linkage(Index leaves) : rows_(leaves - 1, 4), leaves_(leaves) {}

  // Returns the new node.
  Index join(Index first, Index second, double loss) {
    const auto size = [&](Index node) { return node < leaves_ ? 1 : rows_(node - leaves_, 3); };
    lost_ += std::max(loss, 0.0);
    rows_.row(made_) << std::min(first, second), std::max(first, second), lost_, size(first) + size(second);
    return leaves_ + made_++;
  }

  // Joins rows that lose nothing by it, as a balanced tree: SciPy draws a deep one by recursion.
  Index join_all(std::vector<Index> nodes) {
    for (std::size_t i = 0; i + 1 < nodes.size(); i += 2) nodes.push_back(join(nodes[i], nodes[i + 1], 0));
    return nodes.back();
  }

  Matrix take() { return std::move(rows_); }

 private:
  Matrix rows_;
  Index leaves_;
  Index made_ = 0;
  double lost_ = 0;
};

// Each cluster lists its nearest few among those that were there when it last looked, so every pair is covered by
// whichever of the two looked later. A merge changes no loss between other clusters, so a list is good until all in
// it have been merged away, and even then its last loss is a lower bound that puts off the next look.
template <class Cells>
class Merger {
 public:
  Merger(const Table& table, std::vector<Index> nodes, Context& context)
      : context_(context),
        cells_(table),
        masses_(Vector::Zero(padded(table.rows()))),
        own_(masses_),
        nodes_(std::move(nodes)),
        slots_(2 * table.row_mass.size(), -1),
        lists_(table.rows()) {
    const Index rows = table.rows();
    for (Index x = 0; x < rows; ++x) own_[x] = f(masses_[x] = table.p_x[x]), slots_[nodes_[x]] = x;
    constexpr Index kBatch = 64;
    const double row_cost = kLogCost * static_cast<double>(table.stored());
    for (Index begin = 1; begin < rows; begin += kBatch) {
      context.set_progress(0.3 * std::pow(static_cast<double>(begin) / static_cast<double>(rows), 2));
      context.parallel_for(std::min(kBatch, rows - begin),
                           kBatch * row_cost * static_cast<double>(begin) / static_cast<double>(rows),
                           [&](Index i, int) { look(begin + i, begin + i, nullptr); });
    }
    for (Index x = 1; x < rows; ++x) enqueue(x);
  }

  void run(Linkage& linkage) {
    const auto rows = static_cast<double>(nodes_.size());
    while (nodes_.size() > 1) {
      const auto [loss, node] = queue_.top();
      queue_.pop();
      Index slot = slots_[node];
      if (slot < 0) continue;
      std::vector<Pair>& list = lists_[slot];
      const auto stale = [&] { return slots_[list.back().second] < 0; };
      while (list.size() > 1 && stale()) list.pop_back();
      if (list.back().first <= loss) {
        if (!stale()) slot = merge(slot, slots_[list.back().second], linkage.join(node, list.back().second, loss));
        if (nodes_.size() == 1) return;
        look(slot, std::ssize(nodes_), &context_);
        context_.set_progress(1 - 0.7 * std::pow(static_cast<double>(nodes_.size()) / rows, 2));
        context_.checkpoint();
      }
      enqueue(slot);
    }
  }

 private:
  using Pair = std::pair<double, Index>;  // a loss and a node

  void enqueue(Index slot) { queue_.emplace(lists_[slot].back().first, nodes_[slot]); }

  // Lists the nearest clusters in the slots below `end`, with the nearest last.
  void look(Index slot, Index end, Context* context) {
    Vector losses = Vector::Zero(padded(end));
    cells_.share_with(slot, end, losses.data(), context);
    for (Index z = 0; z < end; z += Pack::size) {
      const Pack joined = f(Pack::load(&masses_[z]) + masses_[slot]);
      (joined - Pack::load(&own_[z]) - own_[slot] - Pack::load(&losses[z])).store(&losses[z]);
    }
    std::vector<Pair>& list = lists_[slot];
    list.clear();
    for (Index z = 0; z < end; ++z) {
      const bool full = list.size() == kNeighbours;
      if ((full && losses[z] >= list.front().first) || z == slot) continue;
      if (full) std::pop_heap(list.begin(), list.end()), list.pop_back();
      list.emplace_back(losses[z], nodes_[z]);
      std::push_heap(list.begin(), list.end());
    }
    std::sort(list.rbegin(), list.rend());
  }

  // Returns the slot of the merged cluster. The last slot moves into the other.
  Index merge(Index first, Index second, Index node) {
    const Index kept = std::min(first, second);
    const Index gone = std::max(first, second);
    const Index last = std::ssize(nodes_) - 1;
    cells_.merge(kept, gone);
    own_[kept] = f(masses_[kept] += masses_[gone]);
    slots_[nodes_[kept]] = slots_[nodes_[gone]] = -1;
    slots_[nodes_[kept] = node] = kept;
    if (gone != last) {
      cells_.move(last, gone);
      masses_[gone] = masses_[last];
      own_[gone] = own_[last];
      lists_[gone] = std::move(lists_[last]);
      slots_[nodes_[gone] = nodes_[last]] = gone;
    }
    nodes_.pop_back();
    return kept;
  }

  Context& context_;
  Cells cells_;
  Vector masses_;
  Vector own_;                // f of each mass
  std::vector<Index> nodes_;  // for each live slot
  std::vector<Index> slots_;  // for each node, or -1 once it is merged
  std::vector<std::vector<Pair>> lists_;
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> queue_;
};

}  // namespace

Matrix agglomerate(const Table& table, Context& context) {
  // An empty row loses nothing wherever it goes, so it joins the heaviest.
  Index heaviest = 0;
  table.p_x.maxCoeff(&heaviest);
  std::vector<std::vector<Index>> members(table.rows());
  for (Index row = 0; row < table.row_mass.size(); ++row) {
    members[table.row_class[row] < 0 ? heaviest : table.row_class[row]].push_back(row);
  }
  Linkage linkage(table.row_mass.size());
  std::vector<Index> nodes(table.rows());
  for (Index x = 0; x < table.rows(); ++x) nodes[x] = linkage.join_all(std::move(members[x]));
  if (table.sparse()) {
    Merger<SparseCells>(table, std::move(nodes), context).run(linkage);
  } else {
    Merger<DenseCells>(table, std::move(nodes), context).run(linkage);
  }
  return linkage.take();
}

}  // namespace betastar::hard
