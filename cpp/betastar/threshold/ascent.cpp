#include "betastar/threshold/ascent.hpp"

#include <cmath>
#include <numeric>

#include "betastar/base/divergence.hpp"
#include "betastar/kernels/accelerator.hpp"
#include "betastar/kernels/precision.hpp"
#include "betastar/kernels/state.hpp"
#include "betastar/threshold/policy.hpp"
#include "betastar/threshold/surplus.hpp"

namespace betastar {
namespace {

constexpr Index kMemory = 4;
// Two columns have met within this share of their squared distance from the trivial decoder.
constexpr double kMetForRatio = 1e-3;
using threshold_policy::kMetForPrice;
// In multiples of beta, which is about a cluster's own width: a column is the known decoder, or is near it.
constexpr double kSameAsKnown = 1e-4;
constexpr double kNearKnown = 0.3;

using Goal = AscentPlan::Goal;

// Exponents are capped so that squares stay finite; a column that reaches the cap is shifted and swept again.
template <class Real>
constexpr double kExponentCap = kSingle<Real> ? 40 : 300;
template <class Real>
constexpr double kLeastPeak = kSingle<Real> ? -10 : -300;
// Nearer to p_x than this, rounding would decide the ratio.
constexpr double kTrivialCost = 1e-12;
// Single precision would lose a faint peak, so it gives up a faint column that is within this share of the lead.
// Near 1, where ratios crowd together, it is a quarter of that.
constexpr double kFaintReach = 0.02;
// A column that goes on in double precision has lost its momentum, and gets this many steps to regain it.
constexpr Index kStepsToResume = 4;
constexpr Index kLargestResumedBatch = Index{1} << 20;  // cells of a state
constexpr Index kRecentSteps = 3;
constexpr double kMostReported = 0.9;  // of the progress, since more starts may follow

// Sums over the rows, with s the exponent and e = exp(s), one of each for each column.
enum Sum : Index {
  kMoment,   // p e s; for a price, p e^2
  kSurplus,  // p (e s - e + 1), whose terms do not cancel near the trivial point
  kSumCount
};

template <bool ForPrice, class Real>
void tilt(const BlockOf<Real>& block, const double* p_x, const double* log_norm) {
  using Pack = PackOf<Real>;
  const Index rows = block.rows.size();
  std::array<Real, kMostBlockRows> masses;
  [[maybe_unused]] std::array<Real, kMostBlockRows> norms;
  std::copy_n(p_x + block.rows.begin, rows, masses.data());
  if constexpr (ForPrice) std::copy_n(log_norm + block.rows.begin, rows, norms.data());
  for (Index k = 0; k < block.width; k += Pack::size) {
    Pack peak = Pack::load(block.maxima + k);
    Pack moment = 0.0;
    Pack surplus = 0.0;
    for (Index i = 0; i < rows; ++i) {
      Real* cell = block.values.row(i) + k;
      Pack s = Pack::load(cell);
      if constexpr (ForPrice) s = s - norms[i];
      peak = max(peak, s);
      s = min(s, kExponentCap<Real>);
      const Pack e = exp(s);
      const Pack weight = e * masses[i];
      weight.store(cell);
      moment = fma(weight, ForPrice ? e : s, moment);
      if constexpr (!ForPrice) surplus = fma(surplus_term(s, e), masses[i], surplus);
    }
    peak.store(block.maxima + k);
    moment.add_to(block.sums + kMoment * block.width + k);
    surplus.add_to(block.sums + kSurplus * block.width + k);
  }
}

void sort_best_first(std::vector<Peak>& peaks) {
  std::stable_sort(peaks.begin(), peaks.end(), [](const Peak& a, const Peak& b) { return a.value > b.value; });
}

struct Lane {
  Peak best;
  std::array<double, kRecentSteps> gains{kInfinity, kInfinity, kInfinity};

  bool live = true;
  bool behind = false;  // at its pace it would not catch up, but it goes on for as long as it has a place in the sweep
  bool homeward = false;
  bool reported = true;

