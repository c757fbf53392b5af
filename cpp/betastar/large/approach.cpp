#include "betastar/large/approach.hpp"

#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// In log beta.
constexpr double kLongestMove = 0.3;
constexpr double kShortMove = 0.02;
constexpr double kShareOfWayBack = 0.6;  // of a move that crossed the target; not tuned
// One secant changes the response by no more than this factor.
constexpr double kMostRevision = 4;
constexpr Index kMostMoves = 100;

}  // namespace

double relevance_of(const Population& population, Workspace& space) {
  const Table& table = space.table;
  Vector of_groups(population.groups.size());
  space.for_each(of_groups.size(), space.cost(population.groups), [&](Index z, Workspace::Worker& worker) {
    const Group& group = population.groups[z];
    of_groups[z] = !group.empty() && worker.decoder.fit(group) > 0 ? worker.decoder.relevance() : 0;
  });
  const double of_lone_rows = sum((table.p_x - population.claimed).max(0.0) * table.row_information, space.context);
  if (population.broad.cols() == 0) return of_groups.sum() + of_lone_rows;
  const Matrix broad = pad_columns(population.broad, space.context);
  const RowVector weights = column_sums(broad, space.context);
  return of_groups.sum() + of_lone_rows + (weights * column_divergences(table, broad, weights, space.context)).sum();
}

void Approach::disturb(double beta) {
  if (std::abs(beta - last_beta_) >= kShortMove * beta) return;
  last_beta_ = 0;
  longest_ = kLongestMove;
}

double Approach::next_beta(double beta, double objective, double rate, double least_gain) {
  const double overshoot = aim_.target.overshoot(objective, rate, beta);
  const double wanted = std::max(rate - overshoot, 1e-3 * rate);
  rate = std::max(rate, 1e-3 * wanted);

  if (last_beta_ > 0 && last_beta_ != beta) {
    const double secant = std::log(last_rate_ / rate) / std::log(beta / last_beta_);
    // A move across the target is long enough to be believed, and the next must fall short of where it began.
    const bool crossed = (last_rate_ > wanted) != (rate > wanted);
    response_ = std::clamp(secant, response_ / kMostRevision, crossed ? kInfinity : response_ * kMostRevision);
    longest_ = crossed ? kShareOfWayBack * std::abs(std::log(beta / last_beta_)) : 2 * longest_;
  }
  last_beta_ = beta;
  last_rate_ = rate;
  longest_ = std::clamp(longest_, kShortMove, kLongestMove);
  const double step = std::clamp(std::log(rate / wanted) / response_, -longest_, longest_);
  if (!(beta * overshoot * step / 2 > least_gain) || ++moves_ > kMostMoves) return beta;
  return std::clamp(beta * std::exp(step), aim_.lowest, aim_.highest);
}

}  // namespace betastar
