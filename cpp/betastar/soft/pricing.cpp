#include "betastar/soft/pricing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "betastar/kernels/state.hpp"
#include "betastar/proofs/proofs.hpp"
#include "betastar/soft/policy.hpp"
#include "betastar/soft/screen.hpp"
#include "betastar/threshold/starts.hpp"

namespace betastar {
namespace {

// The share of a broader decoder in a start, without which its zeros could not grow.
constexpr double kRowBlend = 0.01;
constexpr double kClusterBlend = 0.003;
// Starts ascend in batches whose states stay in cache.
constexpr Index kBatchCells = 80000;

// For each varied cluster of a conditional table. With none, 8% of solves of sparse 12 x 3 x 3 tables miss the optimum.
constexpr Index kCrossings = 3;

constexpr double kGoldenRatio = 1.618033988749895;

double fraction(double number) { return number - std::floor(number); }

// Rounded up or down at random, so that a small share is not always nothing.
Index share_of(Index count, double share, Random& random) {
  return static_cast<Index>(static_cast<double>(count) * share + random.uniform());
}

// Where a row sits in a solution.
struct Home {
  Index cluster;
  Index row;
  double divergence;  // D(W_x || q_z)
};

// The cluster that suits each of the rows best.
std::vector<Home> homes_of(const Table& table, const Mixture& mixture, double beta, const std::vector<Index>& rows,
                           Context& context) {
  Matrix roots = pad_columns(mixture.sqrt_decoders, context);
  const Index width = roots.cols();
  Matrix scores;
  scores_from_roots(table, roots, RowVector::Ones(width), scores, context);
  const RowVector of_prior = table.smoothed() ? prior_scores(table, scores, context) : RowVector();
  std::vector<Home> homes(rows.size());
  const double work =
      sweep_cost(table) / static_cast<double>(table.rows()) * static_cast<double>(width * std::ssize(rows));
  for_parts(context, std::ssize(rows), work, [&](Range part) {
    const RowVector zeros = RowVector::Zero(width);
    Matrix fits(std::min(part.size(), kMostBlockRows), width);
    for (Index first = part.begin, count = 1; first < part.end; first += count) {
      // Adjacent rows share one product.
      count = 1;
      while (first + count < part.end && count < fits.rows() && rows[first + count] == rows[first] + count) ++count;
      gather<double>(table.channel(), {rows[first], rows[first] + count}, {scores.data(), width}, zeros.data(),
                     {fits.data(), width}, width);
      for (Index i = 0; i < count; ++i) {
        const Index x = rows[first + i];
        if (table.smoothed()) fits.row(i) += table.prior_share[x] * (of_prior - fits.row(i));
        Index home = 0;
        (fits.row(i).head(mixture.size()) + beta * mixture.log_weights).maxCoeff(&home);
        homes[first + i] = {home, x, table.row_information[x] - fits(i, home)};
      }
    }
  });
  return homes;
}

// The home's decoder, of which a share `blend` is left, leaning towards the row.
StartList::Recipe leaning(const Table& table, const Mixture& mixture, const Home& home, double blend) {
  return [&, home, blend] {
    return blended_row(table, home.row, mixture.sqrt_decoders.col(home.cluster).square(), blend);
  };
}

// What each row would gain from a decoder of its own, were that free.
auto regrets(const Table& table, const Refined& solution, double beta) {
  return (table.row_information - beta * solution.log_norm).max(1e-300);
}

// Distinct rows, drawn in proportion to their mass and regret as in k-means++.
std::vector<Index> draw_rows(const Table& table, const Refined& solution, double beta, Index count, Random& random,
                             Context& context) {
  return draw_distinct(table.p_x * regrets(table, solution, beta), count, random, context);
}

// Starts that are sharper than the solution's clusters: single rows, and clusters leaning towards one row.
void add_row_starts(const Table& table, const Refined& solution, double beta, const PriceEffort& effort, double& turn,
                    Random& random, StartList& starts, Context& context) {
  // The rows take turns, in an order that spreads neighbours apart.
  const double share = effort.share;
  std::vector<Index> rows;
  for (Index x = 0; x < table.rows(); ++x) {
    if (fraction(kGoldenRatio * static_cast<double>(x) + turn) < share) rows.push_back(x);
  }
  turn = fraction(turn + share);
  const Index count = share_of(std::min(effort.from_rows, table.rows() + 8), share, random);
  if (table.rows() > effort.from_rows && count * 3 / 5 < std::ssize(rows)) {
    // A row's regret and mass bound c at the row from below.
    const Eigen::Map<const Eigen::Array<Index, Eigen::Dynamic, 1>> in_turn(rows.data(), std::ssize(rows));
    Vector promise = table.p_x(in_turn);
    assign(promise, beta * promise.log(), context, 40);
    promise += regrets(table, solution, beta)(in_turn);
    std::vector<Index> best = largest(promise, count * 3 / 5, context);
    for (Index& place : best) place = rows[place];
    rows = std::move(best);
  }
  const Index sharp = std::ssize(rows);
  if (count > sharp) {
    for (const Index x : draw_rows(table, solution, beta, count - sharp, random, context)) rows.push_back(x);
  }
  if (rows.empty()) return;
  const std::vector<Home> homes = homes_of(table, solution.mixture, beta, rows, context);
  for (Index i = 0; i < std::ssize(homes); ++i) {
    // A row that has a cluster to itself would only find that cluster again.
    if (i < sharp && solution.mixture.size() > 1 && homes[i].divergence <= 1e-3 * beta) continue;
    starts.add(leaning(table, solution.mixture, homes[i], i < sharp ? kRowBlend : 0.3 + 0.6 * random.uniform()), beta);
  }
}

template <class Weights>
Index draw(const Weights& weights, Random& random) {
  double mark = random.uniform() * weights.sum();
  Index index = 0;
  while (index + 1 < weights.size() && (mark -= weights[index]) > 0) ++index;
  return index;
}

// A decoder that is blunter than cluster z, or leans towards a column. Where the table has zeros, no small change turns
// clusters into their union, so it has to be tried.
Vector varied_cluster(const Table& table, const Matrix& roots, const RowVector& root_weights, Index z, Random random) {
  Vector decoder = roots.col(z);
  const Index y = draw(decoder, random);
  decoder = decoder.square();
  const Index kind = roots.cols() == 1 ? 0 : random.below(3);
  if (kind == 0) {
    const bool blunts = decoder[y] > 0.25 && random.below(2) == 0;
    decoder[y] = blunts ? 0.3 * decoder[y] : decoder[y] + 2 * random.uniform() * roots(y, z);
  } else if (RowVector sharers = root_weights * roots.row(y); kind == 1) {
    sharers[z] = 0;
    const Index other = draw(sharers, random);
    decoder += 2 * random.uniform() * roots.col(other).square();
  } else {
    sharers *= 1 / std::sqrt(sharers.square().sum() + 1e-300);
    for (Index row = 0; row < table.cols(); ++row) decoder[row] = (roots.row(row).square() * sharers).sum();
  }
  decoder += kClusterBlend * table.p_y;
  return decoder;
}

// In a conditional table, rows that meet different values of S share no column and yet lose nothing by joining. So
// cluster z, or a row, joins another or takes its p(y|s) at some values of S.
Vector crossed_clusters(const Table& table, const Mixture& mixture, Index z, Random random) {
  const Index other = random.below(mixture.size());
  const bool all = random.below(2) == 0;
  const std::uint64_t seed = random.bits();
  Vector decoder = mixture.sqrt_decoders.col(z).square();
  Vector theirs = mixture.sqrt_decoders.col(other).square();
  if (random.below(2) == 0) decoder = blended_row(table, random.below(table.rows()), decoder, kRowBlend);
  if (random.below(2) == 0) theirs = blended_row(table, random.below(table.rows()), theirs, kRowBlend);
  for (Index y = 0; y < table.cols(); ++y) {
    if (all) decoder[y] += theirs[y];
    if (!all && Random::at(seed, table.given[y]).below(2) == 0) decoder[y] = theirs[y];
  }
  return decoder + kClusterBlend * table.p_y;
}

void add_cluster_starts(const Table& table, const Mixture& mixture, const RowVector& root_weights, double beta,
                        Index count, Random& random, StartList& starts) {
  if (mixture.size() > 1 && count > 0) starts.add([&] { return table.p_y; }, beta);
  const Index offset = random.below(mixture.size());
  for (Index index = 1; index < count; ++index) {
    const Index z = (offset + index) % mixture.size();
    starts.add(
        [&, z, seed = random.bits()] {
          return varied_cluster(table, mixture.sqrt_decoders, root_weights, z, Random(seed));
        },
        beta);
    for (Index made = 0; table.conditional() && made < kCrossings; ++made)
      starts.add([&, z, seed = random.bits()] { return crossed_clusters(table, mixture, z, Random(seed)); }, beta);
  }
}

}  // namespace

PriceEffort full_effort(const Table& table, Index clusters, Index widening) {
  const auto affordable = [&](double work, Index most) {
    return std::min(static_cast<Index>(work / sweep_cost(table)), most);
  };
  const Index rows =
      std::max(4 * clusters + 24, affordable(policy::kCostlyUpdate, std::min<Index>(1024, 32 * clusters)));
  PriceEffort effort{.from_rows = std::min(widening * rows, table.rows() + 8), .most_steps = policy::kPricingSteps};
  effort.from_clusters = std::max(clusters / 2 + 8 + affordable(2e5, policy::kMostExtraStarts), effort.from_rows / 8);
  effort.from_groups = affordable(policy::kCostlyUpdate, 4 * clusters);
  return effort;
}

Mixture with_columns(const Mixture& mixture, std::span<const Peak> columns, Context& context, bool evenly) {
  const Index count = std::ssize(columns);
  const double even_share = -std::log(mixture.size() + count);
  const auto cell = [&](Index y, Index k) { return columns[k].sqrt_decoder[y]; };
  Mixture added{evaluate<Matrix>(Matrix::NullaryExpr(mixture.sqrt_decoders.rows(), count, cell), context),
                RowVector::Constant(count, even_share)};
  for (Index k = 0; k < count && !evenly; ++k)
    added.log_weights[k] = std::clamp(columns[k].log_weight, -700.0, even_share);
  return join(mixture, added, context);
}

Mixture split_seeds(const Table& table, const Refined& solution, double beta, Index count, Random& random,
                    Context& context) {
  const Mixture& mixture = solution.mixture;
  const std::vector<Index> rows = draw_rows(table, solution, beta, count, random, context);
  StartList seeds(table, context);
  std::vector<Index> parents;
  for (const Home& home : homes_of(table, mixture, beta, rows, context)) {
    parents.push_back(home.cluster);
    // A slight lean lets many rows choose a side; a strong one would capture the seed row alone.
    const double lean = std::clamp(0.1 * beta / std::max(home.divergence, 1e-300), 1e-6, 0.5);
    seeds.add(leaning(table, mixture, home, 1 - lean), beta);
  }
  return {evaluate<Matrix>(seeds.all().sqrt_decoders.transpose(), context), mixture.log_weights(parents)};
}

Prices Pricer::price(const Refined& solution, double beta, double tolerance, PriceEffort effort) {
  const Table& table = sweep_.table();
  Context& context = sweep_.context();
  const RowVector root_weights = (solution.mixture.log_weights / 2).exp();
  StartList starts(table, context);
  const std::vector<Peak> near_misses = std::exchange(remembered_, {});
  for (const Peak& peak : near_misses) starts.add_sqrt_decoder(peak.sqrt_decoder, beta);
  const Index memory = std::clamp<Index>(ceil_div(solution.mixture.size(), 32) * 8, 8, 64);
  const auto shared = [&](Index count) { return share_of(count, effort.share, random_); };
  if (effort.from_clusters > 0)
    add_cluster_starts(table, solution.mixture, root_weights, beta, shared(effort.from_clusters), random_, starts);
  if (effort.from_rows > 0) add_row_starts(table, solution, beta, effort, turn_, random_, starts, context);
  // Where not every row is a start, a light group that the search for beta* met may be out of their reach.
  for (const Peak& peak : witnesses_) {
    if (effort.from_groups > 0 && effort.from_rows < table.rows() && peak.ratio() > beta)
      starts.add_sqrt_decoder(peak.sqrt_decoder, beta);
  }
  if (effort.from_groups > 0 && !local_) local_ = std::make_unique<LocalSearch>(table, context);
  // Among short rows there are many peaks, and saddles where an ascent slows down before it rises again.
  const bool rugged = effort.from_groups > 0 && local_->applies();
  if (rugged) {
    local_->add_price_starts(solution.log_norm, beta, shared(effort.from_groups) + 1, random_, starts);
    // With the smaller number, a full search missed a small group of rows at 7 seeds of 48, and with the larger at 2.
    const Index variations = effort.share < 1 ? effort.from_groups / 2 : 2 * effort.from_groups;
    add_cluster_starts(table, solution.mixture, root_weights, beta, shared(variations), random_, starts);
  }

  // Any N(x) gives a bound. Raising it for a row too rare to matter costs next to nothing, and keeps that row out of c.
  const double too_rare = 1e-3 * tolerance / static_cast<double>(table.rows());
  Vector raised;
  double forgone = 0;
  if (table.smallest_marginal < too_rare) {
    const Vector losses = table.p_x * regrets(table, solution, beta);
    const auto rare = table.p_x.max(losses) < too_rare;
    raised = rare.select(solution.log_norm.max(table.row_information / beta), solution.log_norm);
    forgone = rare.select(losses, 0.0).sum();
  }
  const Vector& log_norm = raised.size() > 0 ? raised : solution.log_norm;

  Proof proof{kInfinity, {}};
  if (effort.from_rows > 0 && std::min(table.rows(), table.cols()) == 2) {
    proof = prove_price(table, table.p_x.log() - log_norm, beta, tolerance / 10, context);
    if (proof.witness.size() > 0)
      starts.add([decoder = table.mix_rows(proof.witness, context)] { return decoder; }, beta);
  }

  const AscentPlan plan{.goal = AscentPlan::Goal::kPrice,
                        .beta = beta,
                        .log_norm = &log_norm,
                        .known = &solution.mixture.sqrt_decoders,
                        .known_values = &solution.excess,
                        .caution = effort.caution,
                        .tolerance = 0.1 * tolerance,
                        .horizon = std::clamp(1e6 / sweep_cost(table), rugged ? 100.0 : 15.0, 1e3),
                        .most_steps = effort.most_steps,
                        .to_beat = effort.least_value};
  std::vector<Peak> peaks;
  const auto improves = [&](const Peak& peak) {
    return std::min(peak.lead, peak.value) > std::max(tolerance, effort.least_value);
  };
  const Index batch_size = std::clamp<Index>(kBatchCells / table.cols(), 32, 208);
  const Index batches = ceil_div(starts.size(), batch_size);
  for (Index batch = 0; batch < batches; ++batch) {
    if (effort.enough_columns && std::ranges::count_if(peaks, improves) >= *effort.enough_columns) break;
    constexpr Index kLanes = 16;  // a whole number of packs in either precision
    const Range packs = share(ceil_div(starts.size(), kLanes), batches, batch);
    const Range own{kLanes * packs.begin, std::min(kLanes * packs.end, starts.size())};
    for (Peak& peak : screened_ascent(sweep_, starts.take(own), plan)) peaks.push_back(std::move(peak));
  }

  // Improvements first, and then the misses that come nearest for their distance, which a small change may turn.
  const auto rank = [&](const Peak& peak) {
    return improves(peak) ? peak.value : std::min(peak.lead, 0.0) / peak.distance;
  };
  std::stable_sort(peaks.begin(), peaks.end(), [&](const Peak& a, const Peak& b) { return rank(a) > rank(b); });
  Prices prices{std::max(solution.excess.maxCoeff(), 0.0), proof.upper + forgone, {}};
  for (Peak& peak : peaks) {
    prices.gap = std::max(prices.gap, peak.value);
    prices.tied |= std::abs(peak.lead) < tolerance && peak.distance > 0.01 * beta;
    const bool improving = rank(peak) > 0;
    if (!improving && std::ssize(remembered_) >= memory) continue;
    const auto repeats = [&](const Peak& other) {
      return (peak.sqrt_decoder - other.sqrt_decoder).square().sum() < 0.3 * peak.distance;
    };
    std::vector<Peak>& list = improving ? prices.improving_columns : remembered_;
    if (std::none_of(list.begin(), list.end(), repeats)) list.push_back(std::move(peak));
  }
  return prices;
}

}  // namespace betastar
