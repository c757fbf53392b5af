#include "betastar/threshold/witness_search.hpp"

#include <cmath>
#include <numeric>

#include "betastar/base/root_finding.hpp"
#include "betastar/table/pruning.hpp"
#include "betastar/threshold/policy.hpp"
#include "betastar/threshold/small_ascent.hpp"

namespace betastar {
namespace {

using namespace threshold_policy;

// A column rests when its steps gain this share of the tolerance: the rough one on a costly table.
constexpr double kFineTolerance = 0.01;
constexpr double kRoughTolerance = 0.3;
constexpr double kSameTest = 1e-4;    // of the distance from rho^2
constexpr double kSameHeight = 1e-7;  // relatively
constexpr double kFaintLead = 1e-4;   // the most that a peak beside the trivial point adds to rho^2, relatively
constexpr double kSharpCost = 1;      // D(r || p_x)
// Ascents that were given up lie near their peak, not on it. This is in squared distance, as a share of the relevance.
constexpr double kSamePeak = 0.02;
constexpr Index kFaintGrace = 6;
// Starts ascend in batches, so that the search's dozen states stay within this many cells each.
constexpr Index kLargestBatch = Index{1} << 21;
constexpr Index kMostInBatch = 256;  // since every pair in a batch is compared
constexpr Index kPeaksHeld = 16;     // and more if they are rivals,
constexpr Index kRivalsHeld = 64;    // up to this many

Index usual_starts(const Table& table, const ThresholdOptions& options) {
  // With a binary side, the proof finds whatever the search misses.
  if (options.prove && table.plain() && std::min(table.rows(), table.cols()) == 2) return 8;
  return std::min(kFirstRound, ceil_div(kStartsPerLine * (table.rows() + table.cols()), 8) * 8);
}

bool rivals(double ratio, double best) { return ratio >= lower_by_odds(best, kRivalRange); }

}  // namespace

WitnessSearch::WitnessSearch(const Table& table, const Spectrum& spectrum, const ThresholdOptions& options,
                             Context& context)
    : table_(table),
      spectrum_(spectrum),
      options_(options),
      context_(context),
      sweep_(table, context),
      correlation_sq_(spectrum.correlations_sq[0]),
      usual_starts_(usual_starts(table, options)),
      first_round_(options.starts > 0 ? std::max<Index>(options.starts, 8) : usual_starts_),
      effort_(static_cast<double>(first_round_) / static_cast<double>(usual_starts_)),
      portfolio_(table, spectrum, first_round_, effort_, options.seed, context),
      peaked_(least_peak(table).has_value()) {}

// A round that raised the best, or added a height to the leading rivals, is followed by one that doubles the starts.
void WitnessSearch::survey(double stop_above) {
  portfolio_.rewind();
  started_ = trivial_hits_ = 0;
  for (Peak& peak : peaks_) peak.hits = 0;
  const Index batch = std::clamp<Index>(kLargestBatch / table_.cols() / 8 * 8, 8, kMostInBatch);
  const auto done = [&] { return lower() > stop_above || context_.out_of_time(); };
  std::vector<double> known;
  for (Index goal = first_round_; !done(); goal *= 2) {
    const double before = lower();
    for (Index left = ceil_div(goal - started_, batch); left > 0 && !done(); --left) {
      const Index count = ceil_div(goal - started_, left);
      ascend(portfolio_.take(count).all(), plan(stop_above));
      started_ += count;
    }
    const std::vector<double> heights = rival_heights();
    const auto unknown = [&](double height) {
      return std::ranges::none_of(known, [&](double old) { return std::abs(height - old) <= kSameHeight * old; });
    };
    const bool fruitful =
        heights.size() > 1 &&
        std::any_of(heights.begin(), heights.begin() + std::min(std::ssize(heights), kLeadingRivals), unknown);
    const bool risen = goal > first_round_ && lower() > before * (1 + kSameHeight);
    const double affordable = std::min(kWorkForAllRounds / sweep_cost(table_), kMostStarts) * (risen ? 4 : 1);
    if (options_.starts > 0 || !(fruitful || risen) || 2 * static_cast<double>(goal) > affordable) return;
    known = heights;
  }
}

// Near 1, plain steps may creep for ever. They go on only until they have cost as much as a preconditioner would.
void WitnessSearch::ascend(const Starts& starts, AscentPlan plan, bool faint) {
  // On a table with cheap sweeps, the time goes to the proof.
  if (options_.reports_progress && sweep_cost(table_) >= kCostlySweep) plan.done = &done_;
  AscentPlan plain = plan;
  const bool may_creep = table_.plain() && correlation_sq_ > 1 - kSlowGap;
  if (may_creep) {
    const double steps = preconditioner_ || spectrum_.mixes_slowly ? 0 : factor_cost(table_) / (8 * sweep_cost(table_));
    plain.most_steps =
        std::min(plan.most_steps,
                 std::max(static_cast<Index>(steps), peaked_ ? kPeakedStepsBeforeSmoothing : kStepsBeforeSmoothing));
  }
  // The small ascent would give up the faintest peaks as trivial.
  const bool small = !faint && suits_small_ascent(table_, plan);
  std::vector<Peak> found = small ? small_ascent(sweep_, starts, plan) : multistart_ascent(sweep_, starts, plain);
  if (may_creep && plain.most_steps < plan.most_steps && !context_.out_of_time()) {
    const std::vector<Peak> creeping = take_creeping(found);
    if (!creeping.empty()) {
      if (!preconditioner_)
        preconditioner_.emplace(table_, kShiftInGaps * std::max(1 - correlation_sq_, 1e-14), context_);
      plan.preconditioner = &*preconditioner_;
      plan.tolerance = (peaked_ ? kRoughTolerance : kFineTolerance) * options_.tolerance;
      plan.horizon = (peaked_ ? kCostlyHorizon : kLeastHorizon) * std::max(effort_, 1.0);
      plan.most_steps -= plain.most_steps;
      std::ranges::move(multistart_ascent(sweep_, smoothed(creeping, *plan.preconditioner), plan),
                        std::back_inserter(found));
      std::ranges::stable_sort(found, std::greater{}, &Peak::value);
    }
  }
  // A start that creeps up towards the best known for ever is no cause for doubt.
  cut_short_ |= !found.empty() && found[0].cut_short && std::abs(found[0].ratio() / lower() - 1) > 1e-9;
  // Those that fell back to the trivial point are not among the peaks.
  trivial_hits_ += starts.hits.empty() ? starts.beta.size() : std::reduce(starts.hits.begin(), starts.hits.end());
  for (const Peak& peak : found) trivial_hits_ -= peak.cost > kHomeCost ? peak.hits : 0;
  hold(std::move(found));
}

// Those that were still rising. Where the walk mixes slowly nearly all are, and their pace says little, so the best and
// an even sample of the rest stand for them.
std::vector<Peak> WitnessSearch::take_creeping(std::vector<Peak>& found) const {
  const Index size = std::ssize(found);
  const Index count = std::min(size, static_cast<Index>(static_cast<double>(kSmoothStarts) * std::max(effort_, 1.0)));
  const Index best = count / 2;
  if (spectrum_.mixes_slowly) {
    for (Index k = 0; k < size; ++k) found[k].cut_short = k < best;
    for (Index k = 0; k < count - best; ++k) found[best + k * (size - best) / (count - best)].cut_short = true;
  }
  const auto rising = std::ranges::stable_partition(found, std::logical_not{}, &Peak::cut_short);
  std::vector<Peak> creeping(std::make_move_iterator(rising.begin()), std::make_move_iterator(rising.end()));
  found.erase(rising.begin(), rising.end());
  return creeping;
}

// A witness that beats rho^2 changes little in a step of the walk. So a start that is far behind is first spread as far
// as the walk goes in the time that it takes to mix.
Starts WitnessSearch::smoothed(const std::vector<Peak>& ends, const LaplacianFactor& factor) const {
  Starts starts{Matrix(std::ssize(ends), table_.cols()), RowVector::Constant(std::ssize(ends), lower())};
  const Vector root = table_.p_y.sqrt();
  for (const Peak& end : ends) {
    Vector spread = end.sqrt_decoder.square() / root;
    if (1 - end.ratio() > kSmoothReach * factor.shift()) factor.smooth(spread.matrix());
    starts.sqrt_decoders.row(std::ssize(starts.hits)) = (spread * root).sqrt().matrix().normalized().transpose();
    starts.hits.push_back(end.hits);
  }
  return starts;
}

AscentPlan WitnessSearch::plan(double stop_above) const {
  const double cost = sweep_cost(table_);
  const double horizon = std::max(effort_, 1.0) *
                         std::clamp(kWorkForPatience / cost, cost < kCostlySweep ? kLeastHorizon : kCostlyHorizon, 1e5);
  // Steps shrink with rho^2 and with 1 - rho^2.
  const double scale = std::min(correlation_sq_, std::max(10 * (1 - correlation_sq_), 1e-3));
  // Near p_x only the top correlation can beat rho^2, and its tilts are starts of their own, unless it is repeated.
  const Vector& top = spectrum_.correlations_sq;
  const bool lone_top = top.size() == 1 || top[0] - top[1] > kLoneGap * top[0] * (1 - top[0]);
  return {.goal = AscentPlan::Goal::kRatio,
          .tolerance = (horizon > kLeastHorizon ? kFineTolerance : kRoughTolerance) * options_.tolerance * scale,
          .horizon = horizon,
          .most_steps = options_.most_steps,
          .grace = kGrace,
          .to_beat = lower(),
          .stop_above = stop_above,
          .trivial_ratio = lone_top ? correlation_sq_ : 0};
}

void WitnessSearch::hold(std::vector<Peak> found) {
  const Index most = std::clamp(kLargestBatch / table_.cols(), kPeaksHeld, kRivalsHeld);
  for (Peak& peak : found) {
    const auto same = std::ranges::find_if(peaks_, [&](const Peak& other) {
      return (peak.sqrt_decoder - other.sqrt_decoder).square().sum() < kSamePeak * std::min(peak.relevance, 1.0);
    });
    if (same != peaks_.end()) {
      same->hits = peak.hits += same->hits;
      if (same->ratio() >= peak.ratio()) continue;
      peaks_.erase(same);
    }
    peaks_.insert(std::ranges::upper_bound(peaks_, peak.ratio(), std::greater{}, &Peak::ratio), std::move(peak));
    while (std::ssize(peaks_) > (rivals(peaks_.back().ratio(), lower()) ? most : kPeaksHeld)) peaks_.pop_back();
  }
}

// Best first. Symmetry makes many peaks of one height, which count once,
// and a broad witness below rho^2 is taken to be on its way to the trivial point.
std::vector<double> WitnessSearch::rival_heights() const {
  std::vector<double> heights{lower()};
  for (const Peak& peak : peaks_) {
    const bool apart = peak.ratio() > correlation_sq_ || peak.cost > kSharpCost;
    if (apart && rivals(peak.ratio(), lower()) && peak.ratio() < heights.back() * (1 - kSameHeight))
      heights.push_back(peak.ratio());
  }
  return heights;
}

SearchEvidence WitnessSearch::evidence() const {
  SearchEvidence evidence{started_, portfolio_.local_ascents(), std::ssize(rival_heights()), 0};
  for (const Peak& peak : peaks_) evidence.hits += peak.ratio() >= lower() * (1 - kSameHeight) ? peak.hits : 0;
  if (lower() == correlation_sq_) evidence.hits = trivial_hits_;
  return evidence;
}

Index WitnessSearch::by_root(ThresholdMethod method) {
  Index tests = 0;
  const auto test = [&](double beta) {
    ++tests;
    return excess(beta);
  };
  const double low = correlation_sq_;
  if (test(low) <= 0) return tests;
  const double at_high = test(1);
  (method == ThresholdMethod::kBrent ? brent : bisect)(test, {low, test(low), 1, at_high},
                                                       options_.tolerance * lower());
  return tests;
}

// The witness test: the largest D(rW || p_y) - beta D(r || p_x) over non-trivial r. Above beta* the supremum is 0,
// but over the witnesses held it is negative, which gives a root finder its change of sign.
double WitnessSearch::excess(double beta) {
  const auto best_held = [&] {
    double best = -kInfinity;
    for (const Peak& peak : peaks_) best = std::max(best, peak.relevance - beta * peak.cost);
    return best;
  };
  if (best_held() > 0) return best_held();
  StartList held(table_, context_);
  for (const Peak& peak : peaks_) held.add_sqrt_decoder(peak.sqrt_decoder, peak.ratio());
  Starts again = held.all();
  again.hits.resize(held.size(), 0);
  ascend(again, plan(beta));
  // A "no" needs the fresh starts too, unless they were just followed against a beta that is all but the same.
  if (best_held() <= 0 && refuted_ - beta > kSameTest * (beta - correlation_sq_)) {
    survey(beta);
    if (best_held() <= 0) refuted_ = beta;
  }
  return peaks_.empty() ? -1 : best_held();
}

// Without this, one table in a hundred is missed by 1e-7 or more, and without the grids one in thousands by 1e-8.
void WitnessSearch::beside_trivial() {
  if (lower() > correlation_sq_ * (1 + kFaintLead) || correlation_sq_ <= 0) return;
  const auto follow = [&](const StartList& list) {
    AscentPlan patient = plan();
    patient.grace = kFaintGrace;
    patient.trivial_ratio = 0;
    Starts starts = list.all();
    starts.hits.resize(list.size(), 0);
    ascend(starts, patient, true);
  };
  follow(faint_starts(table_, spectrum_, context_));
  // There an ascent hardly changes its distance from the trivial point, so ever finer grids find that.
  for (const double step : {1.38, 1.075}) {
    if (lower() - correlation_sq_ <= options_.tolerance * lower() || peaks_[0].cost > kFaintCost) return;
    follow(rescaled_starts(table_, peaks_[0], step, context_));
  }
}

}  // namespace betastar
