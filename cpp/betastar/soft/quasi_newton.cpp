#include "betastar/soft/quasi_newton.hpp"

namespace betastar {
namespace {

// A step is taken to have used up at least the rest of the slope, which lets the next be five times as long at most.
constexpr double kMostSlopeLeft = 0.8;

// Calls body(i) for each i below Count, unrolled.
template <int Count, class Body>
EIGEN_ALWAYS_INLINE void unroll(const Body& body) {
  [&]<int... Each>(std::integer_sequence<int, Each...>) {
    (body(Each), ...);
  }(std::make_integer_sequence<int, Count>{});
}

}  // namespace

// Calls cell(offset, metric, sums) for each pack of a state, and returns the totals of its sums.
template <class Real>
template <std::size_t Count, class Cell>
std::array<double, Count> QuasiNewton<Real>::sum_cells(const Cell& cell) const {
  using Pack = PackOf<Real>;
  const auto add = [cell, rows = best.rows(), width = best.cols(), metrics = metric.data()](Range part, double* total)
                       __attribute__((flatten)) {
                         std::array<Pack, Count> sums;
                         sums.fill(0.0);
                         for (Index y = part.begin; y < part.end; ++y) {
                           const Real* own = metrics + (y + 1 == rows ? width : 0);
                           for (Index k = 0; k < width; k += Pack::size) cell(y * width + k, Pack::load(own + k), sums);
                         }
                         unroll<Count>([&](int i) { total[i] = sums[i].sum(); });
                       };
  std::array<double, Count> total;
  if (const double work = 12.0 * static_cast<double>(best.size()); work >= 2e5) {
    std::ranges::copy(sum_parts(context_, best.rows(), work, Count, add), total.begin());
  } else {
    add({0, best.rows()}, total.data());
  }
  return total;
}

template <class Real>
std::optional<double> QuasiNewton<Real>::judge(State& trial, State& slope, double value, double noise) {
  using Pack = PackOf<Real>;
  double gain = 0;
  if (value_ > -kInfinity) {
    if (std::ssize(pairs_) < policy::kHistory) {
      pairs_.reserve(policy::kHistory);
      pairs_.emplace_back();
    } else {
      std::rotate(pairs_.begin(), pairs_.begin() + 1, pairs_.end());
    }
    resize_large(pairs_.back().step, best.rows(), best.cols());
    resize_large(pairs_.back().change, best.rows(), best.cols());
    const auto store = [steps = pairs_.back().step.data(), changes = pairs_.back().change.data(), to = trial.data(),
                        from = best.data(), old = gradient.data(),
                        fresh = slope.data()](Index at, Pack own, auto& sums) {
      const Pack step = Pack::load(to + at) - Pack::load(from + at);
      const Pack was = Pack::load(old + at);
      const Pack now = Pack::load(fresh + at);
      step.store(steps + at);
      (was - now).store(changes + at);
      sums = {fma(step * own, was, sums[0]), fma(step * own, now, sums[1])};
    };
    const auto [before, after] = sum_cells<2>(store);
    // Powell's damping: where the value is flat or curves upward, assume a slight downward curve, which lengthens the
    // step.
    if (before > 0 && after > kMostSlopeLeft * before)
      assign(pairs_.back().change, gradient - static_cast<Real>(kMostSlopeLeft * before / after) * slope, context_);
    gain = std::abs(value - value_) < noise ? (before + after) / 2 : value - value_;
    if (gain < -noise * noise && !needs_plain_step()) {
      ++refusals_;
      if (needs_plain_step()) pairs_.clear();
      return std::nullopt;
    }
  }
  refusals_ = 0;
  value_ = value;
  best.swap(trial);
  gradient.swap(slope);
  return std::max(gain, 0.0);
}

// The two-loop recursion runs on inner products alone, so that four passes serve any number of pairs.
template <class Real>
template <int Count>
double QuasiNewton<Real>::propose_from(State& step, Preconditioner precondition) {
  using Pack = PackOf<Real>;
  using Cells = std::array<const Real*, Count>;
  using Numbers = std::array<double, Count>;
  Cells steps;
  Cells changes;
  unroll<Count>([&](int i) { steps[i] = pairs_[i].step.data(), changes[i] = pairs_[i].change.data(); });
  const Real* slope = gradient.data();
  // Sets step = scale * from + the sum of factors * terms, and returns step . gradient.
  const auto combine = [&](double scale, const Real* from, const Numbers& factors, const Cells& terms) {
    std::array<Pack, Count> packs;
    unroll<Count>([&](int i) { packs[i] = factors[i]; });
    return sum_cells<1>([=, scale = Pack(scale), out = step.data()](Index at, Pack own, auto& sums) {
      Pack sum = scale * Pack::load(from + at);
      unroll<Count>([&](int i) { sum = fma(packs[i], Pack::load(terms[i] + at), sum); });
      sums[0] = sums[0] + sum * own * Pack::load(slope + at);
      sum.store(out + at);
    })[0];
  };

  Numbers inverse_curvature;
  Numbers along;
  const double scale = Count > 0 ? policy::kStretch : 1;
  if constexpr (Count > 0) {
    const auto products = sum_cells<2 * Count>([=](Index at, Pack own, auto& sums) {
      const Pack with_slope = own * Pack::load(slope + at);
      const Pack with_change = own * Pack::load(changes[Count - 1] + at);
      unroll<Count>([&](int i) {
        const Pack cell = Pack::load(steps[i] + at);
        sums[i] = fma(cell, with_slope, sums[i]);
        sums[Count + i] = fma(cell, with_change, sums[Count + i]);
      });
    });
    for (int i = Count - 1; i >= 0; --i) {
      auto& with_changes = pairs_[i].with_changes;
      with_changes[Count - 1 - i] = products[Count + i];
      inverse_curvature[i] = with_changes[0] > (kSingle<Real> ? 1e-30 : 1e-200) ? 1 / with_changes[0] : 0;
      double left = products[i];
      for (int j = i + 1; j < Count; ++j) left += along[j] * with_changes[j - i];
      along[i] = -left * inverse_curvature[i];
    }
  }
  combine(1, slope, along, changes);
  precondition(step);

  Numbers factors;
  if constexpr (Count > 0) {
    const auto products = sum_cells<Count>([=, from = step.data()](Index at, Pack own, auto& sums) {
      const Pack cell = own * Pack::load(from + at);
      unroll<Count>([&](int i) { sums[i] = fma(cell, Pack::load(changes[i] + at), sums[i]); });
    });
    for (int i = 0; i < Count; ++i) {
      double reached = scale * products[i];
      for (int j = 0; j < i; ++j) reached += factors[j] * pairs_[j].with_changes[i - j];
      factors[i] = -along[i] - inverse_curvature[i] * reached;
    }
  }
  return std::abs(combine(scale, step.data(), factors, steps)) / 2;
}

template <class Real>
double QuasiNewton<Real>::propose(State& step, Preconditioner precondition) {
  resize_large(step, best.rows(), best.cols());
  constexpr auto kByCount = []<int... Count>(std::integer_sequence<int, Count...>) {
    return std::array{&QuasiNewton::propose_from<Count>...};
  }(std::make_integer_sequence<int, policy::kHistory + 1>{});
  return (this->*kByCount[pairs_.size()])(step, precondition);
}

template <class Real>
void QuasiNewton<Real>::restart() {
  pairs_.clear();
  value_ = -kInfinity;
}

template <class Real>
void QuasiNewton<Real>::forget(Index column) {
  for (Pair& pair : pairs_) {
    pair.step.col(column).setZero();
    pair.change.col(column).setZero();
  }
}

template <class Real>
void QuasiNewton<Real>::rearrange(const std::vector<ColumnMove>& moves, Index width) {
  const auto apply = [&](State& state) {
    const bool narrower = width < state.cols();
    if (narrower) resize_large(scratch_, state.rows(), width);
    for_parts(context_, state.rows(), 4.0 * static_cast<double>(state.size()), [&](Range part) {
      for (Index y = part.begin; y < part.end; ++y) {
        Real* row = &state(y, 0);
        for (const auto [from, to] : moves) {
          row[to] = row[from];
          row[from] = 0;
        }
        if (narrower) std::copy_n(row, width, &scratch_(y, 0));
      }
    });
    if (narrower) state.swap(scratch_);
  };
  for (State* state : {&metric, &best, &gradient}) apply(*state);
  for (Pair& pair : pairs_) apply(pair.step), apply(pair.change);
}

template class QuasiNewton<float>;
template class QuasiNewton<double>;

}  // namespace betastar
