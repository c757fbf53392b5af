#include "betastar/solver.hpp"

#include <bit>
#include <cmath>

#include "betastar/knob.hpp"
#include "betastar/peel.hpp"
#include "betastar/starts.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

// Below this the softmax is an argmax, and its logits would only lose precision.
constexpr double kSmallestBeta = 1e-10;
// beta* is known to about this share of itself, so a beta this near may tie with it.
constexpr double kTieWidth = 1e-9;

// A rough search stops once a few updates gain less than this share of the objective.
constexpr double kRoughShare = 1e-3;

Mixture join(const Mixture& first, const Mixture& second) {
  return {join_columns(first.roots, second.roots), join_columns(first.log_weights, second.log_weights)};
}

Mixture with_news(const Mixture& mixture, const std::vector<Peak>& news, Range which) {
  Mixture added{Matrix(mixture.roots.rows(), which.size()), RowVector(which.size())};
  for (Index k = 0; k < which.size(); ++k) {
    const Peak& peak = news[which.begin + k];
    added.roots.col(k) = peak.root;
    added.log_weights[k] = std::clamp(peak.log_weight, -700.0, -std::log(mixture.size() + which.size()));
  }
  return join(mixture, added);
}

Mixture random_rows(const Table& table, Index count, Random& random) {
  StartList starts(table);
  while (starts.size() < count) starts.add_row(random.below(table.rows()), table.p_y, 0.1, 0);
  return {starts.all().roots, RowVector::Zero(count)};
}

}  // namespace

Index cluster_budget(const Table& table) {
  const double by_time = std::clamp(5e8 / Sweep::cost(table), 64.0, 1024.0);
  const double by_memory = std::max(0x1p23 / static_cast<double>(table.cols()), 8.0);
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(std::min(by_time, by_memory))));
}

Solver::Solver(const Table& table, const SolveOptions& options, Context& context)
    : options_(options),
      iteration_(table, context),
      threshold_(find_threshold(table, {.seed = options.seed}, context)),
      pricer_(iteration_.sweep(), options.seed),
      random_(options.seed + 1),
      limit_(options.clusters > 0 ? options.clusters : cluster_budget(table)),
      tolerance_(options.tolerance * std::clamp(table.mutual_information, 1e-4, 1.0)) {
  pricer_.remember(threshold_.peaks);
}

Solver::Solver(const Solver& parent, Index number, Context& context)
    : options_(parent.options_),
      iteration_(parent.table(), context),
      threshold_(parent.threshold_),
      pricer_(iteration_.sweep(), options_.seed + 2 * number),
      random_(options_.seed + 2 * number + 1),
      limit_(parent.limit_),
      tolerance_(parent.tolerance_) {
  pricer_.remember(threshold_.peaks);
}

bool Solver::starts_sharp() const {
  return table().rows() <= cluster_budget(table()) &&
         table().rows() <= std::max<Index>(KNOB(sharp, 64), 2 * table().cols());
}

Point Solver::measure(Matrix state, double beta) {
  Point point;
  point.soft = {std::move(state), {beta}};
  point.information = iteration_.measure(point.soft);
  point.beta = beta;
  return point;
}

Point Solver::solve(double beta, const Matrix* from) {
  updates_ = 0;
  proved_optimum_ = kInfinity;
  Point point = choose(beta, from);
  point.beta = beta;
  point.iterations = updates_;
  // The frontier lies under both the line of slope `upper` and I(X;Y), which bounds the optimum with proof.
  const double ceiling = beta < threshold_.upper ? table().mutual_information * (1 - beta / threshold_.upper) : 0;
  const double proved_gap = std::max(std::min(ceiling, proved_optimum_) - point.objective(beta), 0.0);
  point.certified = proved_gap <= tolerance_;
  point.gap = point.certified ? proved_gap : std::min(point.gap, proved_gap);
  if (point.certified) point.status = Status::kOptimal;
  return point;
}

