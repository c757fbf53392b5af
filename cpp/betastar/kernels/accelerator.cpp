// The two-loop recursion runs on stored inner products, so an iteration passes over the history only twice.
#include "betastar/kernels/accelerator.hpp"

#include <cmath>

#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// A step is taken to have used up at least the rest of the slope, which lets the next be five times as long at most.
constexpr double kMostSlopeLeft = 0.8;
// How far the newest pair may stretch the plain step.
constexpr double kCoupledStretch = 5;
constexpr double kIndependentStretch = 200;
constexpr Index kLongestMemory = 24;
constexpr Index kRowsAtOnce = 4;
constexpr double kRefusalsBeforePlain = 2;

// What `measure` returns for each column; the products with each older step and change follow.
enum Product : Index { kStepNew, kStepOld, kNewNew, kNewOld, kHistory };
enum Multiple : Index { kDamping, kOfGradient, kOfHistory };

}  // namespace

template <class Real>
Accelerator<Real>::Accelerator(Index rows, Index width, Index memory, Columns columns, Context& context)
    : memory_(std::min(memory, kLongestMemory)),
      coupled_(columns == Columns::kCoupled),
      context_(context),
      notes_(Matrix::Zero(step_change(2 * memory_, 0), width)),
      factors_(MatrixOf<Real>::Zero(kOfHistory + 2 * memory_, width)) {
  resize_large(history_, 2 * memory_ * rows * width);
}

template <class Real>
double Accelerator<Real>::work() const {
  return static_cast<double>(best_.size() * (16 + 8 * held()));
}

template <class Real>
void Accelerator<Real>::advance(MatrixOf<Real>& point, const MatrixOf<Real>& plain, const RowVector& value,
                                const RowVector& metric, const RowVector& slack, double noise) {
  using Pack = PackOf<Real>;
  // A coupled column's metric can fall to nothing, so it weighs the inner products instead of the stored gradients.
  const RowVector scale = coupled_ ? RowVector::Ones(metric.size()) : metric;
  const RowVectorOf<Real>& units = scale.cast<Real>();
  if (++pairs_ > 0) {
    learn(measure(point, plain, units), value, scale, metric, slack, noise);
    choose_direction();
    return move(point, plain, units);
  }
  resize_large(best_, point.rows(), point.cols());
  resize_large(gradient_, point.rows(), point.cols());
  notes_.row(kValue) = value;
  notes_.row(kScale) = scale;
  notes_.row(kMetric) = metric;
  notes_.row(kGradientSq) = sum_down<Real>(point.rows(), point.cols(), 20, context_, [&](Index y, Index k) {
    const Pack here = Pack::load(&point(y, k));
    const Pack next = Pack::load(&plain(y, k));
    const Pack gradient = (next - here) * Pack::load(&units[k]);
    here.store(&best_(y, k));
    gradient.store(&gradient_(y, k));
    next.store(&point(y, k));
    return gradient * gradient;
  });
}

