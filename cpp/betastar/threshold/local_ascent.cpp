#include "betastar/threshold/local_ascent.hpp"

#include <cmath>

#include "betastar/base/simd.hpp"
#include "betastar/threshold/policy.hpp"

namespace betastar {
namespace {

using namespace threshold_policy;

constexpr std::int32_t kMember = -2;  // in `row_place_`
constexpr double kLongestRise = 2;    // of a weight's logarithm in one step
constexpr double kMostStretch = 5;    // of the plain step
// A recruit's trial weight, which is this over the group's size, or this for a tiny group.
constexpr double kTrialWeight = 0.5;
constexpr double kFirstTrialWeight = 0.2;
constexpr double kRecruitNoise = 0.5;  // in the logarithm of a first recruit's weight
constexpr double kLeastMember = 1e-4;
constexpr double kLeastLocalGain = 1e-4;  // from a recruiting, relative to the odds or to beta
// In multiples of beta. At -1 frontiers of small sparse tables take half the steps, but one missed a group worth 3e-6.
constexpr double kLeastDriveForPrice = -1.5;
constexpr double kLeastDecoder = 1e-200;
// Below this D(r || p_x), a group is most of the table, and rounding would decide its ratio.
constexpr double kLeastCost = 1e-3;
// In the units of sweep_cost.
constexpr double kWorkPerStep = 3000;
constexpr double kWorkPerCell = 100;

void reserve(Vector& values, Index count) {
  if (values.size() < padded(count)) values.conservativeResizeLike(Vector::Ones(2 * padded(count)));
}

}  // namespace

LocalAscent::LocalAscent(const Table& table, const SharpCells& cells)
    : table_(table), cells_(cells), w_(cells.rows()), column_place_(table.cols(), -1), row_place_(table.rows(), -1) {
  for (Vector* values : {&log_weights_, &weights_, &fits_, &self_shares_}) reserve(*values, kLargestGroup);
}

LocalPeak LocalAscent::run(Index seed, const LocalGoal& goal, Index recruitings, Random random, double& work) {
  LocalPeak best;
  const auto keep_if_best = [&] {
    if (!(value_ > best.value)) return;
    best.value = value_;
    best.members.resize(rows_.size());
    for (Index i = 0; i < std::ssize(rows_); ++i) best.members[i] = {rows_[i], static_cast<float>(weights_[i])};
  };
  rows_.assign(1, static_cast<std::int32_t>(seed));
  log_weights_[0] = 0;
  load();
  evaluate(goal);
  for (Index round = 0; round < recruitings && beta_ > 0; ++round) {
    const double before = best.value;
    if (const double drive = recruit(goal, random); goal.beta && drive < kLeastDriveForPrice * beta_) break;
    for (Index step = 0; step < kStepsBetweenRecruits && beta_ > 0; ++step) {
      if (step > 0) move(goal);
      evaluate(goal);
      keep_if_best();
    }
    if (best.value - before < kLeastLocalGain * (goal.beta ? beta_ : beta_ * (1 - beta_))) break;
  }
  unload();
  std::ranges::sort(best.members, [](const auto& a, const auto& b) {
    return std::pair(a.weight, b.row) > std::pair(b.weight, a.row);
  });
  work += std::exchange(work_, 0);
  return best;
}

// Numbers the members' columns.
void LocalAscent::load() {
  for (const std::int32_t x : rows_) {
    for (Index cell = w_.starts[x]; cell < w_.starts[x + 1]; ++cell) {
      std::int32_t& place = column_place_[w_.columns[cell]];
      if (place < 0) {
        place = static_cast<std::int32_t>(columns_.size());
        columns_.push_back(w_.columns[cell]);
      }
      cell_places_.push_back(place);
    }
  }
  const Index count = std::ssize(columns_);
  for (Vector* values : {&p_, &decoder_, &scores_, &inverses_}) reserve(*values, count);
  for (Index j = 0; j < count; ++j) p_[j] = table_.p_y[columns_[j]];
}

void LocalAscent::unload() {
  for (const std::int32_t y : columns_) column_place_[y] = -1;
  columns_.clear();
  cell_places_.clear();
}

// Normalises the weights, and finds their value, each member's W_x . log(q / p_y), and its share of its own columns.
void LocalAscent::evaluate(const LocalGoal& goal) {
  const Index size = std::ssize(rows_);
  const Index count = std::ssize(columns_);
  const double heaviest = *std::max_element(log_weights_.data(), log_weights_.data() + size);
  Pack sum = 0.0;
  for (Index i = 0; i < size; i += Pack::size) {
    const Pack weight = exp(Pack::load(&log_weights_[i], size - i, -1e300) - heaviest);
    weight.store(&weights_[i]);
    sum = sum + weight;
  }
  const double unit = 1 / sum.sum();
  const double log_total = heaviest - std::log(unit);

  double* decoder = decoder_.data();
  std::fill_n(decoder, padded(count), 0.0);
  double background = 0;
  const std::int32_t* place = cell_places_.data();
  for (Index i = 0; i < size; ++i) {
    const double weight = weights_[i] *= unit;
    log_weights_[i] -= log_total;
    background += weight * cells_.background(rows_[i]);
    const double own = weight * cells_.own_share(rows_[i]);
    for (const double value : w_.cells(rows_[i])) decoder[*place++] += own * value;
  }
  const double log_background = background > 0 ? std::log(background) : 0;
  Pack lift = 0.0;
  for (Index j = 0; j < count; j += Pack::size) {
    const Pack p = Pack::load(&p_[j], count - j, 1);
    const Pack q = max(fma(p, background, Pack::load(decoder + j)), Pack(kLeastDecoder));
    const Pack score = log(q / p);
    score.store(&scores_[j]);
    (1.0 / q).store(&inverses_[j]);
    lift = fma(Pack::load(&p_[j], count - j, 0), score - log_background, lift);
  }
  const double background_fit = log_background + lift.sum();

  double relevance = 0;
  double cost = 0;
  place = cell_places_.data();
  for (Index i = 0; i < size; ++i) {
    double fit = 0;
    double share = 0;
    for (const double value : w_.cells(rows_[i])) {
      fit += value * scores_[*place];
      share += value * value * inverses_[*place++];
    }
    const double own = cells_.own_share(rows_[i]);
    fits_[i] = own * fit + cells_.background(rows_[i]) * background_fit;
    self_shares_[i] = own * own * share * weights_[i];
    relevance += weights_[i] * fits_[i];
    cost += weights_[i] * (log_weights_[i] - goal.log_prior[rows_[i]]);
  }
  beta_ = goal.beta ? *goal.beta : cost > kLeastCost ? std::min(relevance / cost, 1.0) : 0;
  level_ = relevance - beta_ * cost;
  value_ = goal.beta ? level_ : beta_;
  work_ += kWorkPerStep + kWorkPerCell * static_cast<double>(cell_places_.size());
}

// The plain update, lengthened for each row as far as the row holds its columns alone: there it would only creep.
void LocalAscent::move(const LocalGoal& goal) {
  for (Index i = 0; i < std::ssize(rows_); ++i) {
    const double slope = fits_[i] - level_ - beta_ * (log_weights_[i] - goal.log_prior[rows_[i]]);
    const double curvature = beta_ * std::max(1 - self_shares_[i], 1 / kMostStretch);
    log_weights_[i] += std::min(slope / curvature, kLongestRise);
  }
}

// Drops the members that have faded, and adds the rows that would most want to grow from a trial weight. They come in
// heavy and sink if they must, since a row whose columns are empty could not grow from nothing. Returns the keenest
// one's drive, which is the slope of the value in its weight.
double LocalAscent::recruit(const LocalGoal& goal, Random& random) {
  Index size = 0;
  for (Index i = 0; i < std::ssize(rows_); ++i) {
    row_place_[rows_[i]] = kMember;
    size += weights_[i] >= kLeastMember ? 1 : 0;
  }
  const double trial = std::min(kFirstTrialWeight, kTrialWeight / static_cast<double>(size));
  const double log_trial = std::log(trial);
  candidates_.clear();
  link_candidates_.clear();
  for (Index j = 0; j < std::ssize(columns_); ++j) {
    if (decoder_[j] < kLeastMember) continue;
    const auto sharers = cells_.sharers(columns_[j]);
    for (Vector* values : {&link_cells_, &link_terms_}) reserve(*values, std::ssize(link_candidates_) + kSharers);
    for (const auto& [x, value] : sharers) {
      std::int32_t& place = row_place_[x];
      if (place == kMember) continue;
      if (place < 0) {
        place = static_cast<std::int32_t>(candidates_.size());
        candidates_.push_back({x, beta_ * goal.log_prior[x] + table_.row_information[x] - level_ +
                                      (1 - cells_.background(x) - beta_) * log_trial});
      }
      link_cells_[std::ssize(link_candidates_)] = value * std::max(cells_.own_share(x), 1e-9);
      link_terms_[std::ssize(link_candidates_)] = decoder_[j] / trial;
      link_candidates_.push_back(place);
    }
  }
  const Index links = std::ssize(link_candidates_);
  for (Index k = 0; k < links; k += Pack::size) {
    const Pack cell = Pack::load(&link_cells_[k]);
    (cell * log(1.0 + Pack::load(&link_terms_[k], links - k, 0) / cell)).store(&link_terms_[k]);
  }
  for (Index k = 0; k < links; ++k) candidates_[link_candidates_[k]].drive += link_terms_[k];
  for (Candidate& candidate : candidates_) {
    row_place_[candidate.row] = -1;
    candidate.drive += kRecruitNoise / static_cast<double>(size) * beta_ * random.symmetric();
  }
  work_ += kWorkPerStep + 2 * kWorkPerCell * static_cast<double>(links);

  size = 0;
  for (Index i = 0; i < std::ssize(rows_); ++i) {
    row_place_[rows_[i]] = -1;
    if (weights_[i] < kLeastMember) continue;
    rows_[size] = rows_[i];
    log_weights_[size++] = log_weights_[i];
  }
  rows_.resize(size);
  const Index count = std::min({std::ssize(candidates_), std::max(kFirstRecruits, size), kLargestGroup - size});
  std::ranges::partial_sort(candidates_, candidates_.begin() + count, [](const Candidate& a, const Candidate& b) {
    return a.drive > b.drive || (a.drive == b.drive && a.row < b.row);
  });
  for (const auto& [x, drive] : std::span(candidates_).first(count)) {
    log_weights_[std::ssize(rows_)] = log_trial + std::clamp(2 * drive / beta_, -3.0, 1.0);
    rows_.push_back(x);
  }
  unload();
  load();
  return count > 0 ? candidates_[0].drive : -kInfinity;
}

}  // namespace betastar
