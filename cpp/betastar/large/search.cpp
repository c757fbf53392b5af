#include "betastar/large/search.hpp"

#include "betastar/large/approach.hpp"
#include "betastar/large/births.hpp"
#include "betastar/large/broad.hpp"
#include "betastar/large/groups.hpp"
#include "betastar/large/policy.hpp"
#include "betastar/model/sparse_encoder.hpp"
#include "betastar/model/trace.hpp"

namespace betastar {
namespace {

using namespace large_policy;

bool mostly_empty(const Table& table) { return 16 * table.stored() < table.rows() * table.cols(); }

Population population_of(const Encoder* start, Workspace& space) {
  Population population{space.table.p_y, {}, {}};
  if (start != nullptr && start->soft_start() != nullptr) population.broad = start->soft_start()->state;
  if (const auto* sparse = start != nullptr ? start->as<SparseEncoder>() : nullptr) {
    population.groups = sparse->by_cluster(space.table);
    std::erase_if(population.groups, [](const Group& group) { return group.size() < 2; });
    population.broad.resize(space.table.cols(), 0);
    promote(population, space);
    // No group could grow into the cluster that holds all the unremarkable rows, so it gets its chance here.
    if (population.broad.cols() == 0) population.broad = 0.1 * space.table.p_y;
  }
  return population;
}

// One beta's search, in rounds.
class Rounds {
 public:
  Rounds(Population population, double beta, const SolveOptions& options, Index updates, Workspace& space)
      : population_(std::move(population)), options_(options), setting_{space, beta, 0, 0, 0}, updates_(updates) {}

  Point run(Random& random, const std::optional<Aim>& aim) {
    set_tolerance();
    bound_ = update(kInfinity, 2).bound;
    set_tolerance();
    std::optional<Approach> approach;
    if (aim) approach.emplace(*aim);
    for (; approach && !spent() && steer(*approach, kRoughApproach * bound_); set_tolerance())
      bound_ = update(kInfinity, kUpdatesInApproach).bound;
    if (spent()) return answer(kInfinity, random);
    Nursery nursery(table().rows(), random.bits());
    double gain = table().mutual_information;
    for (Index round = 0, unsettled = 0;; ++round) {
      const Converged last = update(std::max(kFinalGain * setting_.tolerance, kRoughGain * gain), kMostUpdatesInRound);
      gain = last.bound - std::exchange(bound_, last.bound);
      if (round < 2) ease_truncation();
      set_tolerance();
      if (spent() || (round > 1 && gain < setting_.tolerance)) {
        const double settled = setting_.beta;
        while (approach && !spent() && steer(*approach, kFineApproach * setting_.tolerance))
          bound_ = update(kFinalGain * setting_.tolerance, kMostUpdatesInRound).bound;
        if (spent() || std::abs(std::log(setting_.beta / settled)) < kSettledMove) return answer(gain, random);
        continue;
      }
      report_round(options_, {setting_.beta, bound_, kInfinity, clusters(), updates_});
      if (options_.alone && round > 0) context().set_progress(progress(gain));
      regroup(last);
      if (approach) {
        const double before = setting_.beta;
        steer(*approach, kFineApproach * setting_.tolerance);
        approach->disturb(setting_.beta);
        if (std::abs(std::log(setting_.beta / before)) > kSettledMove && ++unsettled > kMostUnsettledRounds)
          approach.reset();
      }
      const double born = add_clusters(nursery, round, random);
      if (round == 0) gain = born;
    }
  }

 private:
  const Table& table() const { return setting_.space.table; }
  Context& context() const { return setting_.space.context; }
  bool spent() const { return updates_ >= options_.most_updates || context().out_of_time(); }

  Index clusters() const {
    return population_.broad.cols() + std::ssize(population_.groups) + (population_.claimed < table().p_x).count();
  }

  // Gains fall about geometrically from round to round.
  double progress(double gain) {
    const double whole = std::log(std::max(bound_ / setting_.tolerance, 2.0));
    return done_ = std::clamp(1 - std::log(std::max(gain / setting_.tolerance, 1.5)) / whole, done_, 1.0);
  }