// Stores the newest step, and takes the new gradient's inner products with everything held.
template <class Real>
RowVector Accelerator<Real>::measure(const MatrixOf<Real>& point, const MatrixOf<Real>& plain,
                                     const RowVectorOf<Real>& scale) {
  using Pack = PackOf<Real>;
  const Index width = best_.cols();
  const Index newest = slot(held() - 1);
  const auto add_part = [&, width, newest](Range part, Real* total) {
    const Index entries = 2 * held();
    const Index stride = history_stride();
    const Real* here_data = point.data();
    const Real* plain_data = plain.data();
    const Real* best_data = best_.data();
    const Real* old_data = gradient_.data();
    float* history_data = history_.data();
    for (Index first = part.begin; first < part.end; first += kRowsAtOnce) {
      const Index rows = std::min(kRowsAtOnce, part.end - first);
      for (Index k = 0; k < width; k += Pack::size) {
        const Pack unit = Pack::load(&scale[k]);
        std::array<Pack, kRowsAtOnce> fresh;
        std::array<const float*, kRowsAtOnce> held_at;
        std::array<Pack, kHistory> sums{0.0, 0.0, 0.0, 0.0};
        for (Index row = 0; row < kRowsAtOnce; ++row) {
          const Index at = (first + std::min(row, rows - 1)) * width + k;
          float* own = history_data + at / Pack::size * stride;
          held_at[row] = own;
          fresh[row] = 0.0;
          if (row >= rows) continue;
          const Pack here = Pack::load(here_data + at);
          const Pack old = Pack::load(old_data + at);
          const Pack step = here - Pack::load(best_data + at);
          fresh[row] = (Pack::load(plain_data + at) - here) * unit;
          step.store(own + 2 * newest * Pack::size);
          sums = {fma(step, fresh[row], sums[kStepNew]), fma(step, old, sums[kStepOld]),
                  fma(fresh[row], fresh[row], sums[kNewNew]), fma(fresh[row], old, sums[kNewOld])};
        }
        for (Index i = 0; i < kHistory; ++i) sums[i].add_to(total + i * width + k);
        for (Index i = 0; i < entries; ++i) {
          if (i / 2 == newest) continue;
          Real* target = total + (kHistory + i) * width + k;
          Pack sum = Pack::load(target);
          for (Index row = 0; row < kRowsAtOnce; ++row)
            sum = fma(Pack::load(held_at[row] + i * Pack::size), fresh[row], sum);
          sum.store(target);
        }
      }
    }
  };
  return sum_parts<Real>(context_, best_.rows(), work(), (kHistory + 2 * held()) * width, add_part);
}

// Accepts or refuses the point, and brings the stored inner products up to date. A refused point still shows curvature.
template <class Real>
void Accelerator<Real>::learn(const RowVector& products, const RowVector& value, const RowVector& scale,
                              const RowVector& metric, const RowVector& slack, double noise) {
  const Index width = best_.cols();
  const Index newest = slot(held() - 1);
  const auto coupled_sum = [&](Index product) {
    return (products.segment(product * width, width) * notes_.row(kMetric)).sum();
  };
  const double all_step_new = coupled_ ? coupled_sum(kStepNew) : 0;
  const double all_step_old = coupled_ ? coupled_sum(kStepOld) : 0;
  const bool by_slopes = coupled_ && std::abs(value[0] - notes_(kValue, 0)) < noise;
  const double gain_by_slopes = (all_step_old + all_step_new) / 2;
  for (Index k = 0; k < width; k += Pack::size) {
    const auto product = [&](Index index) { return Pack::load(&products[index * width + k]); };
    const auto note = [&](Index index) { return Pack::load(&notes_(index, k)); };
    const auto set = [&](Index index, Pack to) { to.store(&notes_(index, k)); };

    const Pack was_plain =
        select(note(kRefusals) > kRefusalsBeforePlain - 0.5, kInfinity, pairs_ == 1 ? kInfinity : 0.0);
    const Pack reached = by_slopes ? note(kValue) + gain_by_slopes : Pack::load(&value[k]);
    const Pack::Mask accept = reached + Pack::load(&slack[k]) + was_plain > note(kValue);
    const auto update = [&](Index index, Pack to) { set(index, select(accept, to, note(index))); };

    // Powell's damping: where the value is flat or curves upward, assume a slight downward curve, which lengthens the
    // step.
    const Pack slope_before = coupled_ ? all_step_old : product(kStepOld);
    const Pack slope_after = coupled_ ? all_step_new : product(kStepNew);
    const Pack steepest = slope_before * kMostSlopeLeft;
    const Pack damping = select((slope_after > steepest) & (steepest > 0.0), steepest / slope_after, 1.0);
    damping.store(&factors_(kDamping, k));

    for (Index rank = 0; rank + 1 < held(); ++rank) {
      const Index i = slot(rank);
      const Pack step_new = product(kHistory + 2 * i);
      const Pack change_new = product(kHistory + 2 * i + 1);
      set(step_change(i, newest), note(step_gradient(i)) - damping * step_new);
      set(change_change(i, newest), note(change_gradient(i)) - damping * change_new);
      update(step_gradient(i), step_new);
      update(change_gradient(i), change_new);
    }
    const Pack change_old = note(kGradientSq) - damping * product(kNewOld);
    const Pack change_new = product(kNewOld) - damping * product(kNewNew);
    set(step_change(newest, newest), product(kStepOld) - damping * product(kStepNew));
    set(change_change(newest, newest), change_old - damping * change_new);
    set(step_gradient(newest), select(accept, product(kStepNew), product(kStepOld)));
    set(change_gradient(newest), select(accept, change_new, change_old));
    update(kGradientSq, product(kNewNew));
    update(kValue, Pack::load(&value[k]));
    update(kScale, Pack::load(&scale[k]));
    update(kMetric, Pack::load(&metric[k]));
    set(kRefusals, select(accept, 0.0, note(kRefusals) + 1.0));
    set(usable(newest), 1.0);
    const Pack::Mask forget = note(kRefusals) > kRefusalsBeforePlain - 0.5;
    for (Index i = 0; i < held(); ++i) set(usable(i), select(forget, 0.0, note(usable(i))));
  }
}