  bool wanted() const { return live && !behind; }
  double pace() const { return *std::max_element(gains.begin(), gains.end()); }
};

template <class Real>
class Ascent {
 public:
  // `noise` is the error in a value.
  Ascent(SweepOf<Real>& sweep, const Starts& starts, const AscentPlan& plan, double noise)
      : sweep_(sweep),
        table_(sweep.table()),
        context_(sweep.context()),
        plan_(plan),
        noise_(noise),
        lanes_(starts.beta.size()),
        accelerator_(table_.cols(), padded<Real>(starts.beta.size()), kMemory, Columns::kIndependent, context_) {
    std::vector<Index> all(lanes_.size());
    std::iota(all.begin(), all.end(), 0);
    all = padded<Real>(all);
    const auto cell = [&](Index y, Index k) { return static_cast<Real>(starts.sqrt_decoders(all[k], y)); };
    assign(point_, MatrixOf<Real>::NullaryExpr(table_.cols(), std::ssize(all), cell), context_, 20);
    beta_ = starts.beta(all);
    shift_ = RowVector::Zero(point_.cols());
    for (Index k = 0; k < std::ssize(starts.hits); ++k) lanes_[k].best.hits = starts.hits[k];
    if (plan.known != nullptr) known_ = pad_columns<Real>(*plan.known, context_);
  }

  std::vector<Peak> run() {
    for (Index step = 0; !lanes_.empty(); ++step) {
      evaluate();
      advance();
      record(step);
      if (plan_.done != nullptr) report_progress();
      if (plan_.goal == Goal::kPrice && step >= 1) drop_known();
      if (step % 2 == 1) drop_repeats();
      const bool last = step + 1 >= plan_.most_steps || context_.out_of_time() || succeeded_;
      // Once one pack holds them, double precision costs no more. The leading ratio always needs it.
      const bool few =
          kSingle<Real> && plan_.goal == Goal::kRatio && std::ranges::count_if(lanes_, &Lane::wanted) < Pack::size;
      retire(last || few);
    }
    sort_best_first(peaks_);
    return std::move(peaks_);
  }

 private:
  // Sweeps once, or twice if a column's exponents were out of range and have to be shifted.
  void sweep_in_range() {
    scores_from_roots(table_, point_, beta_.inverse(), scores_, context_);
    const auto step = [&](const BlockOf<Real>& block) {
      if (plan_.goal == Goal::kPrice) return tilt<true>(block, table_.p_x.data(), plan_.log_norm->data());
      tilt<false>(block, table_.p_x.data(), nullptr);
    };
    sweep_.run(&scores_, shift_, kSumCount * point_.cols(), step, &mass_);
    const auto peaks = sweep_.maxima();
    // A shift that is left from a wild step would cost a faint column its digits.
    const RowVector needless = ((peaks - shift_).abs() < 1).select(shift_, 0.0);
    const RowVector stray =
        (needless == 0 && (peaks > kExponentCap<Real> || peaks < kLeastPeak<Real>)).select(peaks, needless);
    if ((stray == 0).all()) return;
    shift_ -= stray;
    sweep_.run(&scores_, shift_, kSumCount * point_.cols(), step, &mass_);
  }

  void evaluate() {
    const Index width = point_.cols();
    sweep_in_range();
    const RowVector total = column_sums(mass_, context_).max(kLeastWeight);
    const RowVector log_total = total.log();
    resize_large(plain_, point_.rows(), width);
    roots_from_mass(mass_, total, plain_, context_);
    const auto moment = sweep_.sums().segment(kMoment * width, width);
    metric_ = RowVector::Ones(width);
    if (plan_.goal == Goal::kPrice) {
      value_ = plan_.beta * (log_total - shift_);
      // (c - 1) / mean of (e - 1)^2, in terms that cannot overflow.
      const RowVector inverse_c = (shift_ - log_total).min(0.0).exp();
      const RowVector spread = moment / total - total * inverse_c * (2 - inverse_c);
      log_weight_ = shift_ + ((1 - inverse_c).max(1e-300) / spread.max(1e-300)).log();
      slack_ = RowVector::Constant(width, 4e-15 + noise_);
      return;
    }
    RowVector near = sweep_.sums().segment(kSurplus * width, width);
    for (Index k = 0; k < width; k += Pack::size) {
      (Pack::load(&near[k]) - divergence_term(Pack::load(&total[k]) - 1.0, 1.0)).store(&near[k]);
    }
    cost_ = (log_total.abs() < 0.5).select(near / total, moment / total - log_total).max(1e-300);
    relevance_ = column_divergences(table_, mass_, total, context_);
    value_ = (cost_ > kTrivialCost).select(relevance_ / cost_, 0.0);
    metric_ = cost_.max(kTrivialCost).inverse();
    slack_ = 4e-15 * value_ + noise_;
  }

