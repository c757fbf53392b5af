#include "betastar/proofs/landscapes.hpp"

#include "betastar/divergence.hpp"
#include "betastar/proofs/terms.hpp"

namespace betastar::proofs {
namespace {

using Packs = std::array<Pack, kMostLetters>;

// Bounds on ((1 + u) log(1 + u) - u) / u^2, which falls as u rises, for u in [-1, 0] and for u >= 0.
Pack weight_at_most(Pack u) { return fma(u, fma(u, Pack(1.0 / 3), Pack(-1.0 / 6)), Pack(0.5)); }
Pack weight_at_least(Pack u) { return 1.5 / (u + 3.0); }

// The base plus a change, kept positive in spite of rounding.
Pack moved(Pack base, Pack change) { return max(base + change, base * 1e-16); }

// Below, Letters is the size of the small alphabet, so that every loop over it unrolls.
template <int Letters>
Pack project(const Small& direction, const Matrix& cells, Index column) {
  Pack sum = 0.0;
  for (int i = 0; i < Letters; ++i) sum = fma(Pack::load(&cells(i, column)), Pack(direction[i]), sum);
  return sum;
}

// A Quadratic whose coefficients are still spread over lanes.
template <int Letters>
class QuadraticSum {
 public:
  QuadraticSum() {
    slope_.fill(0.0);
    for (auto& row : form_) row.fill(0.0);
  }

  // Adds linear * t + square * t^2, where t is `at[i]` at corner i.
  void add(const Packs& at, Pack linear, Pack square) {
    for (int i = 0; i < Letters; ++i) {
      slope_[i] = fma(linear, at[i], slope_[i]);
      for (int j = 0; j <= i; ++j) form_[i][j] = fma(square * at[i], at[j], form_[i][j]);
    }
  }

  Quadratic total(double value) const {
    Quadratic model{.value = value};
    for (int i = 0; i < Letters; ++i) {
      model.slope[i] = slope_[i].sum();
      for (int j = 0; j <= i; ++j) model.form(i, j) = form_[i][j].sum();
    }
    return model;
  }

 private:
  std::array<Pack, Letters> slope_;
  std::array<std::array<Pack, Letters>, Letters> form_;
};

// Expands both divergences about the centre, with the gain's remainder bounded above and the cost's below.
template <int Letters>
class FewRows final : public Landscape {
 public:
  explicit FewRows(const Table& table)
      : p_x_(padded_copy(table.p_x, 1)), p_y_(padded_copy(table.p_y, 1)), channel_(short_side_first(table)) {}

  Survey survey(const Cell& cell, double beta) override {
    centre_ = cell.centre;
    QuadraticSum<Letters> sum;
    // Adds factor * D(image of r || base) to the sum, and returns that divergence at the centre.
    const auto expand = [&](const RowVector& base, double factor, const auto& image) {
      Pack divergence = 0.0;
      for (Index at = 0; at < base.size(); at += Pack::size) {
        const Pack p = Pack::load(&base[at]), change = image(cell.centre, at), q = moved(p, change), inverse = 1.0 / q;
        Packs u;
        Pack extreme = 0.0;
        for (int i = 0; i < Letters; ++i) {
          u[i] = image(cell.corners[i], at) * inverse;
          extreme = factor > 0 ? min(extreme, u[i]) : max(extreme, u[i]);
        }
        const Pack weight = factor > 0 ? weight_at_most(extreme) : weight_at_least(extreme);
        const Pack relative = change / p;
        sum.add(u, q * factor * log_ratio(max(relative + 1.0, Pack(1e-16)), relative), q * factor * weight);
        divergence = divergence + divergence_term(change, p);
      }
      return divergence.sum();
    };
    const double gain = expand(p_y_, 1, [&](const Small& r, Index y) { return project<Letters>(r, channel_, y); });
    const double cost = expand(p_x_, -beta, [](const Small& r, Index x) { return Pack::load(&r[x]); });
    return {Survey::kBelowModel, sum.total(gain - beta * cost), cost > kTrusted ? gain / cost : 0};
  }

  Vector witness() const override { return (p_x_.head(Letters).transpose() + centre_.head(Letters)).max(0.0); }

 private:
  RowVector p_x_;
  RowVector p_y_;
  Matrix channel_;
  Small centre_;
};

// Reaching q costs at least t.q - log E exp(t.W_x) for every t. With c the centre, t = log(c / p_y) / beta settles most
// cells. Near a peak t follows q, by (q / c - 1) / beta, and the logarithm is expanded to second order.
template <int Letters>
class FewColumns final : public Landscape {
 public:
  explicit FewColumns(const Table& table)
      : rows_(table.rows()), p_x_(padded_copy(table.p_x, 0)), centred_(short_side_first(table)), weights_(p_x_.size()) {
    p_y_.head(Letters) = table.p_y;
    centred_.leftCols(rows_).colwise() -= table.p_y;
  }

