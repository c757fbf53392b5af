// One pack of starts climbs at a time, in fixed arrays. A lane takes the next start as soon as its own has come to rest
// or reached a known peak. Single precision finds the distinct peaks, and double precision finishes them.
#include "betastar/threshold/small_ascent.hpp"

#include <cmath>
#include <numeric>
#include <optional>

#include "betastar/kernels/state.hpp"
#include "betastar/threshold/policy.hpp"
#include "betastar/threshold/surplus.hpp"

namespace betastar {
namespace {

using namespace threshold_policy;

constexpr Index kRowsTogether = 4;
constexpr Index kMostRows = 128;
constexpr Index kMostColumns = 64;
constexpr Index kMostCells = 4096;
constexpr Index kPairs = 3;
// Tables and starts past these limits would lose too many digits.
constexpr double kLightestMarginal = 1e-8;
constexpr double kWeakestRatio = 1e-6;
constexpr double kWeakestForSingle = 1e-4;
constexpr double kLeastCost = 1e-9;

Index padded_rows(const Table& table) { return ceil_div(table.rows(), kRowsTogether) * kRowsTogether; }

template <class Real>
using Lanes = std::array<PackOf<Real>, kMostColumns>;

template <class Real>
Real lane_of(PackOf<Real> pack, Index lane) {
  std::array<Real, PackOf<Real>::size> values;
  pack.store(values.data());
  return values[lane];
}

// The step of multistart_ascent, for one pack of decoders.
template <class Real>
class SmallStep {
 public:
  using Pack = PackOf<Real>;
  struct Figures {
    Pack relevance, cost, value;
    Pack noise;  // in the value
  };

  explicit SmallStep(const Table& table)
      : rows_(padded_rows(table)), cols_(table.cols()), highest_(1 - std::log(table.p_x.minCoeff())) {
    std::fill_n(cells_.begin(), rows_ * cols_, Real{0});
    for (Index x = 0; x < rows_; ++x) {
      p_x_[x] = static_cast<Real>(x < table.rows() ? table.p_x[x] : 0);
      if (x >= table.rows()) continue;
      Real* own = &cells_[(x - x % kRowsTogether) * cols_ + x % kRowsTogether];
      table.channel().for_row(x, [&](Index y, double cell) { own[y * kRowsTogether] = static_cast<Real>(cell); });
    }
    for (Index y = 0; y < cols_; ++y) {
      p_y_[y] = static_cast<Real>(table.p_y[y]);
      inverse_p_y_[y] = static_cast<Real>(1 / table.p_y[y]);
    }
  }

  // Normalises the roots, and sets `next` to those of the plain update.
  Figures take(Lanes<Real>& roots, Pack beta, Lanes<Real>& next) {
    const Pack shift = max(set_exponents(roots, beta) - highest_, 0.0);
    Pack total = 0.0;
    Pack surplus = 0.0;
    std::fill_n(next.begin(), cols_, Pack(0.0));
    for (Index first = 0; first < rows_; first += kRowsTogether) {
      std::array<Pack, kRowsTogether> weights;
      for (Index i = 0; i < kRowsTogether; ++i) {
        const Pack s = exponents_[first + i] - shift;
        const Pack e = exp(s);
        weights[i] = e * all(p_x_[first + i]);
        surplus = fma(surplus_term(s, e), all(p_x_[first + i]), surplus);
      }
      total = total + ((weights[0] + weights[1]) + (weights[2] + weights[3]));
      for (Index y = 0; y < cols_; ++y) {
        Pack mass = next[y];
        for (Index i = 0; i < kRowsTogether; ++i) mass = fma(weights[i], cell(first, i, y), mass);
        next[y] = mass;
      }
    }
    const Pack unit = 1.0 / total;
    Pack relevance = 0.0;
    for (Index y = 0; y < cols_; ++y) {
      const Pack decoder = next[y] * unit;
      const Pack lift = decoder * all(inverse_p_y_[y]);
      relevance = fma(fma(lift, log(lift), 1.0 - lift), all(p_y_[y]), relevance);
      next[y] = sqrt(decoder);
    }
    const Pack cost = max((surplus - fma(total, log(total), 1.0 - total)) * unit, kLeastCost / 2);
    const Pack value = relevance / cost;
    const Pack error = 1.0 / sqrt(max(relevance, 1e-30)) + 2.0;
    return {relevance, cost, value, value * error * (4 * std::numeric_limits<Real>::epsilon())};
  }

