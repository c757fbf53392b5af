#include "betastar/soft/screen.hpp"

#include "betastar/kernels/precision.hpp"
#include "betastar/kernels/state.hpp"
#include "betastar/soft/policy.hpp"
#include "betastar/threshold/policy.hpp"

namespace betastar {
namespace {

using Cells = PackOf<float>;
using State = MatrixOf<float>;

// A column that reaches this exponent is far above 1, and must not overflow.
constexpr double kLargestExponent = 60;
constexpr double kLeastTotal = 1e-30;

// Squared distances from a known decoder, in multiples of beta, which is about a cluster's own width.
constexpr double kNearKnown = 0.3;
constexpr double kAtKnown = 1e-3;
constexpr double kRoundedDistance = 1e-6;
// The noise times a longer horizon would leave most peaks in doubt.
constexpr double kLongestHorizon = 100;
// In multiples of the last step: at most, and where the steps are not shrinking.
constexpr double kMostMomentum = 4;
constexpr double kBlindMomentum = 0.5;

class Screen {
 public:
  // `noise` is the error in a value.
  Screen(const Table& table, const Starts& starts, const AscentPlan& plan, double noise, Context& context)
      : table_(table),
        context_(context),
        plan_(plan),
        noise_(noise),
        sweep_(table, context),
        log_weights_((table.p_x.log() - *plan.log_norm).cast<float>()),
        known_(pad_columns<float>(*plan.known, context)),
        point_(pad_columns<float>(starts.sqrt_decoders.transpose(), context)),
        plain_(point_),
        change_(State::Zero(point_.rows(), point_.cols())),
        lanes_(starts.beta.size()) {}

  // Returns the peaks that are plainly no improvement, and adds the rest to `doubtful`.
  std::vector<Peak> run(std::vector<Vector>& doubtful) {
    std::vector<Peak> peaks;
    for (Index step = 0; !lanes_.empty(); ++step) {
      advance();
      if (step == 0) continue;
      const Neighbours near = nearest_columns(plain_, known_, plan_.known->cols(), table_.cols(), context_);
      const bool last = step + 1 >= std::min(plan_.most_steps, policy::kScreenSteps) || context_.out_of_time();
      const RowVectorOf<float> leaders = step % 2 == 1 ? leaders_near(near) : RowVectorOf<float>();
      for (Index k = std::ssize(lanes_) - 1; k >= 0; --k) {
        const Lane& lane = lanes_[k];
        const double distance = near.distance[k];
        const double lead = lane.value - (*plan_.known_values)[near.index[k]];
        const bool repeats = leaders.size() > 0 && leaders[k] > static_cast<float>(lane.value);
        const Verdict verdict = repeats ? Verdict::kGone : judge(lane, lead, distance);
        if (verdict == Verdict::kOpen && !last) continue;
        if (verdict == Verdict::kLow) {
          peaks.push_back(
              {.value = lane.value, .lead = lead, .distance = distance, .sqrt_decoder = plain_.col(k).cast<double>()});
        } else if (verdict != Verdict::kGone) {
          doubtful.emplace_back(plain_.col(k).cast<double>());
        }
        remove(k);
      }
      narrow();
    }
    return peaks;
  }

 private:
  enum class Verdict { kOpen, kGone, kLow, kDoubtful };
  struct Lane {
    double value = -kInfinity;  // the best so far
    double gain = kInfinity;    // in the last step that made any
    double pace = kInfinity;    // the larger of the last two gains
    bool bold = false;          // the point lies beyond the plain update
  };

  Verdict judge(const Lane& lane, double lead, double distance) const {
    if (lane.value == -kInfinity) return Verdict::kGone;
    const double reach = distance / plan_.beta;
    lead -= plan_.to_beat;
    if (lead > noise_) return Verdict::kDoubtful;
    // Around a known decoder the value falls with the square of the distance, and a new peak needs the higher powers to
    // overturn that. A column that is too near for them to do so is only on its way home.
    if (reach < kNearKnown && -lead - noise_ > plan_.caution * distance * reach)
      return reach < kAtKnown ? Verdict::kGone : Verdict::kLow;
    if (distance < kAtKnown / 10 * plan_.beta + kRoundedDistance) return Verdict::kGone;
    if (lane.value + std::min(plan_.horizon, kLongestHorizon) * std::max(lane.pace, noise_) < plan_.to_beat)
      return Verdict::kLow;
    return lane.pace > noise_ ? Verdict::kOpen : Verdict::kDoubtful;
  }

  // For each column, the best value among those that it has met.
  RowVectorOf<float> leaders_near(const Neighbours& known) const {
    const Index count = std::ssize(lanes_);
    const Index width = plain_.cols();
    RowVectorOf<float> leaders = RowVectorOf<float>::Constant(width, -kInfinity);
    const RowVectorOf<float> least_products = (1 - threshold_policy::kMetForPrice / 2 * known.distance).cast<float>();
    State products = State::Zero(count, width);
    add_column_products<float>({plain_.data(), width}, count, {plain_.data(), width}, width, plain_.rows(),
                               {products.data(), width});
    for (Index k = 0; k < width; k += Cells::size) {
      Cells best = -kInfinity;
      for (Index other = 0; other < count; ++other) {
        const auto met = Cells::load(&products(other, k)) > Cells::load(&least_products[k]);
        best = max(best, select(met, Cells(lanes_[other].value), best));
      }
      best.store(&leaders[k]);
    }
    return leaders;
  }