  Converged update(double gain, Index most) {
    Converged made =
        converge(population_, setting_, gain, std::max<Index>(std::min(options_.most_updates - updates_, most), 1));
    updates_ += made.updates;
    work_ += static_cast<double>(made.updates) * setting_.space.update_cost(population_);
    return made;
  }

  // Moves beta towards the target, unless that would gain too little.
  bool steer(Approach& approach, double least_gain) {
    const double beta = setting_.beta;
    const double rate = (relevance_of(population_, setting_.space) - bound_) / beta;
    setting_.beta = approach.next_beta(beta, bound_, rate, least_gain);
    bound_ -= (setting_.beta - beta) * rate;
    return setting_.beta != beta;
  }

  double loosest() const { return std::min(kLoosestShare * bound_, kLoosestTolerance); }

  void set_tolerance() {
    const double size = std::pow(static_cast<double>(table().stored()) / kCellsForLoosest, 4);
    const double toil = std::pow(work_ / (options_.alone ? kWorkForLoosest : kWorkForLoosest / 4), 3);
    const double unseen =
        std::isfinite(options_.loosest_tolerance) ? kShareOfResolution * options_.loosest_tolerance : 0;
    const double loose = std::min(std::max(loosest() * std::max(size, toil), unseen), loosest());
    setting_.tolerance = std::max(scaled_tolerance(table(), options_), std::min(loose, options_.loosest_tolerance));
    const double per_cost = kTruncatedShare * setting_.tolerance / setting_.space.cost_of_all_rows;
    setting_.gain_per_cost = per_cost / 4;
    setting_.mass_per_cost = truncation_rise_ * per_cost / setting_.beta;
  }

  // The rows left out of the groups are taken to hold as much as the lightest of those that are in.
  double truncation_loss() const {
    double mass = 0;
    for (const Group& group : population_.groups) {
      for (const Member& member : group) mass += member.mass < 10 * setting_.least_mass(member.row) ? member.mass : 0;
    }
    return setting_.beta * mass;
  }

  // The mass that rows outside them would give to a sample of the groups and lone rows, which finds the many faint
  // tails that no member hints at.
  double unlisted_loss(const std::vector<Group>& clusters, Random& random) const {
    constexpr Index kSampled = 8;
    const Vector& p_x = table().p_x;
    std::vector<double> running;
    for (const Group& group : clusters) {
      running.push_back(running.empty() ? 0 : running.back());
      for (const Member& member : group) running.back() += member.mass;
    }
    if (running.empty()) return 0;
    Group everyone(table().rows());
    for (std::int32_t x = 0; x < table().rows(); ++x) everyone[x].row = x;
    const double offset = random.uniform();
    Vector shares(kSampled);
    setting_.space.for_each(
        kSampled, kSampled * setting_.space.cost_of_all_rows, [&](Index i, Workspace::Worker& worker) {
          const double place = running.back() * (static_cast<double>(i) + offset) / kSampled;
          const Group& group = clusters[std::ranges::lower_bound(running, place) - running.begin()];
          worker.decoder.fit(group);
          worker.decoder.affinities(everyone, setting_.beta, worker.affinities);
          for (const Member& member : group) worker.affinities[member.row] = 0;
          shares[i] =
              (Eigen::Map<Vector>(worker.affinities.data(), p_x.size()) * p_x / population_.claimed.max(p_x)).sum();
        });
    return setting_.beta * running.back() * shares.min(1.0).mean();
  }

  // The loss grows more slowly than the limit.
  void ease_truncation() {
    if (population_.groups.empty()) return;
    const double room = setting_.tolerance / 2 / std::max(truncation_loss(), 1e-3 * setting_.tolerance);
    truncation_rise_ = std::clamp(truncation_rise_ * std::pow(room, 0.7), 1.0, kMostTruncationRise);
  }

  void regroup(const Converged& last) {
    review_members(population_, 1.1 * promotion_cost(population_, table()), setting_);
    merge_groups(population_, setting_);
    demote(population_, last, setting_);
    promote(population_, setting_.space);
  }