Point Solver::choose(double beta, const Matrix* from) {
  const double critical = threshold_.value;
  if (table().rows() == 1 || beta > critical * (1 + kTieWidth)) {
    Point point = trivial_point(table());
    if (!threshold_.converged && context().out_of_time()) point.status = Status::kTimeLimit, point.gap = kInfinity;
    return point;
  }
  if (beta >= critical * (1 - kTieWidth) && limit_ > 1) {
    if (std::optional<Point> tie = tie_at_threshold(beta)) return *std::move(tie);
  }
  if (beta >= critical) return trivial_point(table());
  if (beta < kSmallestBeta && allows(table().rows())) return sufficient_point(table());

  Point point = search(std::max(beta, kSmallestBeta), from);
  if (beta < kSmallestBeta) proved_optimum_ = kInfinity;
  if (limit_ > 1 && point.objective(beta) < tolerance_) {
    // Any encoder is within the tolerance here, but the answer must still be informative.
    Point faint = barely_informative(beta);
    if (point.clusters() == 1 || point.objective(beta) < faint.objective(beta)) {
      point.soft = std::move(faint.soft);
      point.information = faint.information;
    }
  }
  // Where the default budget binds, a hard encoder with many more clusters can do better.
  const auto prefer = [&](Point other) {
    const double surplus = other.objective(beta) - point.objective(beta);
    if (surplus <= tolerance_) return;
    point.labels = std::move(other.labels);
    point.information = other.information;
    point.gap = std::max(point.gap - surplus, 0.0);
  };
  if (point.status == Status::kClusterBudget) prefer(peel(iteration_, point));
  if (allows(table().rows())) prefer(sufficient_point(table()));
  return point;
}

std::optional<Point> Solver::tie_at_threshold(double beta) {
  const auto ties = [&](const Information& found) {
    return found.rate > 1e-6 * table().entropy && found.relevance >= beta * found.rate * (1 - 10 * kTieWidth);
  };
  Point whole = sufficient_point(table());
  if (ties(whole.information) && allows(table().rows())) return whole;
  if (threshold_.correlation_sq == 1) {
    // Z = the component is a function of Y as well as of X.
    whole.labels = components(table());
    for (std::int32_t& label : whole.labels)
      label = static_cast<std::int32_t>(allows(label + 1) ? label : label % limit_);
    Vector masses = Vector::Zero(whole.clusters());
    for (Index x = 0; x < table().rows(); ++x) masses[whole.labels[x]] += table().p_x[x];
    const double entropy = -(masses * masses.log()).sum();
    whole.information = {entropy, entropy, entropy};
    if (masses.size() > 1) return whole;
  }
  Point below = search(beta * (1 - 1e-4), nullptr);
  proved_optimum_ = kInfinity;
  if (below.information.rate < 1e-3 * table().entropy) return std::nullopt;
  below = measure(settle(Mixture::of_state(below.soft.state), beta, 0, 0).mixture.state(), beta);
  return ties(below.information) && below.information.rate > 1e-3 * table().entropy ? std::optional(below)
                                                                                    : std::nullopt;
}

// Splits a little of the witness off the trivial encoder. A small enough share always gains, though it may be by less
// than rounding.
Point Solver::barely_informative(double beta) {
  const Vector decoder = table().mix_rows(threshold_.witness, context());
  const double most = (table().p_x / threshold_.witness.max(1e-300)).minCoeff();
  Point best;
  for (double share = 0.5 * most; share > 1e-12 * most; share /= 4) {
    Matrix state(table().cols(), 2);
    state << (table().p_y - share * decoder), share * decoder;
    Point point = measure(std::move(state), beta);
    if (best.clusters() > 0 && best.objective(beta) > 0 && point.objective(beta) < best.objective(beta)) break;
    if (best.clusters() > 0 && point.information.rate < 1e-11) break;
    best = std::move(point);
  }
  return best;
}

Point Solver::search(double beta, const Matrix* from) {
  Mixture start = Mixture::of_state(
      from != nullptr ? *from : state_of(table(), starts_sharp() ? sufficient_point(table()) : trivial_point(table())));
  if (start.size() > limit_) {
    start = settle(std::move(start), beta, 1e3 * tolerance_, kInfinity).mixture;
    start = merge_down(iteration_, std::move(start), {beta}, limit_);
  }
  Outcome outcome = grow(std::move(start), beta, limit_);
  if (outcome.capped && limit_ > 1) exchange(outcome, beta);

  Point point = measure(outcome.refined.mixture.state(), beta);
  proved_optimum_ = outcome.refined.bound + outcome.prices.proved_gap;
  point.gap = std::max(outcome.prices.gap - (point.objective(beta) - outcome.refined.bound), 0.0);
  if (outcome.capped) point.status = options_.clusters > 0 ? Status::kClusterLimit : Status::kClusterBudget;
  if (!outcome.refined.settled || (!outcome.capped && !outcome.prices.news.empty())) {
    point.status = context().out_of_time() ? Status::kTimeLimit : Status::kIterationLimit;
  }
  if (point.status == Status::kTimeLimit) point.gap = kInfinity;
  return point;
}