  // Sets `mass_` to the unnormalised update of each point, and returns its sum c.
  RowVector sweep() {
    const Index width = point_.cols();
    scores_from_roots(table_, point_, RowVector::Constant(width, 1 / plan_.beta), scores_, context_);
    const auto tilt = [&](const BlockOf<float>& block) {
      for (Index i = 0; i < block.rows.size(); ++i) {
        const Cells offset = log_weights_[block.rows.begin + i];
        float* row = block.values.row(i);
        for (Index k = 0; k < width; k += Cells::size)
          exp(min(Cells::load(row + k) + offset, kLargestExponent)).store(row + k);
      }
    };
    sweep_.run(&scores_, RowVector::Zero(width), 0, tilt, &mass_);
    return column_sums(mass_, context_);
  }

  // One update, carried on by the secant method along the difference of the last two.
  void advance() {
    const Index width = point_.cols();
    const RowVector totals = sweep();
    roots_from_mass(mass_, totals, mass_, context_);
    const RowVector sums = sum_parts<float>(
        context_, point_.rows(), 8.0 * static_cast<double>(point_.size()), 2 * width, [&](Range part, float* total) {
          for (Index k = 0; k < width; k += Cells::size) {
            Cells along = 0.0;
            Cells square = 0.0;
            for (Index y = part.begin; y < part.end; ++y) {
              const Cells change = Cells::load(&mass_(y, k)) - Cells::load(&point_(y, k));
              const Cells slowing = Cells::load(&change_(y, k)) - change;
              along = fma(change, slowing, along);
              square = fma(slowing, slowing, square);
              change.store(&change_(y, k));
            }
            along.store(total + k);
            square.store(total + width + k);
          }
        });
    RowVector values(width);
    for (Index k = 0; k < width; k += Pack::size) (log(Pack::load(&totals[k])) * plan_.beta).store(&values[k]);
    // The next point is the last plain update, plus this multiple of the way from it to the new one.
    RowVectorOf<float> strides = RowVectorOf<float>::Zero(width);
    for (Index k = 0; k < std::ssize(lanes_); ++k) {
      Lane& lane = lanes_[k];
      const double gain = values[k] - lane.value;
      if (!(totals[k] > kLeastTotal) || (std::exchange(lane.bold, false) && gain < -noise_)) continue;
      const bool first = lane.value == -kInfinity;
      const double momentum = first         ? 0
                              : sums[k] > 0 ? std::min(sums[k] / sums[width + k], kMostMomentum)
                                            : kBlindMomentum;
      lane = {values[k], gain, lane.gain == kInfinity ? gain : std::max(gain, lane.gain), !first};
      strides[k] = static_cast<float>(1 + momentum);
    }
    for_parts(context_, point_.rows(), 8.0 * static_cast<double>(point_.size()), [&](Range part) {
      for (Index y = part.begin; y < part.end; ++y) {
        for (Index k = 0; k < width; k += Cells::size) {
          const Cells stride = Cells::load(&strides[k]);
          const Cells before = Cells::load(&plain_(y, k));
          const Cells after = select(stride > 0.0, Cells::load(&mass_(y, k)), before);
          max(fma(after - before, stride, before), after * 0.5).store(&point_(y, k));
          after.store(&plain_(y, k));
        }
      }
    });
  }

  void remove(Index k) {
    const Index last = std::ssize(lanes_) - 1;
    if (k < last) {
      for (State* state : {&point_, &plain_, &change_}) state->col(k) = state->col(last);
    }
    lanes_[k] = lanes_.back();
    lanes_.pop_back();
  }

  void narrow() {
    const Index width = padded<float>(std::ssize(lanes_));
    if (width == point_.cols() || width == 0) return;
    for (State* state : {&point_, &plain_, &change_}) *state = evaluate<State>(state->leftCols(width), context_);
  }

  const Table& table_;
  Context& context_;
  const AscentPlan& plan_;
  double noise_;
  SweepOf<float> sweep_;
  Eigen::ArrayXf log_weights_;  // log(p(x) / N(x))
  State known_;
  State point_, plain_, change_;  // what is evaluated next, the best update so far, and the last plain step
  State scores_, mass_;
  std::vector<Lane> lanes_;
};

}  // namespace

std::vector<Peak> screened_ascent(Sweep& sweep, const Starts& starts, const AscentPlan& plan) {
  const Table& table = sweep.table();
  const std::optional<double> error = single_precision_error(table, plan.beta);
  if (!error) return multistart_ascent(sweep, starts, plan);
  std::vector<Vector> doubtful;
  std::vector<Peak> peaks = Screen(table, starts, plan, 3 * plan.beta * (*error + 1e-6), sweep.context()).run(doubtful);
  if (doubtful.empty()) return peaks;
  Starts rest{Matrix(std::ssize(doubtful), table.cols()), RowVector::Constant(std::ssize(doubtful), plan.beta)};
  for (Index k = 0; k < std::ssize(doubtful); ++k) rest.sqrt_decoders.row(k) = doubtful[k].transpose();
  for (Peak& peak : multistart_ascent(sweep, rest, plan)) peaks.push_back(std::move(peak));
  return peaks;
}

}  // namespace betastar
