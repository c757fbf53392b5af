#include "betastar/pricing.hpp"

#include <cmath>
#include <tuple>

#include "betastar/proofs.hpp"
#include "betastar/starts.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

// The share of a broader decoder in a start, without which its zeros could not grow.
constexpr double kRowBlend = 0.01;
constexpr double kClusterBlend = 0.003;
// Starts climb in batches whose states stay in cache.
constexpr Index kBatchDoubles = 40000;

// The cluster that suits a row best.
class Homes {
 public:
  Homes(const Table& table, const Mixture& mixture, double beta, Context& context)
      : table_(table), mixture_(mixture), beta_(beta) {
    Matrix roots = pad_columns(mixture.roots);
    scores_from_roots(table, roots, RowVector::Constant(roots.cols(), 1 / beta), scores_, context);
    bias_ = pad_columns(mixture.log_weights);
  }

  Index of_row(Index x) const {
    RowVector logits(bias_.size());
    gather(table_.channel(), {x, x + 1}, {scores_.data(), scores_.cols()}, bias_.data(), {logits.data(), 0},
           logits.size());
    Index home = 0;
    logits.head(mixture_.size()).maxCoeff(&home);
    return home;
  }

  // D(W_x || q_z).
  double divergence(Index x, Index z) const {
    double fit = 0;
    table_.channel().for_row(x, [&](Index y, double value) { fit += value * scores_(y, z); });
    return table_.row_information[x] - beta_ * fit;
  }

 private:
  const Table& table_;
  const Mixture& mixture_;
  double beta_;
  Matrix scores_;
  RowVector bias_;
};

// What each row would gain from a decoder of its own, were that free.
Vector regrets(const Table& table, const Refined& solution, double beta) {
  return (table.row_information - beta * solution.log_norm).max(1e-300);
}

// Distinct rows, drawn in proportion to their mass and regret as in k-means++.
std::vector<Index> draw_rows(const Table& table, const Vector& regret, Index count, Random& random) {
  const Vector waits = Vector::NullaryExpr(table.rows(), [&] { return random.uniform(); }).log();
  return largest(waits / (table.p_x * regret).max(1e-300), count);
}

// Starts that are sharper than the solution's clusters: single rows, and clusters leaning towards one row.
void add_row_starts(Sweep& sweep, const Refined& solution, double beta, Index count, Random& random,
                    StartList& starts) {
  const Table& table = sweep.table();
  const Homes homes(table, solution.mixture, beta, sweep.context());
  std::vector<std::tuple<Index, Index, double>> rows;  // home, row, and the home's share of the start

  // A row's regret and mass bound c at the row from below.
  const Vector regret = regrets(table, solution, beta);
  const Index sharp = table.rows() <= count ? table.rows() : count * 3 / 5;
  for (const Index x : largest(beta * table.p_x.log() + regret, sharp)) {
    const Index home = homes.of_row(x);
    // A row that has a cluster to itself would only find that cluster again.
    if (solution.mixture.size() == 1 || homes.divergence(x, home) > 1e-3 * beta) rows.emplace_back(home, x, kRowBlend);
  }
  if (count > sharp) {
    for (const Index x : draw_rows(table, regret, count - sharp, random)) {
      rows.emplace_back(homes.of_row(x), x, 0.3 + 0.6 * random.uniform());
    }
  }
  // Starts from one cluster climb side by side, where they can meet.
  std::sort(rows.begin(), rows.end());
  for (const auto& [home, x, blend] : rows) starts.add_row(x, solution.mixture.roots.col(home).square(), blend, beta);
}

Index draw(const Vector& weights, Random& random) {
  double mark = random.uniform() * weights.sum();
  Index index = 0;
  while (index + 1 < weights.size() && (mark -= weights[index]) > 0) ++index;
  return index;
}

// Starts that are blunter than the clusters, or lean towards a column. Where the table has zeros, no small change turns
// clusters into their union, so it has to be tried.
void add_cluster_starts(const Table& table, const Mixture& mixture, double beta, Index count, Random& random,
                        StartList& starts) {
  const Vector weights = mixture.log_weights.exp().transpose();
  if (mixture.size() > 1) starts.add(table.p_y, beta);
  const Index offset = random.below(mixture.size());
  for (Index index = 1; index < count; ++index) {
    const Index z = (offset + index) % mixture.size();
    Vector decoder = mixture.roots.col(z).square();
    const Index y = draw(mixture.roots.col(z), random);
    Vector sharers = weights * mixture.roots.row(y).transpose().square();
    switch (mixture.size() == 1 ? 0 : random.below(4)) {
      case 0:
        decoder[y] = decoder[y] > 0.25 && random.below(2) == 0
                         ? 0.3 * decoder[y]
                         : decoder[y] + 2 * random.uniform() * mixture.roots(y, z);
        break;
      case 1:
        decoder += 2 * random.uniform() * table.p_y;
        break;
      case 2:
        sharers[z] = 0;
        decoder += 2 * random.uniform() * mixture.roots.col(draw(sharers.sqrt(), random)).square();
        break;
      default:
        sharers = sharers.sqrt() / std::sqrt(sharers.sum() + 1e-300);
        for (Index row = 0; row < table.cols(); ++row)
          decoder[row] = (mixture.roots.row(row).square() * sharers.transpose()).sum();
    }
    starts.add(decoder + kClusterBlend * table.p_y, beta);
  }
}

}  // namespace