 private:
  static Pack all(Real value) { return Eigen::internal::pset1<typename Pack::Packet>(value); }
  Pack cell(Index first, Index i, Index y) const { return all(cells_[first * cols_ + y * kRowsTogether + i]); }

  // Their mean is 0, and a shift leaves the highest at `highest_`, so the weights always sum to at least 1.
  Pack set_exponents(Lanes<Real>& roots, Pack beta) {
    Pack norm = 0.0;
    for (Index y = 0; y < cols_; ++y) norm = fma(roots[y], roots[y], norm);
    const Pack unit = 1.0 / sqrt(norm);
    const Pack sharpness = 1.0 / beta;
    Lanes<Real> scores;
    Pack mean = 0.0;
    for (Index y = 0; y < cols_; ++y) {
      roots[y] = abs(roots[y]) * unit;
      scores[y] = log(max(roots[y] * (roots[y] * all(inverse_p_y_[y])), kDecoderFloor));
      mean = fma(scores[y], all(p_y_[y]), mean);
    }
    for (Index y = 0; y < cols_; ++y) scores[y] = (scores[y] - mean) * sharpness;
    Pack highest = 0.0;
    for (Index first = 0; first < rows_; first += kRowsTogether) {
      std::array<Pack, kRowsTogether> sums{0.0, 0.0, 0.0, 0.0};
      for (Index y = 0; y < cols_; ++y) {
        for (Index i = 0; i < kRowsTogether; ++i) sums[i] = fma(scores[y], cell(first, i, y), sums[i]);
      }
      for (Index i = 0; i < kRowsTogether; ++i) highest = max(highest, exponents_[first + i] = sums[i]);
    }
    return highest;
  }

  Index rows_;
  Index cols_;
  double highest_;
  std::array<Real, kMostCells> cells_;  // W, with a few rows interleaved
  std::array<Real, kMostRows> p_x_;
  std::array<Real, kMostColumns> p_y_, inverse_p_y_;
  std::array<Pack, kMostRows> exponents_;
};

// The Accelerator's method, for lanes that start at different times.
template <class Real>
class SmallHistory {
 public:
  using Pack = PackOf<Real>;
  using Mask = Pack::Mask;

  explicit SmallHistory(Index cols) : cols_(cols) {
    for (Lanes<Real>* lanes : {&best_, &gradient_}) std::fill_n(lanes->begin(), cols, Pack(0.0));
    for (Pair& pair : pairs_) {
      for (Lanes<Real>* lanes : {&pair.step, &pair.change}) std::fill_n(lanes->begin(), cols, Pack(0.0));
    }
  }

  // Replaces the point with the next to try. Lanes that `forget` take a plain step from their best point.
  void advance(Lanes<Real>& point, const Lanes<Real>& plain, Pack cost, Mask accept, Mask forget) {
    newest_ = (newest_ + 1) % kPairs;
    const Pack fitted = learn(point, plain, 1.0 / cost, accept);
    plain_length_ = select(accept, cost, plain_length_);
    for (Pair& pair : pairs_) pair.inverse_curvature = select(forget, 0.0, pair.inverse_curvature);
    const Pack length = select(forget, plain_length_, max(plain_length_, min(fitted, plain_length_ * kMostStretch)));

    std::array<Pack, kPairs> shares;
    std::copy_n(gradient_.begin(), cols_, point.begin());
    for (Index age = 0; age < kPairs; ++age) {
      shares[age] = dot(aged(age).step, point) * aged(age).inverse_curvature;
      for (Index y = 0; y < cols_; ++y) point[y] = point[y] - shares[age] * aged(age).change[y];
    }
    for (Index y = 0; y < cols_; ++y) point[y] = point[y] * length;
    for (Index age = kPairs - 1; age >= 0; --age) {
      const Pack share = shares[age] - dot(aged(age).change, point) * aged(age).inverse_curvature;
      for (Index y = 0; y < cols_; ++y) point[y] = fma(share, aged(age).step[y], point[y]);
    }
    for (Index y = 0; y < cols_; ++y) point[y] = best_[y] + min(max(point[y], Pack(-1e3)), Pack(1e3));
  }

