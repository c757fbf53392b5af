#include "betastar/pricing.hpp"

#include <cmath>

#include "betastar/knob.hpp"
#include "betastar/starts.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

// The decoder of the cluster that suits a row best.
class Homes {
 public:
  Homes(const Table& table, const Mixture& mixture, double beta, Context& context) : table_(table), mixture_(mixture) {
    Matrix roots = pad_columns(mixture.roots);
    scores_from_roots(table, roots, RowVector::Constant(roots.cols(), 1 / beta), scores_, context);
    bias_ = pad_columns(mixture.log_weights);
  }

  Vector of_row(Index x) const {
    RowVector logits(bias_.size());
    gather(table_.channel(), {x, x + 1}, {scores_.data(), scores_.cols()}, bias_.data(), {logits.data(), 0},
           logits.size());
    Index home = 0;
    logits.head(mixture_.size()).maxCoeff(&home);
    return mixture_.roots.col(home).square();
  }

 private:
  const Table& table_;
  const Mixture& mixture_;
  Matrix scores_;
  RowVector bias_;
};

void add_fresh_starts(Sweep& sweep, const Refined& solution, double beta, Index count, Random& random,
                      StartList& starts) {
  const Table& table = sweep.table();
  const Mixture& mixture = solution.mixture;
  const Homes homes(table, mixture, beta, sweep.context());
  const Index end = starts.size() + count;

  // What a row would gain from a decoder of its own. With its mass, that bounds c at the row from below.
  const Vector regret = (table.row_information - beta * solution.log_norm).max(1e-300);
  const Index sharp = table.rows() <= count ? table.rows() : count * KNOB(psharp, 0.3);
  for (const Index x : largest(beta * table.p_x.log() + regret, sharp))
    starts.add_row(x, homes.of_row(x), KNOB(pblend, 0.01), beta);

  // Rows drawn as in k-means++ lean their cluster one way, which starts a split.
  const Index leaning = (end - starts.size()) * KNOB(plean, 0.6);
  if (leaning > 0) {
    const Vector waits = Vector::NullaryExpr(table.rows(), [&] { return random.uniform(); }).log();
    for (const Index x : largest(waits / (table.p_x * regret).max(1e-300), leaning)) {
      starts.add_row(x, homes.of_row(x), 0.3 + 0.6 * random.uniform(), beta);
    }
  }

  // The rest lean a cluster towards one of its columns.
  for (Index z = random.below(mixture.size()); starts.size() < end; z = (z + 1) % mixture.size()) {
    Vector decoder = mixture.roots.col(z).square();
    double mark = random.uniform() * mixture.roots.col(z).sum();
    Index y = 0;
    while (y + 1 < table.cols() && (mark -= mixture.roots(y, z)) > 0) ++y;
    decoder[y] = decoder[y] > 0.25 && random.below(2) == 0 ? 0.3 * decoder[y]
                                                           : decoder[y] + 2 * random.uniform() * mixture.roots(y, z);
    starts.add(decoder, beta);
  }
}

}  // namespace

Prices Pricer::price(const Refined& solution, double beta, double tolerance, Index fresh, Index most_steps) {
  const Table& table = sweep_.table();
  StartList starts(table);
  for (Peak& peak : remembered_) starts.add_root(std::move(peak.root), beta);
  remembered_.clear();
  add_fresh_starts(sweep_, solution, beta, fresh, random_, starts);

  const Climb plan{.goal = Climb::Goal::kPrice,
                   .beta = beta,
                   .log_norm = &solution.log_norm,
                   .tolerance = KNOB(ptol, 0.1) * tolerance,
                   .horizon = KNOB(phorizon, 20),
                   .most_steps = most_steps};
  std::vector<Peak> peaks = climb(sweep_, starts.all(), plan);

  Matrix roots = Matrix::Zero(table.cols(), std::ssize(peaks));
  for (Index k = 0; k < roots.cols(); ++k) roots.col(k) = peaks[k].root;
  const Neighbours near = nearest_columns(roots, pad_columns(solution.mixture.roots), solution.mixture.size(),
                                          table.cols(), sweep_.context());

  Prices prices{std::max(solution.excess, 0.0), {}};
  for (Index k = 0; k < roots.cols(); ++k) {
    Peak& peak = peaks[k];
    prices.gap = std::max(prices.gap, peak.value);
    if (KNOB(trace, 0) > 1)
      std::printf("   peak %.3e dist %.2e logw %.1f\n", peak.value, near.distance[k], peak.log_weight);
    // A cluster that has not quite settled has a peak just beside it, which is no news.
    if (near.distance[k] < KNOB(own, 1e-4) * beta) continue;
    if (peak.value > tolerance) prices.news.push_back(peak);
    if (std::ssize(remembered_) < KNOB(pool, 0.5) * fresh) remembered_.push_back(std::move(peak));
  }
  return prices;
}

}  // namespace betastar