Mixture split_seeds(Sweep& sweep, const Refined& solution, double beta, Index count, Random& random) {
  const Table& table = sweep.table();
  const Mixture& mixture = solution.mixture;
  const Homes homes(table, mixture, beta, sweep.context());
  const std::vector<Index> rows = draw_rows(table, regrets(table, solution, beta), count, random);
  StartList seeds(table);
  std::vector<Index> parents;
  for (const Index x : rows) {
    parents.push_back(homes.of_row(x));
    // A slight lean lets many rows choose a side; a strong one would capture the seed row alone.
    const double lean = std::clamp(0.1 * beta / std::max(homes.divergence(x, parents.back()), 1e-300), 1e-6, 0.5);
    seeds.add_row(x, mixture.roots.col(parents.back()).square(), 1 - lean, beta);
  }
  return {seeds.all().roots, mixture.log_weights(parents)};
}

Prices Pricer::price(const Refined& solution, double beta, double tolerance, PriceEffort effort) {
  const Table& table = sweep_.table();
  StartList starts(table);
  for (Peak& peak : remembered_) starts.add_root(std::move(peak.root), beta);
  const Index memory = std::clamp<Index>(ceil_div(solution.mixture.size(), 32) * 8, 8, 64);
  remembered_.clear();
  if (effort.from_clusters > 0)
    add_cluster_starts(table, solution.mixture, beta, effort.from_clusters, random_, starts);
  if (effort.from_rows > 0) add_row_starts(sweep_, solution, beta, effort.from_rows, random_, starts);

  // Any N(x) gives a bound. Raising it for a row too rare to matter costs next to nothing, and keeps that row out of c.
  const Vector forgone = table.p_x * regrets(table, solution, beta);
  const Vector too_rare =
      (table.p_x.max(forgone) < 1e-3 * tolerance / static_cast<double>(table.rows())).cast<double>();
  const Vector log_norm = (too_rare > 0).select(solution.log_norm.max(table.row_information / beta), solution.log_norm);

  Proof proof{kInfinity, {}};
  if (effort.from_rows > 0 && std::min(table.rows(), table.cols()) == 2) {
    proof = prove_price(table, table.p_x.log() - log_norm, beta, tolerance / 10, sweep_.context());
    if (proof.witness.size() > 0) starts.add(table.mix_rows(proof.witness, sweep_.context()), beta);
  }

  const Matrix known = pad_columns(solution.mixture.roots);
  const Climb plan{.goal = Climb::Goal::kPrice,
                   .beta = beta,
                   .log_norm = &log_norm,
                   .known = &known,
                   .known_values = &solution.excess,
                   .caution = effort.caution,
                   .tolerance = 0.1 * tolerance,
                   .horizon = std::clamp(1e6 / Sweep::cost(table), 15.0, 1e3),
                   .most_steps = effort.most_steps};
  std::vector<Peak> peaks;
  const Index batch_size = std::clamp<Index>(kBatchDoubles / table.cols(), 32, 128);
  const Index batches = ceil_div(starts.size(), batch_size);
  for (Index batch = 0; batch < batches; ++batch) {
    const Range packs = share(ceil_div(starts.size(), 8), batches, batch);
    for (Peak& peak : climb(sweep_, starts.take({8 * packs.begin, std::min(8 * packs.end, starts.size())}), plan))
      peaks.push_back(std::move(peak));
  }

  // Improvements first, and then the misses that come nearest for their distance, which a small change may turn.
  const auto rank = [&](const Peak& peak) {
    return peak.lead > tolerance && peak.value > tolerance ? peak.value : std::min(peak.lead, 0.0) / peak.distance;
  };
  std::stable_sort(peaks.begin(), peaks.end(), [&](const Peak& a, const Peak& b) { return rank(a) > rank(b); });
  Prices prices{std::max(solution.excess.maxCoeff(), 0.0), proof.upper + (too_rare * forgone).sum(), {}};
  for (Peak& peak : peaks) {
    prices.gap = std::max(prices.gap, peak.value);
    const bool news = rank(peak) > 0;
    if (!news && std::ssize(remembered_) >= memory) continue;
    const auto repeats = [&](const Peak& other) {
      return (peak.root - other.root).square().sum() < 0.3 * peak.distance;
    };
    std::vector<Peak>& list = news ? prices.news : remembered_;
    if (std::none_of(list.begin(), list.end(), repeats)) list.push_back(std::move(peak));
  }
  return prices;
}

}  // namespace betastar