template <class Real>
void Accelerator<Real>::choose_direction() {
  const Index count = held();
  std::array<Index, kLongestMemory> slots;
  for (Index rank = 0; rank < count; ++rank) slots[rank] = slot(rank);
  for (Index k = 0; k < (coupled_ ? 1 : best_.cols()); k += Pack::size) {
    const auto note = [&](Index index) { return Pack::load(&notes_(index, k)); };
    const auto dot = [&](Index index) -> Pack {
      if (!coupled_) return note(index);
      Pack total = 0.0;
      for (Index z = 0; z < best_.cols(); z += Pack::size)
        total = fma(Pack::load(&notes_(index, z)), Pack::load(&notes_(kMetric, z)), total);
      return total.sum();
    };
    Pack plain_length = 1.0 / note(kScale);
    {
      const Index last = slots[count - 1];
      const Pack fitted = dot(step_change(last, last)) / max(dot(change_change(last, last)), Pack(1e-300));
      plain_length =
          select(note(usable(last)) > 0.5,
                 max(plain_length, min(fitted, plain_length * (coupled_ ? kCoupledStretch : kIndependentStretch))),
                 plain_length);
    }
    std::array<Pack, kLongestMemory> inverse_curvature;
    std::array<Pack, kLongestMemory> of_change;
    std::array<Pack, kLongestMemory> of_step;
    for (Index i = count - 1; i >= 0; --i) {
      const Pack curvature = dot(step_change(slots[i], slots[i]));
      inverse_curvature[i] = select(curvature > 1e-200, note(usable(slots[i])) / curvature, 0.0);
      Pack along = dot(step_gradient(slots[i]));
      for (Index j = i + 1; j < count; ++j) along = along - of_change[j] * dot(step_change(slots[i], slots[j]));
      of_change[i] = along * inverse_curvature[i];
    }
    for (Index i = 0; i < count; ++i) {
      Pack along = dot(change_gradient(slots[i]));
      for (Index j = 0; j < count; ++j) along = along - of_change[j] * dot(change_change(slots[i], slots[j]));
      along = along * plain_length;
      for (Index j = 0; j < i; ++j) along = along + of_step[j] * dot(step_change(slots[j], slots[i]));
      of_step[i] = of_change[i] - along * inverse_curvature[i];
    }
    for (Index z = k; z < (coupled_ ? best_.cols() : k + 1); z += Pack::size) {
      plain_length.store(&factors_(kOfGradient, z));
      for (Index i = 0; i < count; ++i) {
        of_step[i].store(&factors_(kOfHistory + 2 * slots[i], z));
        (0.0 - of_change[i] * plain_length).store(&factors_(kOfHistory + 2 * slots[i] + 1, z));
      }
    }
  }
}