  // With a preconditioner R'R, the accelerator works on R times the roots, where the plain step is a good one. Its
  // length falls for a column so far behind that the shift does not cover the curvature in its tails.
  void advance() {
    if constexpr (!kSingle<Real>) {
      if (const LaplacianFactor* factor = plan_.preconditioner) {
        using namespace threshold_policy;
        const RowVector length = kSmoothDamping * (kSmoothReach * factor->shift() / (1 - value_).max(1e-300)).min(1.0);
        assign(mass_, (plain_ - point_).rowwise() * length, context_);
        factor->solve_transposed(mass_);
        factor->multiply(point_);
        assign(mass_, mass_ + point_, context_);
        accelerator_.advance(point_, mass_, value_, metric_ / length, slack_);
        return factor->solve(point_);
      }
    }
    accelerator_.advance(point_, plain_, value_, metric_, slack_);
  }

  // Notes where these columns ended.
  void take_decoders(const std::vector<Index>& columns) {
    Matrix roots;
    if (plan_.preconditioner != nullptr && !columns.empty()) {
      roots = accelerator_.best_point().template cast<double>();
      plan_.preconditioner->solve(roots);
    }
    const Index count = std::ssize(columns);
    context_.parallel_for(count, 100.0 * static_cast<double>(table_.cols() * count), [&](Index i, int) {
      Lane& lane = lanes_[columns[i]];
      lane.best.sqrt_decoder = roots.size() > 0 ? roots.col(columns[i]).abs() : accelerator_.best_update(columns[i]);
      lane.best.cut_short |= lane.wanted() && !succeeded_;
    });
  }

  bool faint(const Lane& lane) const { return plan_.goal == Goal::kRatio && lane.best.cost < kFaintCost; }

  void record(Index step) {
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      Lane& lane = lanes_[k];
      if (!lane.live || !accelerator_.accepted(k)) continue;

      std::shift_right(lane.gains.begin(), lane.gains.end(), 1);
      lane.gains[0] = value_[k] - lane.best.value;
      if (step == 1) lane.gains.fill(std::abs(lane.gains[0]));
      lane.best.value = value_[k];
      if (plan_.goal == Goal::kPrice) {
        lane.best.log_weight = log_weight_[k];
        continue;
      }
      lane.best.relevance = relevance_[k];
      lane.homeward =
          cost_[k] < std::min(lane.best.cost, threshold_policy::kHomeCost) && value_[k] < plan_.trivial_ratio;
      lane.best.cost = cost_[k];
      if (cost_[k] <= kTrivialCost || relevance_[k] <= 0) {
        lane.live = lane.reported = false;
        continue;
      }
      beta_[k] = value_[k];
      if (kSingle<Real> && faint(lane)) continue;  // too uncertain to set the pace
      succeeded_ |= value_[k] > plan_.stop_above + noise_;
      plan_.to_beat = std::max(plan_.to_beat, value_[k]);
    }
    for (Lane& lane : lanes_) lane.live = lane.live && goes_on(lane, step);
  }

  // Gains fall about geometrically, and the search ends soon after the leader's are within the tolerance.
  void report_progress() const {
    double pace = plan_.tolerance;
    for (const Lane& lane : lanes_)
      pace = std::max(pace, lane.live && lane.best.value >= plan_.to_beat ? lane.pace() : 0);
    if (pace == plan_.tolerance || plan_.tolerance <= 0) return;
    *plan_.done = std::max(*plan_.done, kMostReported * std::log(pace) / std::log(plan_.tolerance));
    context_.set_progress(*plan_.done);
  }