bool Solver::meticulous(Index clusters) const {
  return Sweep::cost(table()) * static_cast<double>(padded(clusters)) <=
         (options_.alone ? KNOB(malone, 3e7) : KNOB(mrun, 1e6));
}

double Solver::capped_share() const {
  const double cost = Sweep::cost(table()) * static_cast<double>(padded(limit_));
  if (cost < 3e7) return 0;
  return options_.clusters == 0 ? kRoughShare : kRoughShare * std::pow(std::min(cost / 1e9, 1.0), 3);
}

Refined Solver::settle(Mixture mixture, double beta, double gain, double excess, double gain_share) {
  // A tail that should grow back from zero would do so too slowly to be noticed, so each comes down from above.
  for (Index y = 0; y < table().cols() && mixture.size() > 1; ++y) {
    mixture.roots.row(y) = mixture.roots.row(y).max(std::sqrt(KNOB(lift, 1e-6) * table().p_y[y]));
  }
  const RefineLimits limits{
      gain, excess,    KNOB(negl, 1e-3) * tolerance_, std::max<Index>(options_.most_updates - updates_, 1),
      1000, gain_share};
  Refined refined = refine(iteration_, mixture, {beta}, limits);
  updates_ += refined.updates;
  if (KNOB(trace, 0) > 0)
    std::printf(" beta %.4f refine %ld K %ld bound %.11f excess %.1e  (%.0f Mwork)\n", beta, refined.updates,
                refined.mixture.size(), refined.bound / kLn2, refined.excess.maxCoeff(),
                iteration_.sweep().spent() / 1e6);
  return refined;
}

Prices Solver::price(const Refined& solution, double beta, Breadth breadth) {
  const Index clusters = solution.mixture.size();
  FreshStarts fresh;
  if (breadth == Breadth::kLight) fresh = {std::min(clusters + 12, table().rows()), clusters / 4 + 8};
  if (breadth == Breadth::kFull) {
    const auto affordable = static_cast<Index>(std::min(KNOB(pwork, 1e9) / Sweep::cost(table()), 1024.0));
    const auto cheap = static_cast<Index>(std::min(KNOB(cwork, 2e5) / Sweep::cost(table()), 48.0));
    fresh.from_rows = std::min<Index>(std::max<Index>(KNOB(pk, 4) * clusters + 24, std::min(affordable, 32 * clusters)),
                                      table().rows() + KNOB(p1, 8));
    fresh.from_clusters = std::max<Index>(KNOB(ck, 0.5) * clusters + 8 + cheap, fresh.from_rows / 8);
  }
  const double before = iteration_.sweep().spent();
  if (breadth == Breadth::kGlance) fresh = {std::min<Index>(6, table().rows()), 2};
  const Index steps = breadth == Breadth::kGlance                           ? 3
                      : breadth == Breadth::kLight && !meticulous(clusters) ? KNOB(lsteps, 6)
                                                                            : 40;
  Prices prices = pricer_.price(solution, beta, tolerance_, fresh, steps);
  if (KNOB(trace, 0) > 0)
    std::printf("   price lanes %.0f gap %.2e news %zu (%.0f Mwork)\n", 1.0 * fresh.from_rows + fresh.from_clusters,
                prices.gap, prices.news.size(), (iteration_.sweep().spent() - before) / 1e6);
  return prices;
}