// Stores the newest change, moves the best point if the new one was accepted, and proposes the next.
template <class Real>
void Accelerator<Real>::move(MatrixOf<Real>& point, const MatrixOf<Real>& plain, const RowVectorOf<Real>& scale) {
  using Pack = PackOf<Real>;
  const Index width = best_.cols();
  for_parts(context_, best_.rows(), work(), [&, width](Range part) {
    const Index entries = 2 * held();
    const Index newest = slot(held() - 1);
    const Index stride = history_stride();
    Real* here_data = point.data();
    const Real* plain_data = plain.data();
    Real* best_data = best_.data();
    Real* old_data = gradient_.data();
    const Real* factors = factors_.data();
    const double* refusals = &notes_(kRefusals, 0);
    const Real* units = scale.data();
    float* own = history_.data() + part.begin * width / Pack::size * stride;
    for (Index row = part.begin; row < part.end; ++row) {
      for (Index k = 0; k < width; k += Pack::size, own += stride) {
        const Index at = row * width + k;
        const auto factor = [&](Index index) { return Pack::load(factors + index * width + k); };
        const auto accept = Pack::load(refusals + k) < 0.5;
        const Pack here = Pack::load(here_data + at);
        const Pack fresh = (Pack::load(plain_data + at) - here) * Pack::load(units + k);
        const Pack old = Pack::load(old_data + at);
        (old - factor(kDamping) * fresh).store(own + (2 * newest + 1) * Pack::size);
        const Pack best = select(accept, here, Pack::load(best_data + at));
        const Pack gradient = select(accept, fresh, old);
        best.store(best_data + at);
        gradient.store(old_data + at);
        Pack by_steps = 0.0;
        Pack by_changes = gradient * factor(kOfGradient);
        for (Index i = 0; i < entries; i += 2) {
          by_steps = fma(Pack::load(own + i * Pack::size), factor(kOfHistory + i), by_steps);
          by_changes = fma(Pack::load(own + (i + 1) * Pack::size), factor(kOfHistory + i + 1), by_changes);
        }
        // No coordinate has a use for a longer step, and a wild one must not overflow.
        (best + min(max(by_steps + by_changes, Pack(-1e3)), Pack(1e3))).store(here_data + at);
      }
    }
  });
}

template <class Real>
Vector Accelerator<Real>::best_update(Index column) const {
  const Vector update = best_.col(column).template cast<double>() +
                        gradient_.col(column).template cast<double>() / notes_(kScale, column);
  return update.abs() / update.matrix().norm();
}

template <class Real>
void Accelerator<Real>::keep_columns(const std::vector<Index>& columns) {
  constexpr Index kPack = PackOf<Real>::size;
  const Index old_width = best_.cols();
  const Index width = std::ssize(columns);
  for (MatrixOf<Real>* matrix : {&best_, &gradient_, &factors_}) *matrix = take_columns(*matrix, columns, context_);
  notes_ = take_columns(notes_, columns, context_);
  Eigen::ArrayXf kept;
  resize_large(kept, 2 * memory_ * best_.size());
  const Index stride = history_stride();
  std::vector<Index> offsets(width);
  for (Index k = 0; k < width; ++k) offsets[k] = columns[k] / kPack * stride + columns[k] % kPack;
  for_parts(context_, best_.rows(), work(), [&](Range part) {
    for (Index row = part.begin; row < part.end; ++row) {
      for (Index k = 0; k < width; k += kPack) {
        for (Index entry = 0; entry < 2 * held() * kPack; entry += kPack) {
          const float* source = &history_[row * old_width / kPack * stride + entry];
          float* target = &kept[(row * width + k) / kPack * stride + entry];
          for (Index lane = 0; lane < kPack; ++lane) target[lane] = source[offsets[k + lane]];
        }
      }
    }
  });
  history_ = std::move(kept);
}

template class Accelerator<float>;
template class Accelerator<double>;

}  // namespace betastar