  Survey survey(const Cell& cell, double beta) override {
    Small centre = Small::Ones(), tilt = Small::Zero();
    for (Index y = 0; y < Letters; y += Pack::size) {
      const Pack p = Pack::load(&p_y_[y]), change = Pack::load(&cell.centre[y]), q = moved(p, change);
      q.store(&centre[y]);
      (log_ratio(q / p, change / p) * (1 / beta)).store(&tilt[y]);
    }
    const Tilted tilted = apply(tilt);
    const double value = beta * tilted.log_total - divergence(-cell.centre, centre);

    bool all_negative = value < -kTrusted;
    for (int i = 0; i < Letters && all_negative; ++i) all_negative = value + divergence(cell.corners[i], centre) < 0;
    if (all_negative) return {Survey::kNegative, {}, 0};

    const double cost = (tilt * tilted.offset).sum() - tilted.log_total;
    const double ratio = cost > kTrusted ? divergence(tilted.offset, p_y_) / cost : 0;
    QuadraticSum<Letters> sum;
    if (value > 0 || !expand(cell, centre, tilted, beta, sum)) return {Survey::kUnknown, {}, ratio};
    return {Survey::kBelowModel, sum.total(value), ratio};
  }

  Vector witness() const override { return weights_.head(rows_).transpose() / weights_.sum(); }

 private:
  // A row that can grow by more than e to this power in one cell may matter although its weight has underflowed.
  static constexpr double kLargestGrowth = 20;

  struct Tilted {
    double total;
    double log_total;  // with the tilt centred
    Small offset;      // the mean of W, less p_y
  };

  static double divergence(const Small& change, const Small& base) {
    return divergence_of_change(change.data(), base.data(), padded(Letters));
  }

  Tilted apply(const Small& tilt) {
    Pack largest = 0.0;
    for (Index x = 0; x < weights_.size(); x += Pack::size) {
      const Pack exponent = project<Letters>(tilt, centred_, x);
      exponent.store(&weights_[x]);
      largest = max(largest, exponent);
    }
    const double shift = overflow_shift(largest.largest());
    const auto sums = sum_packs({0, weights_.size()}, [&](Index x) {
      const Pack p = Pack::load(&p_x_[x]);
      const Exponential factor = exponential(Pack::load(&weights_[x]) - shift);
      (p * factor.value).store(&weights_[x]);
      std::array<Pack, Letters + 2> terms{p * factor.value, p * factor.excess};
      for (int y = 0; y < Letters; ++y) terms[y + 2] = p * factor.rise * Pack::load(&centred_(y, x));
      return terms;
    });
    Tilted tilted{sums[0], log_mean(sums[0], sums[1], shift), Small::Zero()};
    for (int y = 0; y < Letters; ++y) tilted.offset[y] = sums[y + 2] / tilted.total;
    return tilted;
  }

  bool expand(const Cell& cell, const Small& centre, const Tilted& tilted, double beta,
              QuadraticSum<Letters>& sum) const {
    std::array<Small, Letters> u;
    std::array<double, Letters> mean;
    for (int i = 0; i < Letters; ++i) {
      u[i] = cell.corners[i] / centre;
      mean[i] = (u[i] * tilted.offset).sum();
    }
    Packs at;
    for (Index x = 0; x < weights_.size(); x += Pack::size) {
      Pack growth = 1e-9;
      for (int i = 0; i < Letters; ++i) {
        at[i] = (project<Letters>(u[i], centred_, x) - mean[i]) * (1 / beta);
        growth = max(growth, at[i]);
      }
      if (!(growth.largest() < kLargestGrowth)) return false;
      // (e^t - 1 - t) / t^2 rises with t.
      const Pack weight = exponential(growth).excess / (growth * growth);
      sum.add(at, 0.0, Pack::load(&weights_[x]) / tilted.total * weight * beta);
    }
    const Small miss = tilted.offset - cell.centre;
    for (Index y = 0; y < Letters; y += Pack::size) {
      Pack least = 0.0;
      for (int i = 0; i < Letters; ++i) {
        at[i] = Pack::load(&u[i][y]);
        least = min(least, at[i]);
      }
      sum.add(at, Pack::load(&miss[y]), Pack::load(&centre[y]) * (weight_at_most(least) - 1.0));
    }
    return true;
  }

  Index rows_;
  RowVector p_x_;
  Small p_y_ = Small::Ones();
  Matrix centred_;     // W - p_y, transposed
  RowVector weights_;  // of the latest tilt, not normalised
};

template <int Letters>
std::unique_ptr<Landscape> make_from(const Table& table) {
  if (table.rows() == Letters && table.cols() >= Letters) return std::make_unique<FewRows<Letters>>(table);
  if (table.cols() == Letters) return std::make_unique<FewColumns<Letters>>(table);
  if constexpr (Letters < kMostLetters) return make_from<Letters + 1>(table);
  return nullptr;
}

}  // namespace

std::unique_ptr<Landscape> make_landscape(const Table& table) { return make_from<3>(table); }

}  // namespace betastar::proofs