  // The plain update of a lane's best point.
  Vector best_update(Index lane) const {
    const auto root = [&](Index y) -> double { return lane_of(abs(fma(gradient_[y], plain_length_, best_[y])), lane); };
    Vector roots = Vector::NullaryExpr(cols_, root);
    roots /= roots.matrix().norm();
    return roots;
  }

 private:
  static constexpr double kMostStretch = 200;
  static constexpr double kSlopeLeft = 0.8;
  static constexpr double kTiny = kSingle<Real> ? 1e-20 : 1e-100;

  struct Pair {
    Lanes<Real> step, change;
    Pack inverse_curvature = 0.0;
  };

  const Pair& aged(Index age) const { return pairs_[(newest_ + kPairs - age) % kPairs]; }

  Pack dot(const Lanes<Real>& first, const Lanes<Real>& second) const {
    Pack even = 0.0;
    Pack odd = cols_ % 2 == 1 ? first[cols_ - 1] * second[cols_ - 1] : 0.0;
    for (Index y = 0; y + 1 < cols_; y += 2) {
      even = fma(first[y], second[y], even);
      odd = fma(first[y + 1], second[y + 1], odd);
    }
    return even + odd;
  }

  // Stores the newest pair, and returns the length of step that it suggests.
  Pack learn(const Lanes<Real>& point, const Lanes<Real>& plain, Pack metric, Mask accept) {
    Pair& pair = pairs_[newest_];
    Pack before = 0.0;
    Pack after = 0.0;
    for (Index y = 0; y < cols_; ++y) {
      pair.step[y] = point[y] - best_[y];
      pair.change[y] = (plain[y] - point[y]) * metric;
      before = fma(pair.step[y], gradient_[y], before);
      after = fma(pair.step[y], pair.change[y], after);
    }
    const Pack steepest = before * kSlopeLeft;
    const Pack damping = select((after > steepest) & (steepest > 0.0), steepest / after, 1.0);
    Pack change_sq = kTiny;
    for (Index y = 0; y < cols_; ++y) {
      const Pack fresh = pair.change[y];
      pair.change[y] = gradient_[y] - damping * fresh;
      change_sq = fma(pair.change[y], pair.change[y], change_sq);
      best_[y] = select(accept, point[y], best_[y]);
      gradient_[y] = select(accept, fresh, gradient_[y]);
    }
    const Pack curvature = before - damping * after;
    pair.inverse_curvature = select(curvature > kTiny, 1.0 / curvature, 0.0);
    return curvature / change_sq;
  }

  Index cols_;
  Index newest_ = 0;
  Pack plain_length_ = 1.0;
  Lanes<Real> best_, gradient_;
  std::array<Pair, kPairs> pairs_;
};

struct Ends {
  std::vector<Peak> peaks;       // `cut_short` if they were still rising
  std::optional<Peak> homeward;  // the best of those that were left on their way to the trivial point
};

template <class Real>
class SmallAscent {
 public:
  SmallAscent(const Table& table, const Starts& starts, const AscentPlan& plan, Ends& ends)
      : table_(table), starts_(starts), plan_(plan), ends_(ends), step_(table), history_(table.cols()) {
    std::iota(indices_.begin(), indices_.end(), Real{0});
    for (Index y = 0; y < table.cols(); ++y) point_[y] = starts.sqrt_decoders(0, y);
    beta_ = starts.beta[0];
    for (Index lane = 0; lane < Pack::size; ++lane) refill(lane);
  }

