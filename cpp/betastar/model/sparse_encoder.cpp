#include "betastar/model/sparse_encoder.hpp"

#include <mutex>
#include <numeric>

#include "betastar/kernels/state.hpp"

namespace betastar {
namespace {

// Of the row's largest. Each share costs a row of the table in every pass.
constexpr double kLeastUpdatedShare = 1e-7;

void normalise_rows(SparseEncoder::Shares& shares) {
  for (std::size_t x = 0; x + 1 < shares.starts.size(); ++x) {
    const auto row = std::span(shares.values).subspan(shares.starts[x], shares.starts[x + 1] - shares.starts[x]);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= total;
  }
}

SparseEncoder::Shares by_row(const std::vector<Group>& clusters, Index rows) {
  SparseEncoder::Shares shares{std::vector<std::int64_t>(rows + 1, 0), {}, {}, std::ssize(clusters)};
  for (const Group& group : clusters) {
    for (const Member& member : group) ++shares.starts[member.row + 1];
  }
  std::partial_sum(shares.starts.begin(), shares.starts.end(), shares.starts.begin());
  shares.clusters.resize(shares.starts.back());
  shares.values.resize(shares.starts.back());
  std::vector<std::int64_t> next = shares.starts;
  for (std::int32_t z = 0; z < shares.count; ++z) {
    for (const Member& member : clusters[z]) {
      shares.clusters[next[member.row]] = z;
      shares.values[next[member.row]++] = member.mass;
    }
  }
  normalise_rows(shares);
  return shares;
}

// Long dense rows would be read from memory once for each of their clusters, so this takes a few columns at a time.
// Returns the relevance, and after it, in single precision, each member's mean of log(q(y|z) / p(y)).
template <class Real>
RowVector relevance_by_columns(const Table& table, const std::vector<Group>& groups, Context& context) {
  constexpr Index kWidth = kSingle<Real> ? 32 : 16;  // so that thousands of rows stay in cache
  using Block = Eigen::Array<Real, 1, kWidth>;
  using Exact = Eigen::Array<double, 1, kWidth>;
  Index members = 0;
  Vector weights = Vector::Zero(std::ssize(groups));
  for (Index z = 0; z < weights.size(); ++z) {
    for (const Member& member : groups[z]) weights[z] += member.mass, ++members;
  }
  const auto add = [&](Range blocks, double* total) {
    std::vector<Block> rows(table.rows());
    for (Index y = blocks.begin * kWidth; y < blocks.end * kWidth; y += kWidth) {
      const Index width = std::min(kWidth, table.cols() - y);
      Exact p_y = Exact::Ones();
      p_y.head(width) = table.p_y.segment(y, width);
      for (Index x = 0; x < table.rows(); ++x) {
        rows[x] = 0;
        rows[x].head(width) = table.channel().cells(x).segment(y, width).template cast<Real>();
      }
      double* fit = total + 1;
      for (Index z = 0; z < weights.size(); ++z) {
        if (weights[z] == 0) continue;
        const double unit = 1 / weights[z];
        Block decoder = Block::Zero();
        for (const Member& member : groups[z]) decoder += static_cast<Real>(member.mass * unit) * rows[member.row];
        const Exact lift = (decoder.template cast<double>() / p_y).max(1e-300).log();
        *total += weights[z] * (decoder.template cast<double>() * lift).sum();
        if constexpr (kSingle<Real>) {
          const Block rounded = lift.template cast<Real>();
          for (const Member& member : groups[z]) *fit++ += (rows[member.row] * rounded).sum();
        }
      }
    }
  };
  const double work = 2.0 * static_cast<double>(members * table.cols());
  return sum_parts(context, ceil_div(table.cols(), kWidth), work, kSingle<Real> ? 1 + members : 1, add);
}

}  // namespace

SparseEncoder::SparseEncoder(const std::vector<Group>& clusters, Index rows) : shares(by_row(clusters, rows)) {}

std::vector<Group> SparseEncoder::by_cluster(const Table& table) const {
  std::vector<Group> groups(shares.count);
  for (std::int32_t x = 0; x < table.rows(); ++x) {
    for (Index i = shares.starts[x]; i < shares.starts[x + 1]; ++i) {
      const double mass = table.p_x[x] * shares.values[i];
      if (mass > kLeastWeight) groups[shares.clusters[i]].push_back({x, 0, mass});
    }
  }
  return groups;
}

Information SparseEncoder::measure(Iteration& iteration) const {
  const Table& table = iteration.table();
  const std::vector<Group> groups = by_cluster(table);
  const double work = sweep_cost(table) * static_cast<double>(shares.values.size()) / static_cast<double>(table.rows());
  constexpr Index kLongRow = 2048;
  std::optional<GroupRows> rows;
  if (table.sparse() || !table.plain() || table.cols() < kLongRow) rows.emplace(table, iteration.context());
  enum Sum : Index { kRate, kRelevance, kEntropy, kSums };
  RowVector sums = sum_parts(iteration.context(), shares.count, work, kSums, [&](Range part, double* total) {
    std::optional<GroupDecoder> decoder;
    if (rows) decoder.emplace(*rows);
    for (Index z = part.begin; z < part.end; ++z) {
      const Group& group = groups[z];
      if (group.empty()) continue;
      double weight = 0;
      for (const Member& member : group) weight += member.mass;
      if (decoder && group.size() > 1) decoder->fit(group);
      if (decoder)
        total[kRelevance] += group.size() == 1 ? weight * table.row_information[group[0].row] : decoder->relevance();
      total[kEntropy] -= weight * std::log(weight);
      for (const Member& member : group)
        total[kRate] += member.mass * std::log(member.mass / table.p_x[member.row] / weight);
    }
  });
  if (!rows) sums[kRelevance] = relevance_by_columns<double>(table, groups, iteration.context())[0];
  const double relevance = std::max(sums[kRelevance], 0.0);
  return {std::max(sums[kRate], relevance), relevance, std::max({sums[kEntropy], sums[kRate], relevance})};
}

SparseEncoder SparseEncoder::updated(const Table& table, double beta, Context& context) const {
  std::vector<Group> groups = by_cluster(table);
  std::erase_if(groups, [](const Group& group) { return group.empty(); });
  const RowVector fits = relevance_by_columns<float>(table, groups, context);
  const double* fit = fits.data() + 1;
  Vector highest = Vector::Constant(table.rows(), -kInfinity);
  for (Group& group : groups) {
    double weight = 0;
    for (const Member& member : group) weight += member.mass;
    for (Member& member : group) {
      member.mass = std::log(weight) + *fit++ / beta;
      highest[member.row] = std::max(highest[member.row], member.mass);
    }
  }
  for (Group& group : groups) {
    for (Member& member : group) member.mass = std::exp(member.mass - highest[member.row]);
    std::erase_if(group, [](const Member& member) { return member.mass < kLeastUpdatedShare; });
  }
  std::erase_if(groups, [](const Group& group) { return group.empty(); });
  return {groups, table.rows()};
}

// Only a share's ratio to its cluster's size is raised to the power, as by a change of beta. Raising the size too would
// draw rows from their own clusters into a broad one, and could lower the rate.
SharedEncoder SparseEncoder::sharpened(double factor) const {
  Vector log_sizes = Vector::Zero(shares.count);
  for (std::size_t cell = 0; cell < shares.values.size(); ++cell)
    log_sizes[shares.clusters[cell]] += shares.values[cell];
  log_sizes = log_sizes.max(std::numeric_limits<double>::min()).log();
  Shares sharper = shares;
  for (std::size_t x = 0; x + 1 < shares.starts.size(); ++x) {
    const std::int32_t* clusters = &shares.clusters[shares.starts[x]];
    const std::span row(&sharper.values[shares.starts[x]], shares.starts[x + 1] - shares.starts[x]);
    for (std::size_t i = 0; i < row.size(); ++i)
      row[i] = factor * std::log(row[i]) + (1 - factor) * log_sizes[clusters[i]];
    const double largest = std::ranges::max(row);
    for (double& value : row) value = std::exp(value - largest);
  }
  normalise_rows(sharper);
  return std::make_shared<SparseEncoder>(std::move(sharper));
}

std::vector<Group> list_members(const Table& table, const SoftEncoder& encoder, Context& context,
                                FunctionRef<void(Index, std::span<double>)> to_masses) {
  std::vector<Group> groups(encoder.clusters());
  std::mutex lock;
  Iteration iteration(table, context);
  iteration.set_state(pad_columns(encoder.state, context), encoder.tradeoff);
  iteration.visit_logits([&](const Block& block) {
    const auto row = [&](Index x) { return block.values.row(x - block.rows.begin); };
    for (Index x = block.rows.begin; x < block.rows.end; ++x) to_masses(x, std::span(row(x), encoder.clusters()));
    const std::scoped_lock guard(lock);
    for (Index z = 0; z < encoder.clusters(); ++z) {
      for (Index x = block.rows.begin; x < block.rows.end; ++x) {
        if (row(x)[z] > 0) groups[z].push_back({static_cast<std::int32_t>(x), 0, row(x)[z]});
      }
    }
  });
  context.parallel_for(std::ssize(groups), 100.0 * static_cast<double>(table.rows() * std::ssize(groups)),
                       [&](Index z, int) { std::ranges::sort(groups[z], {}, &Member::row); });
  return groups;
}

SparseEncoder sparse_form(const Table& table, const SoftEncoder& encoder, Context& context, double least) {
  const auto to_masses = [least_logit = std::log(least)](Index, std::span<double> logits) {
    const double peak = Eigen::Map<RowVector>(logits.data(), std::ssize(logits)).maxCoeff();
    for (double& logit : logits) logit = logit - peak > least_logit ? std::exp(logit - peak) : 0;
  };
  return {list_members(table, encoder, context, to_masses), table.rows()};
}

}  // namespace betastar
