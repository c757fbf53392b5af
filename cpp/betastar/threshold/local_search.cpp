// Every seed first gets one recruiting, whose value ranks it for a full ascent. Neither ranking is taken on trust: the
// seeds are followed in rounds that double, until a whole round adds nothing to the leaders.
#include "betastar/threshold/local_search.hpp"

#include <cmath>
#include <unordered_map>

#include "betastar/base/reduce.hpp"
#include "betastar/threshold/policy.hpp"

namespace betastar {
namespace {

using namespace threshold_policy;

constexpr Index kSeedsInTask = 32;
constexpr Index kLargestBatch = 4096;  // between looks at the work and the clock
constexpr double kSameGroup = 0.97;    // in Bhattacharyya's coefficient
constexpr double kSameValue = 1e-9;
constexpr double kPriceRange = 0.3;  // in multiples of beta
// The ascent over the whole table goes on from a price's peaks. Against five recruitings, two miss no more points of
// frontiers in under half the time; one misses 3 of 5,500 by over 1e-6 bits.
constexpr Index kRecruitingsForPrice = 2;
constexpr double kLocalBlend = 1e-6;

// Peaks below this are given up.
double least_hopeful(const LocalGoal& goal, double leader, bool rough) {
  if (goal.beta) return std::max(leader, goal.to_beat) - kPriceRange * *goal.beta;
  return std::max(lower_by_odds(leader, kLocalRange), lower_by_odds(goal.to_beat, rough ? kFirstRange : kLocalRange));
}

struct Found {
  LocalPeak peak;
  Index seed;
};

// Keeps the best `count` that do not repeat a better one. A repeat holds the other's heaviest row.
void keep_distinct(std::vector<Found>& found, Index count) {
  std::ranges::stable_sort(found, std::greater{}, [](const Found& one) { return one.peak.value; });
  std::unordered_multimap<std::int32_t, Index> led_by;
  std::vector<Found> kept;
  const auto repeats = [&](const LocalPeak& peak) {
    for (const auto& member : peak.members) {
      for (auto [at, end] = led_by.equal_range(member.row); at != end; ++at) {
        double overlap = 0;
        for (const auto& other : kept[at->second].peak.members) {
          const auto own = std::ranges::find(peak.members, other.row, &LocalPeak::Member::row);
          if (own != peak.members.end()) overlap += std::sqrt(own->weight * other.weight);
        }
        if (overlap > kSameGroup) return true;
      }
      if (member.weight < peak.members[0].weight / 2) break;
    }
    return false;
  };
  for (Found& one : found) {
    if (std::ssize(kept) == count) break;
    if (one.peak.members.empty() || repeats(one.peak)) continue;
    led_by.emplace(one.peak.members[0].row, std::ssize(kept));
    kept.push_back(std::move(one));
  }
  found = std::move(kept);
}

}  // namespace

std::vector<LocalPeak> LocalSearch::run(const LocalGoal& goal, const Vector& promise, const Effort& effort,
                                        Random& random) {
  if (!cells_) return {};
  std::vector<Seed> seeds;
  for (Index x = 0; x < table_.rows(); ++x) {
    if (cells_->is_short(x)) seeds.push_back({x, random.bits(), promise[x]});
  }
  const auto rank = [&] {
    std::ranges::sort(seeds, std::greater{}, [](const Seed& seed) { return std::pair(seed.promise, seed.stream); });
  };
  rank();
  if (goal.beta) return follow(seeds, goal, kRecruitingsForPrice, effort);
  follow(seeds, goal, 1, effort);
  started_ += std::ssize(seeds);
  rank();
  return follow(seeds, goal, kMostRecruitings,
                {effort.peaks, effort.least_work * kShareOfFullAscents, effort.most_work});
}

void LocalSearch::add_price_starts(const Vector& log_norm, double beta, Index count, Random& random,
                                   StartList& starts) {
  const Vector log_prior = table_.p_x.log() - log_norm;
  // Rows are drawn in proportion to their own term of c, so that one call after another tries them all.
  const Vector waits = -Vector::NullaryExpr(table_.rows(), [&] { return random.uniform(); }).eval().log();
  const Vector promise = beta * (log_prior - waits.log()) + table_.row_information;
  const double work = kLocalSweepsForPrice * static_cast<double>(count) * sweep_cost(table_);
  for (LocalPeak& peak : run({log_prior, beta}, promise, {count, work, kMostPriceWidening * work}, random))
    starts.add([this, peak = std::move(peak)] { return decoder_of(table_, peak); }, beta);
}

// Leaves the seeds that it followed, each with its value as its promise.
std::vector<LocalPeak> LocalSearch::follow(std::vector<Seed>& seeds, const LocalGoal& goal, Index recruitings,
                                           const Effort& effort) {
  std::vector<Found> best;
  double work = 0;
  Index done = 0;
  const auto follow_batch = [&](Index count) {
    const Index first = std::ssize(best);
    best.resize(first + count);
    const Index tasks = ceil_div(count, kSeedsInTask);
    std::vector<double> works(tasks, 0);
    const double expected = done > 0 ? work / static_cast<double>(done) * static_cast<double>(count) : 0;
    context_.parallel_for(tasks, expected, [&](Index task, int worker) {
      LocalAscent& ascent = ascents_[worker] ? *ascents_[worker] : ascents_[worker].emplace(table_, *cells_);
      const Range own = share(count, tasks, task);
      for (Index i = own.begin; i < own.end; ++i) {
        Seed& seed = seeds[done + i];
        best[first + i] = {ascent.run(seed.row, goal, recruitings, Random(seed.stream), works[task]), done + i};
        seed.promise = best[first + i].peak.value;
      }
    });
    for (const double part : works) work += part;
    done += count;
    keep_distinct(best, std::max(effort.peaks, kLocalLeaders));
  };
  const auto drop_hopeless = [&] {
    const double least = least_hopeful(goal, best.empty() ? goal.to_beat : best[0].peak.value, recruitings == 1);
    std::erase_if(best, [&](const Found& one) { return one.peak.value < least; });
  };
  // Whether a seed from `first` on has a leading peak, of a height that was not known. Symmetry makes many copies.
  const auto fruitful = [&](Index first) {
    const auto leaders = std::span(best).first(std::min(std::ssize(best), kLocalLeaders));
    return std::ranges::any_of(leaders, [&](const Found& one) {
      return one.seed >= first && std::ranges::none_of(best, [&](const Found& other) {
               return other.seed < first && std::abs(other.peak.value - one.peak.value) <= kSameValue;
             });
    });
  };
  const auto may_go_on = [&] { return done < std::ssize(seeds) && work < effort.most_work && !context_.out_of_time(); };
  for (bool wanted = true; wanted && may_go_on();) {
    const Index first = done;
    const Index end =
        std::min(std::max(2 * first, std::clamp<Index>(effort.peaks, 1, kFirstLocalRound)), std::ssize(seeds));
    // Rows that tie, as all do in a regular graph, are not ranked at all.
    const bool tied =
        recruitings == 1 && end < std::ssize(seeds) && seeds[end].promise >= seeds[first].promise - kSameValue;
    while (done < end && may_go_on()) follow_batch(std::min(end - done, kLargestBatch));
    drop_hopeless();
    wanted = fruitful(first) || (tied && !best.empty()) || 2 * work < effort.least_work;
  }
  seeds.resize(done);
  std::vector<LocalPeak> peaks;
  for (Found& one : std::span(best).first(std::min(std::ssize(best), effort.peaks)))
    peaks.push_back(std::move(one.peak));
  return peaks;
}

Vector decoder_of(const Table& table, const LocalPeak& peak) {
  Vector decoder = kLocalBlend * table.p_y;
  for (const auto& [x, weight] : peak.members) table.channel().add_row(x, weight, decoder.data());
  return decoder;
}

}  // namespace betastar