  void run() {
    while (live_.largest() > 0) {
      std::array<Real, Pack::size> fates;
      const Pack outcome = climb();
      if (outcome.largest() == 0) continue;
      outcome.store(fates.data());
      for (Index lane = 0; lane < Pack::size; ++lane) {
        if (fates[lane] == 0) continue;
        settle(lane, static_cast<int>(fates[lane]));
        refill(lane);
      }
    }
  }

 private:
  using Pack = PackOf<Real>;
  using Mask = Pack::Mask;
  // From kMet on, it is the place of the peak that the lane has met.
  enum Fate : int { kClimbs, kRests, kSlow, kHomeward, kTrivial, kMet };

  // Takes a step in each lane, and returns its fate.
  Pack climb() {
    const auto [relevance, cost, value, noise] = step_.take(point_, beta_, plain_);
    const Mask accept = select(plain_steps_ > 0.5, 1.0, select(value + noise > value_, Pack(1.0), 0.0)) > 0.5;
    const auto update = [&](Pack& held, Pack to) { held = select(accept, to, held); };
    const Mask homeward = accept & (cost < min(cost_, kHomeCost)) & (value < plan_.trivial_ratio);
    const Pack gain = abs(value - value_);
    for (std::size_t i = gains_.size() - 1; i > 0; --i) update(gains_[i], gains_[i - 1]);
    update(gains_[0], gain);
    update(relevance_, relevance);
    update(cost_, cost);
    update(value_, value);
    update(beta_, max(value, 1e-20));
    refusals_ = select(accept, 0.0, refusals_ + 1.0);
    plain_steps_ = select(steps_ < 0.5, 1.0, select(refusals_ > 1.5, Pack(1.0), 0.0));
    history_.advance(point_, plain_, cost, accept, plain_steps_ > 0.5);
    steps_ = steps_ + 1.0;

    const Pack enough = max(noise, kSingle<Real> ? value * kSmallRoughGain : Pack(plan_.tolerance));
    Pack fate = select(steps_ > static_cast<double>(kSmallSteps), Pack(kSlow), kClimbs);
    fate = select(accept & (max(gains_[0], max(gains_[1], gains_[2])) < enough), kRests, fate);
    fate = select(homeward & (steps_ > static_cast<double>(plan_.grace)), kHomeward, fate);
    for (Index k = 0; k < std::ssize(reaches_); ++k) {
      const Peak& peak = ends_.peaks[k];
      Pack distance = 0.0;
      for (Index y = 0; y < table_.cols(); ++y) {
        const Pack offset = plain_[y] - peak.sqrt_decoder[y];
        distance = fma(offset, offset, distance);
      }
      const Mask met = accept & (distance < reaches_[k]) & (value < enough + peak.value);
      fate = select(met, static_cast<double>(kMet + k), fate);
    }
    return select(accept & (min(cost, value) < kLeastCost), kTrivial, fate) * live_;
  }

  void settle(Index lane, int fate) {
    if (fate >= kMet) ends_.peaks[fate - kMet].hits += hits_[lane];
    if (fate >= kTrivial) return;
    const double value = lane_of(value_, lane);
    if (fate == kHomeward && ends_.homeward && ends_.homeward->value >= value) return;
    Peak peak{.value = value,
              .relevance = lane_of(relevance_, lane),
              .cost = lane_of(cost_, lane),
              .cut_short = fate == kSlow,
              .hits = hits_[lane],
              .sqrt_decoder = history_.best_update(lane)};
    if (fate == kHomeward) {
      ends_.homeward = std::move(peak);
      return;
    }
    // Another lane may have come to rest there in this very step.
    for (Index k = 0; k < std::ssize(reaches_); ++k) {
      Peak& other = ends_.peaks[k];
      if ((other.sqrt_decoder - peak.sqrt_decoder).square().sum() >= reaches_[k]) continue;
      other.hits = peak.hits += other.hits;
      if (peak.value > other.value) other = std::move(peak);
      return;
    }
    reaches_.push_back((kSingle<Real> ? kSmallMet : kSmallFineMet) *
                       (peak.sqrt_decoder - table_.p_y.sqrt()).square().sum());
    ends_.peaks.push_back(std::move(peak));
  }

