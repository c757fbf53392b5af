#include "betastar/partition/clusters.hpp"

#include "betastar/base/reduce.hpp"
#include "betastar/partition/policy.hpp"

namespace betastar {

using namespace partition_policy;

namespace {

using Floats = PackOf<float>;
constexpr double kLeastSingle = 1e-37;

// pooling_entropy for a positive a, within 2e-5 of the lesser. It is most of a search's time, and half as long as with
// the usual logarithm. The polynomials are fits at Chebyshev points.
EIGEN_ALWAYS_INLINE Floats rough_pooling_entropy(Floats a, Floats b) {
  using namespace Eigen::internal;
  using F = Format<float>;
  const Floats lesser = min(a, b);
  const Floats t = lesser / max(a, b);
  const Floats exponent = pcast<F::Integers, Floats::Packet>(plogical_shift_right<F::kMantissa>(F::bits(t)));
  const Floats mantissa = F::number(por(pand(F::bits(t), pset1<F::Integers>((1 << F::kMantissa) - 1)), F::bits(1.0)));
  const Floats log_mantissa = polynomial<6, [](int i) {
    return std::array{-1.93680723, 3.51423507, -2.44020868, 1.11619508, -0.28385663, 0.03045224}[i];
  }>(mantissa);
  const Floats smooth = polynomial<6, [](int i) {  // (1 + t) log(1 + t) / t
    return std::array{1.000001787, 0.49986315, -0.164936677, 0.074980613, -0.030082523, 0.006469383}[i];
  }>(t);
  return lesser * (fma(Floats(F::kBias) - exponent, kLn2, smooth) - log_mantissa);
}

}  // namespace

Clusters::Clusters(const Level& level, const Labels& labels, Index slots, bool screened, Context& context)
    : level_(level),
      cols_(level.channel().cols),
      profiles_(slots),
      weights_(Vector::Zero(slots)),
      sizes_(slots),
      workers_(context.threads()) {
  const MatrixView& channel = level.channel();
  const Lists members = members_of(labels, slots);
  for_parts(context, slots, 10.0 * static_cast<double>(channel.stored()), [&](Range part) {
    for (Index z = part.begin; z < part.end; ++z) {
      const auto row = [&](Index x) { return Cells::of_row(channel, x, level.mass(x)); };
      sizes_[z] = static_cast<std::int32_t>(members[z].size());
      Index cells = 0;
      for (const Index x : members[z]) weights_[z] += level.mass(x), cells += row(x).size;
      if (sizes_[z] == 1) profiles_[z] = Profile(row(members[z][0]));
      if (sizes_[z] <= 1) continue;
      profiles_[z].reserve(cells, cols_);
      for (const Index x : members[z]) profiles_[z].add(row(x), cols_);
    }
  });
  for (reach_ = slots; reach_ > 0 && sizes_[reach_ - 1] == 0;) --reach_;
  if (level.given() != nullptr) given_ = std::make_unique<Clusters>(*level.given(), labels, slots, screened, context);
  worker(0).probe.work = kSummingCost * static_cast<double>(channel.stored()) + kComparisonCost * slots;
  if (!screened) return;

  resize_large(screen_, cols_ + 1, padded<float>(slots));
  screen_.setZero();
  for (Index z = 0; z < slots; ++z) {
    profiles_[z].cells().for_each([&](Index y, double mass) { screen_(y, z) = static_cast<float>(mass); });
    screen_(cols_, z) = screened_weight(z);
  }
}

// It is zero only for an empty slot, however light the cluster.
float Clusters::screened_weight(Index z) const {
  return sizes_[z] > 0 ? static_cast<float>(std::max(weights_[z], kLeastSingle)) : 0;
}

Clusters::Worker& Clusters::worker(int index) {
  std::optional<Worker>& own = workers_[index];
  return own ? *own
             : own.emplace(Worker{Probe(cols_), Tally(slots()), {}, {}, {}, given_ ? &given_->worker(index) : nullptr});
}

double Clusters::take_work() {
  double work = given_ ? given_->take_work() : 0;
  for (std::optional<Worker>& own : workers_) work += own ? std::exchange(own->probe.work, 0) : 0;
  return work;
}

void Clusters::load_row(Index x, Worker& worker) const {
  if (given_) given_->load_row(x, *worker.given);
  worker.probe.load(Cells::of_row(level_.channel(), x, level_.mass(x)), level_.mass(x));
}

void Clusters::load_cluster(Index z, Worker& worker) const {
  if (given_) given_->load_cluster(z, *worker.given);
  worker.probe.load(profiles_[z], weights_[z], level_.channel().sparse());
}

// I(Z;Y|S) is I(Z;Y,S) less I(Z;S), so what is lost of the latter is no loss.
Pooling Clusters::pooling(Worker& worker, Index z, bool inside) const {
  if (sizes_[z] == (inside ? 1 : 0)) return {};
  Probe& probe = worker.probe;
  return {split_entropy(probe.weight(), weights_[z] - (inside ? probe.weight() : 0)),
          probe.shared_with(profiles_[z], inside) + (given_ ? given_->pooling(*worker.given, z, inside).loss() : 0)};
}

// A cluster that has only these cells reads them where they lie.
void Clusters::add(const Cells& cells, double weight, Index rows, Index z) {
  const bool was_empty = sizes_[z] == 0;
  sizes_[z] += static_cast<std::int32_t>(rows);
  reach_ = std::max(reach_, z + 1);
  while (reach_ > 0 && sizes_[reach_ - 1] == 0) --reach_;
  weights_[z] = sizes_[z] > 0 ? std::max(weights_[z] + weight, 0.0) : 0;
  if (screened()) screen_(cols_, z) = screened_weight(z);
  if (!was_empty && sizes_[z] > 0)
    return profiles_[z].add(cells, cols_, screened() ? &screen_(0, z) : nullptr, screen_.cols());
  profiles_[z] = was_empty ? Profile(cells) : Profile();
  if (screened())
    cells.for_each([&](Index y, double mass) { screen_(y, z) = static_cast<float>(std::max(mass, 0.0)); });
}

void Clusters::move_row(const Worker& worker, Index from, Index to) {
  if (given_) given_->move_row(*worker.given, from, to);
  const Probe& probe = worker.probe;
  Cells cells = probe.cells();
  add(cells, probe.weight(), 1, to);
  cells.scale = -cells.scale;
  add(cells, -probe.weight(), -1, from);
}

void Clusters::merge(const Worker& worker, Index from, Index to) {
  if (given_) given_->merge(*worker.given, from, to);
  add(worker.probe.cells(), std::exchange(weights_[from], 0), std::exchange(sizes_[from], 0), to);
  profiles_[from] = {};
}

void Clusters::screen(Worker& worker, Index inside, const Merit& merit) const {
  const Index width = screen_.cols();
  const Index reach = reach_;
  const Cells cells = worker.probe.cells();
  const float* screen = screen_.data();
  float* shared = worker.shared.setZero(width).data();
  // Until the end it marks the cluster from which the probe's mass is first taken out.
  float* merits = worker.merits.setZero(width).data();
  if (inside >= 0) merits[inside] = -1;
  const auto pool = [=](double mass, const float* masses, Index z) {
    const Floats amount = std::max(mass, kLeastSingle);
    return rough_pooling_entropy(amount, max(fma(amount, Floats::load(merits + z), Floats::load(masses + z)), 0.0));
  };
  // A sparse row's columns are scattered beyond the cache, so each is fetched a few cells ahead.
  const Index ahead = cells.columns != nullptr ? ceil_div(512, width) : 0;
  const auto fetch = [=](Index i) {
    for (Index z = 0; z < reach; z += 16) Eigen::internal::prefetch(screen + cells.columns[i] * width + z);
  };
  for (Index i = 1; i < std::min(ahead, cells.size); ++i) fetch(i);
  for (Index i = 0; i < cells.size; ++i) {
    if (ahead > 0 && i + ahead < cells.size) fetch(i + ahead);
    const float* masses = screen + (cells.columns != nullptr ? cells.columns[i] : i) * width;
    const double mass = cells.scale * cells.values[i];
    for (Index z = 0; z < reach; z += Floats::size) pool(mass, masses, z).add_to(shared + z);
  }
  if (given_) {
    given_->screen(*worker.given, inside, {});
    worker.shared -= worker.given->merits.max(-1.0F);
  }
  const float* weights = screen + cols_ * width;
  for (Index z = 0; z < width; z += Floats::size) {
    const Floats found = merit(pool(worker.probe.weight(), weights, z), Floats::load(shared + z));
    select(Floats::load(weights + z) > 0.0, found, Floats(-kInfinity)).store(merits + z);
  }
  worker.probe.work += kComparisonCost + screen_cost(cells.size + 1, slots());
}

void Clusters::rank() {
  by_weight_.clear();
  for (std::int32_t z = 0; z < slots(); ++z) {
    if (sizes_[z] > 0) by_weight_.push_back(z);
  }
  std::ranges::sort(by_weight_, {}, [&](std::int32_t z) { return std::pair(weights_[z], z); });
  weight_rank_.assign(slots(), 0);
  for (std::int32_t i = 0; i < std::ssize(by_weight_); ++i) weight_rank_[by_weight_[i]] = i;
  if (!level_.channel().sparse()) return;

  leaders_.assign(kLeaders * cols_, {});
  for (const std::int32_t z : by_weight_) {
    profiles_[z].cells().for_each([&](Index y, double mass) {
      const auto list = std::span(leaders_).subspan(kLeaders * y, kLeaders);
      const double last = list.back().root;
      if (mass <= last * last * weights_[z]) return;
      const Leader leader{z, static_cast<float>(std::sqrt(std::min(mass / weights_[z], 1.0)))};
      Index place = kLeaders - 1;
      for (; place > 0 && list[place - 1].root < leader.root; --place) list[place] = list[place - 1];
      list[place] = leader;
    });
    worker(0).probe.work += kSummingCost * static_cast<double>(cells(z));
  }
}

void Clusters::add_candidates(Worker& worker, Index own) const {
  std::vector<std::int32_t>& candidates = worker.candidates;
  const Index count = std::ssize(by_weight_);
  if (count <= kFewClusters) {
    candidates = by_weight_;
  } else {
    // Among clusters with nothing in common, the light pool at the least loss. Each has its own such partner, so that
    // many merges can be made at once.
    candidates.insert(candidates.begin(), by_weight_[std::min<Index>(weight_rank_[own] ^ 1, count - 1)]);
    candidates.insert(candidates.end(), {by_weight_[0], by_weight_[count - 1], by_weight_[count - 2]});
    if (!leaders_.empty()) {
      worker.probe.cells().for_each([&](Index y, double mass) {
        const auto root = static_cast<float>(std::sqrt(mass / worker.probe.weight()));
        for (const Leader& leader : std::span(leaders_).subspan(kLeaders * y, kLeaders)) {
          if (leader.cluster >= 0) worker.tally.add(leader.cluster, root * leader.root);
        }
      });
      worker.tally.take_largest(kLeadingCandidates, own, candidates);
      worker.probe.work += kSummingCost * static_cast<double>(kLeaders * worker.probe.cells().size);
    }
  }
  auto end = candidates.begin();
  for (const std::int32_t z : candidates) {
    if (z != own && sizes_[z] > 0 && std::find(candidates.begin(), end, z) == end) *end++ = z;
  }
  candidates.erase(end, candidates.end());
  fetch(candidates);
}

// Many clusters lie beyond the cache, and each is two steps away. So all are sent for before any is compared.
void Clusters::fetch(std::span<const std::int32_t> clusters) const {
  for (const Index z : clusters) Eigen::internal::prefetch(&profiles_[z]), Eigen::internal::prefetch(&weights_[z]);
  for (const Index z : clusters) profiles_[z].cells().fetch(64);
}

}  // namespace betastar