  bool goes_on(Lane& lane, Index step) const {
    const double lead = lane.best.value - plan_.to_beat;
    if (kSingle<Real> && faint(lane)) {
      const double reach = kFaintReach * plan_.to_beat * std::clamp(5 * (1 - plan_.to_beat), 0.25, 1.0);
      lane.best.cut_short = lead > -reach && !(lane.homeward && lead < -100 * noise_);
      if (lane.best.cut_short || lane.best.cost < 1e-3 * kFaintCost) return false;
    }
    // A decoder that is already news need not be found exactly.
    const double tolerance = std::max({plan_.tolerance, noise_, plan_.goal == Goal::kPrice ? 0.02 * lead : 0});
    lane.behind = step >= plan_.grace && (lane.homeward || lead + plan_.horizon * lane.pace() < 0);
    return lane.pace() > tolerance;
  }

  // Around a known decoder the value falls with the square of the distance, and a new peak needs the higher powers to
  // overturn that. A column that is too near for them to do so is only on its way home.
  void drop_known() {
    const Neighbours near = nearest_columns(plain_, known_, plan_.known_values->size(), plain_.rows(), context_);
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      Peak& best = lanes_[k].best;
      if (best.sqrt_decoder.size() > 0 || !accelerator_.accepted(k)) continue;
      best.distance = near.distance[k];
      best.lead = best.value - (*plan_.known_values)[near.index[k]];
      const double reach = best.distance / plan_.beta;
      // A peak this near gains about the square of its distance.
      if (reach < std::min(kSameAsKnown, 2 * std::sqrt(plan_.tolerance / plan_.beta)))
        lanes_[k].live = lanes_[k].reported = false;
      if (reach < kNearKnown && plan_.to_beat - best.lead > plan_.caution * best.distance * reach)
        lanes_[k].live = false;
    }
  }

  // Drops a column whose decoder is close to a better one's, measured against its distance from the trivial decoder.
  void drop_repeats() {
    const Matrix products = column_products(plain_, plain_, plain_.rows(), context_);
    RowVector reach(plain_.cols());
    if (plan_.goal == Goal::kPrice) {
      for (Index k = 0; k < std::ssize(lanes_); ++k) reach[k] = kMetForPrice * lanes_[k].best.distance;
    } else {
      reach = kMetForRatio * sum_down<Real>(plain_.rows(), plain_.cols(), 8, context_, [&](Index y, Index k) {
                const PackOf<Real> offset = PackOf<Real>::load(&plain_(y, k)) - std::sqrt(table_.p_y[y]);
                return offset * offset;
              });
    }
    const auto comparable = [&](Index k) { return lanes_[k].reported && accelerator_.accepted(k); };
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      for (Index other = 0; other < std::ssize(lanes_) && comparable(k); ++other) {
        if (products(k, k) + products(other, other) - 2 * products(k, other) > reach[k]) continue;
        if (other != k && comparable(other) && lanes_[other].best.value >= lanes_[k].best.value) {
          lanes_[k].live = lanes_[k].reported = false;
          lanes_[other].best.hits += lanes_[k].best.hits;
        }
      }
    }
  }

  // Collects the columns that have stopped, and those that are behind, once that narrows the sweep.
  void retire(bool everything) {
    const Index width = everything ? 0 : padded<Real>(std::ranges::count_if(lanes_, &Lane::wanted));
    const bool narrows = static_cast<double>(width) <= 0.8 * static_cast<double>(point_.cols());
    std::vector<Index> live;
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      if (lanes_[k].live) live.push_back(k);
    }
    if (narrows && std::ssize(live) > width) {
      std::ranges::stable_sort(live, std::greater{},
                               [&](Index k) { return std::pair(lanes_[k].wanted(), lanes_[k].best.value); });
      live.resize(width);
      std::ranges::sort(live);
    }
    const auto stays = [&](Index k) { return std::ranges::binary_search(live, k); };
    std::vector<Index> stopped;
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      if (lanes_[k].reported && lanes_[k].best.sqrt_decoder.size() == 0 && !stays(k)) stopped.push_back(k);
    }
    take_decoders(stopped);
    if (!narrows) return;
    std::vector<Lane> remaining;
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      if (stays(k)) {
        remaining.push_back(std::move(lanes_[k]));
      } else if (lanes_[k].reported) {
        peaks_.push_back(std::move(lanes_[k].best));
      }
    }
    lanes_ = std::move(remaining);
    if (lanes_.empty()) return;
    live = padded<Real>(live);
    accelerator_.keep_columns(live);
    point_ = take_columns(point_, live, context_);
    beta_ = take_columns(beta_, live, context_);
    shift_ = take_columns(shift_, live, context_);
  }

  SweepOf<Real>& sweep_;
  const Table& table_;
  Context& context_;
  AscentPlan plan_;
  double noise_;
  std::vector<Lane> lanes_;
  std::vector<Peak> peaks_;
  bool succeeded_ = false;
  Accelerator<Real> accelerator_;
  MatrixOf<Real> point_, plain_, scores_, mass_, known_;
  RowVector beta_, shift_, value_, metric_, slack_, relevance_, cost_, log_weight_;
};