Solver::Outcome Solver::grow(Mixture mixture, double beta, Index limit) {
  const double final_gain = KNOB(gain, 0.03) * tolerance_;
  bool growing = mixture.size() == 1;
  bool exhausted = false;  // the last search found no news
  double gain = growing ? kInfinity : meticulous(mixture.size()) ? final_gain : KNOB(rough, 100) * final_gain;
  double searched_at = -kInfinity;  // the bound at the last full search
  double bound = -kInfinity;
  for (Index fruitless = 0;;) {
    const bool careful = meticulous(std::min(mixture.size(), limit / 2 + 1));
    const bool polish = careful && !growing && mixture.size() < limit;
    const bool rough = mixture.size() >= limit && !exhausted && capped_share() > 0;
    Outcome now{settle(std::move(mixture), beta, gain, polish ? tolerance_ / 2 : kInfinity,
                       growing ? kRoughShare
                       : rough ? capped_share()
                               : 0),
                {}};
    const double risen = now.refined.bound - std::exchange(bound, std::max(bound, now.refined.bound));
    if (!growing && risen < KNOB(risen, 0.1) * tolerance_) ++fruitless;
    const Index room = limit - now.refined.mixture.size();
    std::vector<Peak>& news = now.prices.news;

    // While N(x) has barely moved, it is enough to follow up the near misses of the last full search.
    const bool stale = bound - searched_at > KNOB(drift, 100) * tolerance_;
    if (growing || room <= 0) {
      now.prices = price(now.refined, beta, room <= 0 && capped_share() > 0 ? Breadth::kGlance : Breadth::kLight);
    } else if (!stale) {
      now.prices = price(now.refined, beta, Breadth::kRemembered);
    }
    if (news.empty() && !growing && (stale || careful)) {
      now.prices = price(now.refined, beta, Breadth::kFull);
      searched_at = bound;
    }
    now.capped = room <= 0 && !news.empty();
    // News that has been tried and gained nothing is no longer news.
    if (!now.capped && fruitless > (careful ? KNOB(fruitless, 4) : 0)) news.clear();
    exhausted = news.empty();
    if (spent() || (now.capped && (rough || !growing)) || (exhausted && gain <= final_gain && !rough)) return now;

    const Index added = std::min(std::max<Index>(room, 0), std::ssize(news));
    double promised = 0;
    for (Index k = 0; k < added; ++k) promised += news[k].value * std::exp(std::min(news[k].log_weight, 0.0));
    growing = promised > KNOB(growing, 1e3) * tolerance_;
    gain = growing ? KNOB(loose, 0.01) * promised : final_gain;
    mixture = with_news(now.refined.mixture, news, {0, added});
  }
}

// With the clusters all used, tries others in their place.
void Solver::exchange(Outcome& best, double beta) {
  const double share = capped_share();
  const bool careful = share == 0;
  if (!careful && std::abs(std::log(beta / exchange_failed_at_)) < KNOB(xnear, 0.3)) return;
  const double update_cost = Sweep::cost(table()) * static_cast<double>(padded(limit_));
  const auto patience = static_cast<Index>(std::clamp(KNOB(xwork, 3e7) / update_cost, 1.0, 24.0));

  for (Index attempt = 0, failures = 0; failures < patience && attempt < 4 * patience + 4 && best.capped && !spent();
       ++attempt) {
    Mixture mixture = best.refined.mixture;
    const std::vector<Peak>& news = best.prices.news;
    if (!careful || attempt % 3 == 0) {
      // The cheapest clusters make way for splits of those that lose most.
      const Index count = careful ? 1 + random_.below(limit_ - 1) : ceil_div(limit_, KNOB(xfrac, 4));
      const Mixture splits = split_seeds(iteration_.sweep(), best.refined, beta, count, random_);
      mixture = join(merge_down(iteration_, std::move(mixture), {beta}, limit_ - splits.size()), splits);
    } else {
      // More clusters than allowed settle first: the best decoders that pricing found, or random rows.
      const Index first = random_.below(std::ssize(news));
      if (attempt % 3 == 1)
        mixture = with_news(mixture, news, {first, first + 1 + random_.below(std::ssize(news) - first)});
      if (attempt % 3 == 2) mixture = random_rows(table(), limit_ + random_.below(limit_), random_);

      mixture =
          merge_down(iteration_, settle(std::move(mixture), beta, 1e3 * tolerance_, kInfinity).mixture, {beta}, limit_);
    }
    Refined tried = settle(std::move(mixture), beta, tolerance_, kInfinity, share);
    const double gain = tried.bound - best.refined.bound;
    failures = gain > tolerance_ + std::min(5e-3, 100 * share) * best.refined.bound ? 0 : failures + 1;
    if (gain > tolerance_) best = grow(std::move(tried.mixture), beta, limit_);
    exchange_failed_at_ = failures > 0 ? beta : kInfinity;
  }
}

}  // namespace betastar
