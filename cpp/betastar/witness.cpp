#include "betastar/witness.hpp"

#include <cmath>
#include <numeric>

#include "betastar/accelerator.hpp"
#include "betastar/divergence.hpp"
#include "betastar/memory.hpp"
#include "betastar/reduce.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

constexpr Index kMemory = 4;
// Squared distances between roots. Two columns have met within this share of their distance from the trivial decoder,
// or for a price, from the nearest known one.
constexpr double kMetForRatio = 1e-3;
constexpr double kMetForPrice = 0.15;
// In multiples of beta, which is about a cluster's own width: a column is the known decoder, or is near it.
constexpr double kSameAsKnown = 1e-4;
constexpr double kNearKnown = 0.3;

using Goal = Climb::Goal;

// Exponents are capped so that squares stay finite; a column that reaches the cap is shifted and swept again.
constexpr double kExponentCap = 300;
// Nearer to p_x than this, rounding would decide the ratio.
constexpr double kTrivialCost = 1e-12;
constexpr Index kRecentSteps = 3;

// Sums over the rows, with s the exponent and e = exp(s), one of each for each column.
enum Sum : Index {
  kMoment,   // p e s; for a price, p e^2
  kSurplus,  // p (e s - e + 1), whose terms do not cancel near the trivial point
  kSumCount
};

template <bool ForPrice>
void tilt(const Block& block, const double* p_x, const double* log_norm) {
  for (Index k = 0; k < block.width; k += Pack::size) {
    Pack peak = Pack::load(block.maxima + k);
    Pack moment = 0.0;
    Pack surplus = 0.0;
    for (Index x = block.rows.begin; x < block.rows.end; ++x) {
      double* cell = block.values.row(x - block.rows.begin) + k;
      Pack s = Pack::load(cell);
      if constexpr (ForPrice) s = s - log_norm[x];
      peak = max(peak, s);
      s = min(s, Pack(kExponentCap));
      const Pack e = exp(s);
      const Pack weight = e * p_x[x];
      weight.store(cell);
      moment = fma(weight, ForPrice ? e : s, moment);
      if constexpr (!ForPrice) {
        const Pack series = s * s * polynomial<4, [](int i) { return (i + 1) * inverse_factorial(i + 2); }>(s);
        surplus = fma(select(abs(s) < 4e-3, series, fma(e, s, 1.0 - e)), Pack(p_x[x]), surplus);
      }
    }
    peak.store(block.maxima + k);
    moment.add_to(block.sums + kMoment * block.width + k);
    surplus.add_to(block.sums + kSurplus * block.width + k);
  }
}

struct Lane {
  Peak best;
  std::array<double, kRecentSteps> gains{kInfinity, kInfinity, kInfinity};
  bool live = true;
  bool reported = true;

  double pace() const { return *std::max_element(gains.begin(), gains.end()); }
};

class Climber {
 public:
  Climber(Sweep& sweep, const Starts& starts, const Climb& plan)
      : sweep_(sweep),
        table_(sweep.table()),
        context_(sweep.context()),
        plan_(plan),
        lanes_(starts.roots.cols()),
        accelerator_(table_.cols(), padded(starts.roots.cols()), kMemory, Accelerator::Columns::kIndependent,
                     context_) {
    std::vector<Index> all(lanes_.size());
    std::iota(all.begin(), all.end(), 0);
    point_ = take_columns(starts.roots, all);
    beta_ = take_columns(starts.beta, all);
    shift_ = RowVector::Zero(point_.cols());
  }

  std::vector<Peak> run() {
    for (Index step = 0; !lanes_.empty(); ++step) {
      evaluate();
      accelerator_.advance(point_, plain_, value_, metric_, slack_);
      record(step);
      if (plan_.goal == Goal::kPrice && step >= 1) drop_known();
      if (step % 2 == 1) drop_repeats();
      const bool last = step + 1 >= plan_.most_steps || context_.out_of_time() || succeeded_;
      retire(last);
    }
    std::stable_sort(peaks_.begin(), peaks_.end(), [](const Peak& a, const Peak& b) { return a.value > b.value; });
    return std::move(peaks_);
  }

 private:
  // Sweeps once, or twice if a column's exponents were out of range and have to be shifted.
  void sweep_in_range() {
    scores_from_roots(table_, point_, beta_.inverse(), scores_, context_);
    const auto step = [&](const Block& block) {
      if (plan_.goal == Goal::kPrice) return tilt<true>(block, table_.p_x.data(), plan_.log_norm->data());
      tilt<false>(block, table_.p_x.data(), nullptr);
    };
    sweep_.run(&scores_, shift_, kSumCount * point_.cols(), step, &mass_);
    if ((sweep_.maxima().abs() > kExponentCap).any()) {
      shift_ -= (sweep_.maxima().abs() > kExponentCap).select(sweep_.maxima(), 0.0);
      sweep_.run(&scores_, shift_, kSumCount * point_.cols(), step, &mass_);
    }
  }