std::vector<Peak> ascend_in_single(const Table& table, const Starts& starts, const AscentPlan& plan, double noise,
                                   Context& context) {
  SweepOf<float> sweep(table, context);
  return Ascent(sweep, starts, plan, noise).run();
}

}  // namespace

std::vector<Peak> multistart_ascent(Sweep& sweep, const Starts& starts, const AscentPlan& plan) {
  if (starts.beta.size() == 0) return {};
  const Table& table = sweep.table();
  const bool for_price = plan.goal == Goal::kPrice;
  const double beta = for_price ? plan.beta : plan.to_beat;
  const std::optional<double> relative_noise = single_precision_noise(table, beta, starts.beta.size());
  if (!relative_noise || plan.preconditioner != nullptr) return Ascent(sweep, starts, plan, 0).run();

  const double noise = 3 * beta * *relative_noise;
  std::vector<Peak> peaks = ascend_in_single(table, starts, plan, noise, sweep.context());
  // A column rested once its steps were lost in the noise, so it might have gained this much more.
  const double margin = plan.horizon * noise;
  double leader = plan.to_beat;
  for (const Peak& peak : peaks) leader = std::max(leader, peak.cost < kFaintCost ? 0 : peak.value);
  const auto doubtful = std::stable_partition(peaks.begin(), peaks.end(), [&](const Peak& peak) {
    if (!for_price) return !peak.cut_short && peak.value < leader - margin;
    return peak.value < -margin || std::min(peak.value, std::abs(peak.lead)) > margin;
  });
  const std::vector<Peak> unsure(std::make_move_iterator(doubtful), std::make_move_iterator(peaks.end()));
  peaks.erase(doubtful, peaks.end());
  AscentPlan resumed = plan;
  resumed.grace = for_price ? 0 : kStepsToResume;
  // So short an ascent only sorts the starts, which takes one exact value of each.
  if (!for_price && plan.most_steps < kStepsToResume) resumed.most_steps = 1;
  const Index batch = std::max<Index>(1, kLargestResumedBatch / table.cols() / Pack::size) * Pack::size;
  for (Index first = 0; first < std::ssize(unsure); first += batch) {
    const Index count = std::min(batch, std::ssize(unsure) - first);
    Starts again{Matrix(count, table.cols()), RowVector(count)};
    for (Index k = 0; k < count; ++k) {
      again.sqrt_decoders.row(k) = unsure[first + k].sqrt_decoder.transpose();
      again.beta[k] = for_price ? plan.beta : unsure[first + k].value;
      again.hits.push_back(unsure[first + k].hits);
    }
    for (Peak& peak : Ascent(sweep, again, resumed, 0).run()) {
      if (!for_price) resumed.to_beat = std::max(resumed.to_beat, peak.value);
      peaks.push_back(std::move(peak));
    }
  }
  sort_best_first(peaks);
  return peaks;
}

}  // namespace betastar