  void refill(Index lane) {
    const Mask own = abs(Pack::load(indices_.data()) - static_cast<double>(lane)) < 0.5;
    const auto set = [&](Pack& held, double to) { held = select(own, to, held); };
    set(live_, next_ < starts_.beta.size() ? 1 : 0);
    if (next_ == starts_.beta.size()) return;
    for (Index y = 0; y < table_.cols(); ++y) set(point_[y], starts_.sqrt_decoders(next_, y));
    set(beta_, starts_.beta[next_]);
    set(plain_steps_, 1);
    for (Pack* held : {&steps_, &value_, &cost_}) set(*held, 0);
    for (Pack& gain : gains_) set(gain, 1);
    hits_[lane] = starts_.hits.empty() ? 1 : starts_.hits[next_];
    ++next_;
  }

  const Table& table_;
  const Starts& starts_;
  const AscentPlan& plan_;
  Ends& ends_;
  std::vector<double> reaches_;  // for each peak, the squared distance within which a lane has met it
  SmallStep<Real> step_;
  SmallHistory<Real> history_;
  Index next_ = 0;
  std::array<Real, Pack::size> indices_;
  std::array<Index, Pack::size> hits_;
  Lanes<Real> point_, plain_;
  Pack live_ = 0.0, steps_ = 0.0, refusals_ = 0.0;
  Pack plain_steps_ = 1.0;  // 1 where the point is a start or a plain update, which is accepted unseen
  Pack beta_, value_ = 0.0, relevance_ = 0.0, cost_ = 0.0;
  std::array<Pack, 3> gains_{1.0, 1.0, 1.0};
};

Starts resumed(std::span<const Peak> peaks) {
  Starts starts{Matrix(std::ssize(peaks), peaks[0].sqrt_decoder.size()), RowVector(std::ssize(peaks))};
  starts.hits.reserve(peaks.size());
  for (const Peak& peak : peaks) {
    starts.sqrt_decoders.row(std::ssize(starts.hits)) = peak.sqrt_decoder.transpose();
    starts.beta[std::ssize(starts.hits)] = peak.value;
    starts.hits.push_back(peak.hits);
  }
  return starts;
}

}  // namespace

bool suits_small_ascent(const Table& table, const AscentPlan& plan) {
  return table.plain() && table.rows() <= kMostRows && table.cols() <= kMostColumns &&
         padded_rows(table) * table.cols() <= kMostCells && table.smallest_marginal >= kLightestMarginal &&
         plan.to_beat >= kWeakestRatio && plan.to_beat <= kSmallHighest && plan.most_steps > 4 * kSmallSteps &&
         plan.stop_above == kInfinity;
}

std::vector<Peak> small_ascent(Sweep& sweep, const Starts& starts, const AscentPlan& plan) {
  if (starts.beta.size() == 0) return {};
  const Table& table = sweep.table();
  sweep.context().checkpoint();
  Ends ends;
  if (plan.to_beat < kWeakestForSingle) {
    SmallAscent<double>(table, starts, plan, ends).run();
  } else {
    SmallAscent<float>(table, starts, plan, ends).run();
    if (!ends.peaks.empty()) SmallAscent<double>(table, resumed(std::exchange(ends.peaks, {})), plan, ends).run();
  }
  std::vector<Peak> peaks = std::move(ends.peaks);
  if (const auto slow = std::ranges::partition(peaks, std::logical_not{}, &Peak::cut_short); !slow.empty()) {
    const Starts rest = resumed(slow);
    peaks.erase(slow.begin(), slow.end());
    AscentPlan onward = plan;
    for (const Peak& peak : peaks) onward.to_beat = std::max(onward.to_beat, peak.value);
    std::ranges::move(multistart_ascent(sweep, rest, onward), std::back_inserter(peaks));
  }
  if (ends.homeward) peaks.push_back(*std::move(ends.homeward));
  std::ranges::sort(peaks, std::greater{}, &Peak::value);
  return peaks;
}

}  // namespace betastar
