#include "betastar/partition/partition.hpp"

#include <numeric>

#include "betastar/partition/policy.hpp"

namespace betastar {
namespace {

using namespace partition_policy;

// A move must gain this much for each unit of the row's mass, so that rounding moves nothing.
constexpr double kLeastUrge = 1e-11;
// Rows are looked at in batches of about this much work, against clusters that are frozen meanwhile.
constexpr double kBatchWork = 2e6;
constexpr Index kTasksInBatch = 16;
// Past this many rows, those near a boundary are revisited between full passes, which saves passes but takes a sort.
constexpr Index kFewRows = 200;
constexpr Index kRevisitedShare = 4;
constexpr int kMostRevisits = 6;
// A pass that gains less than this many times enough can be the last full one.
constexpr double kLastPassGain = 10;
// Annealing follows each full pass with this many over as small a share of the rows.
constexpr Index kWarmVisits = 12;
// More passes make a cleaner split, though the moves that follow mend it anyway.
constexpr int kMostSplitPasses = 4;

constexpr float kNever = -std::numeric_limits<float>::infinity();

}  // namespace

void shuffle(std::vector<Index>& items, Random& random) {
  for (Index i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[random.below(i)]);
}

std::vector<Index> shuffled(Index count, Random& random) {
  std::vector<Index> items(count);
  std::iota(items.begin(), items.end(), 0);
  shuffle(items, random);
  return items;
}

Partition::Partition(const Level& level, Labels labels, Index limit, Context& context, const Information& information)
    : level_(level),
      context_(context),
      labels_(std::move(labels)),
      count_(compact(labels_)),
      information_(information),
      wishes_(level.rows()),
      urges_(level.rows()),
      least_urges_(Vector::Constant(level.rows(), kLeastUrge)) {
  limit_ = std::max(std::min(limit, level.rows()), count_);
  make_room(count_ + 1);
}

// Screening pays for every slot, so only a few are spare while it lasts.
void Partition::make_room(Index clusters) {
  if (clusters_) spent();
  // A wide screen pays for moves, but not for merging all the way up from single rows.
  const Index most_screened =
      count_ == level_.rows() ? std::min(level_.most_screened(), kScreenedAnyway) : level_.most_screened();
  const Index slots = std::min(clusters > most_screened ? limit_ : 16 * ceil_div(clusters, 16), limit_);
  clusters_.reset();
  clusters_ = std::make_unique<Clusters>(level_, labels_, slots, slots <= most_screened, context_);
  free_.clear();
  for (auto z = static_cast<std::int32_t>(slots); z-- > 0;) {
    if (clusters_->size(z) == 0) free_.push_back(z);
  }
}

std::int32_t Partition::free_slot() {
  while (!free_.empty() && clusters_->size(free_.back()) > 0) free_.pop_back();
  return free_.empty() ? kAlone : free_.back();
}

Information Partition::price(Index x, Index to) {
  Clusters::Worker& worker = clusters_->worker(0);
  clusters_->load_row(x, worker);
  const Pooling left = clusters_->pooling(worker, labels_[x], true);
  const Pooling joined = to == kAlone ? Pooling{} : clusters_->pooling(worker, to, false);
  return {.relevance = left.loss() - joined.loss(), .entropy = left.saved - joined.saved};
}

void Partition::commit(Index x, Index to, const Information& change) {
  const std::int32_t from = std::exchange(labels_[x], to);
  Clusters::Worker& worker = clusters_->worker(0);
  if (clusters_->size(to) == 0) ++count_;
  clusters_->move_row(worker, from, to);
  if (clusters_->size(from) == 0) --count_, free_.push_back(from);
  worker.probe.work += 4 * kSummingCost * static_cast<double>(worker.probe.cells().size);
  information_.relevance += change.relevance;
  information_.entropy += change.entropy;
}

double Partition::try_move(Index x, Index to, const Goal& goal) {
  if (to == kAlone) to = free_slot();
  if (to == kAlone && (crowded_ || count_ == limit_)) return 0;
  const Information change = price(x, to);
  const double gain = change.relevance - goal.beta * change.entropy;
  const double value = goal.value(information_.relevance + change.relevance, information_.entropy + change.entropy);
  if (value == -kInfinity || gain <= least_urges_[x] * (1 + goal.beta) * level_.mass(x)) return 0;
  if (to == kAlone) {
    crowded_ = true;
    return 0;
  }
  commit(x, to, change);
  return gain;
}

void Partition::find_wish(Index x, double beta, Clusters::Worker& worker) {
  const Clusters& clusters = *clusters_;
  const Merit merit{beta};
  const std::int32_t own = labels_[x];
  const double mass = level_.mass(x);
  clusters.load_row(x, worker);
  std::vector<std::int32_t>& candidates = worker.candidates;
  candidates.clear();
  wishes_[x] = kAlone;
  double best = count_ < limit_ && clusters.size(own) > 1 ? 0 : -kInfinity;
  if (clusters.screened()) {
    clusters.screen(worker, own, merit);
    const double margin = mass > kLightestScreened ? kScreenMargin * mass : kInfinity;
    const float staying = std::exchange(worker.merits[own], kNever);
    if (in_touch_) worker.merits = (worker.shared > kScreenMargin * kScreenMargin * mass).select(worker.merits, kNever);
    const auto merits = worker.merits.head(clusters.slots());
    const double most = std::max<double>(best, merits.maxCoeff());
    // The margin keeps every row that might gain among those that are priced.
    urges_[x] = (most - staying + std::min(margin, mass)) / mass;
    if (urges_[x] <= least_urges_[x]) return;
    for (std::int32_t z = 0; z < clusters.slots(); ++z) {
      if (merits[z] > most - margin && clusters.size(z) > 0) candidates.push_back(z);
    }
    if (candidates.empty()) return;
    wishes_[x] = candidates[0];
    if (candidates.size() == 1 && best <= most - margin) return;
    wishes_[x] = kAlone;
  } else {
    for (const Index other : (*neighbours_)[x]) candidates.push_back(labels_[other]);
    clusters.add_candidates(worker, own);
  }
  for (const std::int32_t z : candidates) {
    const Pooling pooling = clusters.pooling(worker, z, false);
    if (merit(pooling) > best && (pooling.shared > 0 || !in_touch_)) best = merit(pooling), wishes_[x] = z;
  }
  urges_[x] = (best - merit(clusters.pooling(worker, own, true))) / mass;
}

// Threads find each row's best move. Those that would gain are then priced again and made one by one, so that every
// move gains, and none depends on the number of threads.
double Partition::pass(std::span<const Index> rows, const Goal& goal) {
  const Index row_cells = ceil_div(level_.channel().stored(), level_.rows());
  const double row_cost = kComparisonCost + screen_cost(row_cells, std::min<Index>(clusters_->slots(), 256));
  const Index batch = std::min(static_cast<Index>(kBatchWork / row_cost), level_.rows() / 16) + 8;
  double gain = 0;
  for (Index begin = 0; begin < std::ssize(rows) && !context_.out_of_time(); begin += batch) {
    const auto some = rows.subspan(begin, std::min(batch, std::ssize(rows) - begin));
    const Index count = std::ssize(some);
    const Index tasks = std::min(count, kTasksInBatch);
    context_.parallel_for(tasks, 4 * row_cost * static_cast<double>(count), [&](Index task, int index) {
      const Range part = share(count, tasks, task);
      for (Index i = part.begin; i < part.end; ++i) {
        // Rows are visited in no order that the processor could foresee.
        if (i + 1 < count) Cells::of_row(level_.channel(), some[i + 1], 1).fetch(128);
        find_wish(some[i], goal.beta, clusters_->worker(index));
      }
    });
    for (const Index x : some) {
      if (urges_[x] > least_urges_[x]) gain += try_move(x, wishes_[x], goal);
    }
  }
  return gain;
}

void Partition::prepare_pass() {
  ++passes_;
  if (std::exchange(crowded_, false)) make_room(4 * clusters_->slots());
  if (clusters_->screened()) return;
  neighbours_ = &level_.neighbours(context_);
  clusters_->rank();
}

void Partition::anneal(const Goal& goal, double heat, Index passes, Random& random) {
  const std::vector<Index> rows = shuffled(level_.rows(), random);
  for (Index left = passes; left > 0 && limit_ > 1 && !context_.out_of_time(); --left) {
    const double scale = heat * static_cast<double>(left) / static_cast<double>(passes);
    const auto warm_pass = [&](std::span<const Index> some) {
      // A logistic threshold makes a tie a toss-up.
      for (const Index x : some) least_urges_[x] = scale * std::log(1 / random.uniform() - 1);
      pass(some, goal);
    };
    prepare_pass();
    warm_pass(rows);
    if (level_.rows() <= kFewRows) continue;
    const std::vector<Index> restless = most_restless(rows, level_.rows() / kWarmVisits);
    for (Index visit = 0; visit < kWarmVisits; ++visit) warm_pass(restless);
  }
  least_urges_ = kLeastUrge;
}

std::vector<Index> Partition::most_restless(std::span<const Index> rows, Index count) const {
  std::vector<Index> some(rows.begin(), rows.end());
  std::ranges::nth_element(some, some.begin() + count, std::greater{},
                           [&](Index x) { return std::pair(urges_[x], x); });
  some.resize(count);
  std::ranges::sort(some);
  return some;
}

double Partition::move_rows(const Goal& goal, double enough, bool thorough, Index most_passes, Random& random) {
  if (limit_ == 1 || context_.out_of_time()) return 0;
  const std::vector<Index> rows = shuffled(level_.rows(), random);
  double total = 0;
  for (Index made = 1; made <= most_passes && !context_.out_of_time(); ++made) {
    prepare_pass();
    const double gain = pass(rows, goal);
    total += gain;
    if (crowded_) continue;
    if (gain <= enough) break;
    const double more = revisit(rows, gain, enough, goal);
    total += more;
    if (!thorough && more > 0 && gain <= kLastPassGain * enough) break;
  }
  return total;
}

// Most rows are far from moving. So the quarter that are nearest to it are visited again for as long as they repay that
// better than the last pass over these rows did, and so in turn are the nearest of those.
double Partition::revisit(std::span<const Index> rows, double last_gain, double enough, const Goal& goal) {
  const Index eager = std::ranges::count_if(rows, [&](Index x) { return urges_[x] > kLeastUrge; });
  const Index near = std::max(2 * eager, std::ssize(rows) / kRevisitedShare);
  if (std::ssize(rows) <= kFewRows || 2 * near > std::ssize(rows)) return 0;
  const std::vector<Index> restless = most_restless(rows, near);
  const double share = static_cast<double>(near) / static_cast<double>(rows.size());
  double total = 0;
  for (int visit = 0; visit < kMostRevisits; ++visit) {
    const double gain = pass(restless, goal);
    total += gain;
    if (gain <= share * (16 * eager < near ? enough : std::max(enough, last_gain))) break;
    total += revisit(restless, gain, enough * share, goal);
  }
  return total;
}

void Partition::split(std::span<const Index> clusters, double beta, Random& random) {
  if (count_ + std::ssize(clusters) > clusters_->slots()) make_room(count_ + std::ssize(clusters));
  Labels twin(clusters_->slots(), -1);
  auto slot = static_cast<std::int32_t>(count_);
  for (const Index z : clusters) twin[twin[z] = slot++] = static_cast<std::int32_t>(z);
  std::vector<Index> rows;
  for (Index x = 0; x < level_.rows(); ++x) {
    if (twin[labels_[x]] >= 0) rows.push_back(x);
  }
  shuffle(rows, random);

  // The row is drawn in proportion to its mass or its information.
  const bool by_mass = random.below(2) == 0;
  Vector totals = Vector::Zero(count_);
  std::vector<Index> seeds(count_, -1);
  for (const Index x : rows) {
    const double odds = by_mass ? level_.mass(x) : level_.information(x);
    totals[labels_[x]] += odds;
    if (totals[labels_[x]] * random.uniform() <= odds) seeds[labels_[x]] = x;
  }
  for (const Index z : clusters) {
    if (seeds[z] >= 0) commit(seeds[z], twin[z], price(seeds[z], twin[z]));
  }
  for (int made = 0; made < kMostSplitPasses && !context_.out_of_time(); ++made) {
    double gain = 0;
    for (Index i = 0; i < std::ssize(rows) && !interrupted(i, context_); ++i)
      gain += try_move(rows[i], twin[labels_[rows[i]]], {made == 0 ? 0 : beta});
    if (gain == 0) break;
  }
}

void Partition::carve(std::span<const Index> order, const Merit& merit) {
  constexpr double kLeastEntropy = 1e-9;  // below it, the running sums are mostly rounding
  if (free_slot() == kAlone) make_room(2 * count_);
  const std::int32_t from = labels_[order[0]];
  const std::int32_t to = free_slot();
  double best = -kInfinity;
  Index length = 1;
  Index moved = 0;
  for (; moved + 1 < std::ssize(order) && !interrupted(moved + 1, context_); ++moved) {
    commit(order[moved], to, price(order[moved], to));
    const auto [rate, relevance, entropy] = information_;
    const double value = !merit.by_ratio           ? relevance - merit.beta * entropy
                         : entropy < kLeastEntropy ? 0
                                                   : relevance / entropy;
    if (value > best) best = value, length = moved + 1;
  }
  // A search by ratio wants only the labels, and so does one that is out of time.
  bool priced = !merit.by_ratio && !context_.out_of_time();
  for (Index i = length; i < moved; ++i) {
    priced = priced && !interrupted(i, context_);
    if (priced) commit(order[i], from, price(order[i], from));
    labels_[order[i]] = from;
  }
}

}  // namespace betastar