  void evaluate() {
    const Index width = point_.cols();
    sweep_in_range();
    const RowVector total = column_sums(mass_, context_).max(1e-305);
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
      slack_ = RowVector::Constant(width, 4e-15);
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
    slack_ = 4e-15 * value_;
  }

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
      } else {
        lane.best.relevance = relevance_[k];
        lane.best.cost = cost_[k];
        if (cost_[k] <= kTrivialCost || relevance_[k] <= 0) {
          lane.live = lane.reported = false;
          continue;
        }
      }
      succeeded_ |= value_[k] > plan_.stop_above;
      if (plan_.goal == Goal::kRatio) {
        beta_[k] = value_[k];
        plan_.to_beat = std::max(plan_.to_beat, value_[k]);
      }
    }
    for (Lane& lane : lanes_) {
      if (!lane.live) continue;

      const double lead = lane.best.value - plan_.to_beat;
      // A decoder that is already news need not be found exactly.
      const double tolerance = std::max(plan_.tolerance, plan_.goal == Goal::kPrice ? 0.02 * lead : 0);
      if (lane.pace() <= tolerance || lead + plan_.horizon * lane.pace() < 0) lane.live = false;
    }
  }

  // Around a known decoder the value falls with the square of the distance, and a new peak needs the higher powers to
  // overturn that. A column that is too near for them to do so is only on its way home.
  void drop_known() {
    const Neighbours near = nearest_columns(plain_, *plan_.known, plan_.known_values->size(), plain_.rows(), context_);
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      Peak& best = lanes_[k].best;
      if (best.root.size() > 0 || !accelerator_.accepted(k)) continue;
      best.distance = near.distance[k];
      best.lead = best.value - (*plan_.known_values)[near.index[k]];
      const double reach = best.distance / plan_.beta;
      // A peak this near gains about the square of its distance.
      if (reach < std::min(kSameAsKnown, 2 * std::sqrt(plan_.tolerance / plan_.beta)))
        lanes_[k].live = lanes_[k].reported = false;
      if (reach < kNearKnown && -best.lead > plan_.caution * best.distance * reach) lanes_[k].live = false;
    }
  }

  // Drops a column whose decoder is close to a better one's, measured against its distance from the trivial decoder.
  void drop_repeats() {
    const Matrix products = column_products(plain_, plain_, plain_.rows(), context_);
    const double work = 8.0 * static_cast<double>(plain_.size());
    RowVector reach = sum_parts(context_, plain_.rows(), work, plain_.cols(), [&](Range part, double* total) {
      for (Index y = part.begin; y < part.end; ++y) {
        Eigen::Map<RowVector>(total, plain_.cols()) += (plain_.row(y) - std::sqrt(table_.p_y[y])).square();
      }
    });
    reach *= kMetForRatio;
    for (Index k = 0; k < std::ssize(lanes_) && plan_.goal == Goal::kPrice; ++k)
      reach[k] = kMetForPrice * lanes_[k].best.distance;
    const auto comparable = [&](Index k) { return lanes_[k].reported && accelerator_.accepted(k); };
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      for (Index other = 0; other < std::ssize(lanes_) && comparable(k); ++other) {
        if (products(k, k) + products(other, other) - 2 * products(k, other) > reach[k]) continue;
        if (other != k && comparable(other) && lanes_[other].best.value >= lanes_[k].best.value) {
          lanes_[k].live = lanes_[k].reported = false;
        }
      }
    }
  }

  // Collects the columns that have stopped, once that narrows the sweep.
  void retire(bool everything) {
    std::vector<Index> live;
    for (Index k = 0; k < std::ssize(lanes_) && !everything; ++k) {
      if (lanes_[k].live) live.push_back(k);
    }
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      Lane& lane = lanes_[k];
      if ((lane.live && !everything) || !lane.reported || lane.best.root.size() > 0) continue;
      lane.best.root = accelerator_.best_update(k);
      lane.best.cut_short = lane.live && !succeeded_;
    }
    if (static_cast<double>(padded(std::ssize(live))) > 0.8 * static_cast<double>(point_.cols())) return;
    std::vector<Lane> remaining;
    for (Lane& lane : lanes_) {
      if (lane.live && !everything) {
        remaining.push_back(std::move(lane));
      } else if (lane.reported) {
        peaks_.push_back(std::move(lane.best));
      }
    }
    lanes_ = std::move(remaining);
    if (lanes_.empty()) return;
    accelerator_.keep_columns(live);
    point_ = take_columns(point_, live);
    beta_ = take_columns(beta_, live);
    shift_ = take_columns(shift_, live);
  }

  Sweep& sweep_;
  const Table& table_;
  Context& context_;
  Climb plan_;
  std::vector<Lane> lanes_;
  std::vector<Peak> peaks_;
  bool succeeded_ = false;
  Accelerator accelerator_;
  Matrix point_, plain_, scores_, mass_;
  RowVector beta_, shift_, value_, metric_, slack_, relevance_, cost_, log_weight_;
};

}  // namespace

std::vector<Peak> climb(Sweep& sweep, const Starts& starts, const Climb& plan) {
  if (starts.roots.cols() == 0) return {};
  return Climber(sweep, starts, plan).run();
}

Vector witness_of(const Table& table, const Vector& root, double beta, Context& context) {
  const Vector scores = (root.square() / (root.square().sum() * table.p_y)).max(kDecoderFloor).log() / beta;
  const Vector exponents = table.times(scores, context);
  const double peak = exponents.maxCoeff();
  const Vector witness = peak < kExponentCap
                             ? Vector(table.p_x * exponents.exp())
                             : Vector((exponents + table.p_x.log() - (exponents + table.p_x.log()).maxCoeff()).exp());
  return witness / witness.sum();
}

double witness_ratio(const Table& table, const Vector& witness, Context& context) {
  const Vector change = witness - table.p_x;
  const double cost = divergence_of_change(change, table.p_x);
  return cost > 0 ? divergence_of_change(table.mix_rows(change, context), table.p_y) / cost : 0;
}

}  // namespace betastar