  double add_clusters(Nursery& nursery, Index round, Random& random) {
    Workspace& space = setting_.space;
    const Converged last = update(kInfinity, 3);
    const double unit = std::max(space.update_cost(population_), space.cost_of_all_rows);
    double gain = nursery.add_likely_groups(population_, birth_work_ * unit, setting_);
    if (gain > kFinalGain * setting_.tolerance) birth_work_ *= kBirthWorkGrowth;
    const double random_work =
        std::max(random_work_ * unit, std::min(kSmallTableWork, kSmallTablePasses * space.cost_of_all_rows));
    const double random_gain = nursery.add_random_groups(population_, random_work, setting_);
    if (random_gain > std::max(kFinalGain * setting_.tolerance, gain))
      random_work_ = std::min(kBirthWorkGrowth * random_work / unit, kMostRandomWork);
    gain += random_gain;
    work_ += kBirthToUpdateTime * nursery.take_work();
    if (broad_gain_ > setting_.tolerance && !context().out_of_time())
      gain += broad_gain_ = search_all_rows(population_, last, round, random.bits(), setting_);
    promote(population_, space);
    return gain;
  }

  Point answer(double last_gain, Random& random) {
    Point point;
    point.beta = setting_.beta;
    point.tolerance = setting_.tolerance;
    point.iterations = updates_;
    const bool stopped = spent();  // asked once, since time may run out below
    point.status = stopped ? stopped_status(context()) : Status::kOptimal;
    const double truncated = truncation_loss();

    std::vector<Group> clusters = as_groups(population_.broad, population_.claimed, kBroadFineness, setting_);
    std::ranges::move(population_.groups, std::back_inserter(clusters));
    std::vector<bool> listed(table().rows(), false);
    for (const Group& group : clusters) {
      for (const Member& member : group) listed[member.row] = true;
    }
    for (std::int32_t x = 0; x < table().rows(); ++x) {
      const Member own{x, 0, table().p_x[x] - (listed[x] ? population_.claimed[x] : 0)};
      if (!setting_.too_light(own)) clusters.push_back({own});
    }
    point.gap = stopped ? kInfinity
                        : kGapPerTolerance * std::max(setting_.tolerance, loosest() / 2) + std::abs(last_gain) +
                              std::max(truncated, unlisted_loss(clusters, random));
    point.encoder = std::make_shared<SparseEncoder>(clusters, table().rows());
    return point;
  }

  Population population_;
  const SolveOptions& options_;
  Setting setting_;
  Index updates_;
  double work_ = 0;
  double bound_ = 0;
  double truncation_rise_ = 1;
  double birth_work_ = kFirstBirthWork;
  double random_work_ = kFirstRandomWork;
  double broad_gain_ = kInfinity;
  double done_ = 0;
};

}  // namespace

Index most_dense_clusters(const Table& table) {
  const auto affordable = static_cast<Index>(std::max(kDenseUpdateCost / sweep_cost(table), kLeastDenseClusters));
  const bool small = sweep_cost(table) * static_cast<double>(table.rows()) <= kSmallTableUpdateCost;
  return mostly_empty(table) && !small ? std::min(dense_capacity(table), affordable) : dense_capacity(table);
}

// A row that would leave the trivial cluster to be alone mostly stays alone, unless other rows are like it.
bool plainly_large(const Table& table, double beta) {
  const Index most = most_dense_clusters(table);
  return mostly_empty(table) && table.rows() > most &&
         (table.row_information + beta * table.p_x.log() > 0).count() > most;
}

double large_search_bytes(const Table& table) {
  return 4.0 * static_cast<double>(table.stored()) + 800.0 * static_cast<double>(table.rows());
}

Workspace& LargeSearch::workspace() {
  if (workspace_) return *workspace_;
  const std::scoped_lock guard(graph_->lock);
  std::optional<RowGraph>& graph = graph_->graph;
  const Table& table = iteration_.table();
  return workspace_.emplace(table, graph ? *graph : graph.emplace(table, iteration_.context()), iteration_.context());
}

Point LargeSearch::solve(double beta, const Encoder* start, Index updates, const std::optional<Aim>& aim) {
  Workspace& space = workspace();
  Point point = Rounds(population_of(start, space), beta, options_, updates, space).run(random_, aim);
  point.information = point.encoder->measure(iteration_);
  point.cost = point.information.rate;
  return point;
}

}  // namespace betastar
