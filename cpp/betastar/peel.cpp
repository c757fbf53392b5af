#include "betastar/peel.hpp"

#include <cmath>

#include "betastar/divergence.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

constexpr int kMostPasses = 4;

// The entropy, times the total, of splitting a total into a part and the rest.
double split_entropy(double part, double total) {
  const double share = part / total;
  return share > 0 && share < 1 ? -part * std::log(share) - (total - part) * std::log1p(-share) : 0;
}

std::vector<std::int32_t> likeliest_clusters(Iteration& iteration, const SoftEncoder& encoder) {
  std::vector<std::int32_t> labels(iteration.table().rows());
  const auto choose = [&](const Block& block) {
    for (Index i = 0; i < block.rows.size(); ++i) {
      const double* row = block.values.row(i);
      labels[block.rows.begin + i] = static_cast<std::int32_t>(std::max_element(row, row + encoder.clusters()) - row);
    }
  };
  const Sweep::Step inspect = choose;
  iteration.set_state(pad_columns(encoder.state), encoder.tradeoff);
  iteration.update(nullptr, {.inspect = &inspect});
  return labels;
}

// Numbers the labels in order of first use; a negative label is a row alone.
void renumber(std::vector<std::int32_t>& labels, Index groups) {
  std::vector<std::int32_t> number(groups, -1);
  std::int32_t count = 0;
  for (std::int32_t& label : labels) {
    if (label >= 0 && number[label] < 0) number[label] = count++;
    label = label < 0 ? count++ : number[label];
  }
}

}  // namespace

Point peel(Iteration& iteration, const Point& base) {
  const Table& table = iteration.table();
  const MatrixView w = table.channel();
  Point point = base;
  point.labels = likeliest_clusters(iteration, base.soft);

  // Summed afresh for each pass, so that the rounding of the subtractions does not build up.
  Matrix groups(base.soft.clusters(), table.cols());
  Vector weights;
  const auto sum_groups = [&] {
    groups.setZero();
    for (Index x = 0; x < table.rows(); ++x) {
      if (point.labels[x] >= 0) w.add_row(x, table.p_x[x], &groups(point.labels[x], 0));
    }
    weights = groups.rowwise().sum();
  };
  sum_groups();
  for (int pass = 0; pass < kMostPasses; ++pass) {
    Index peeled = 0;
    for (Index x = 0; x < table.rows(); ++x) {
      if (x % 256 == 0) iteration.context().checkpoint();
      const Index z = point.labels[x];
      if (z < 0) continue;
      double gain = (1 - base.beta) * split_entropy(table.p_x[x], weights[z]);
      w.for_row(x, [&](Index y, double value) {
        if (gain > 0) gain -= split_entropy(table.p_x[x] * value, groups(z, y));
      });
      if (gain <= 0) continue;
      w.add_row(x, -table.p_x[x], &groups(z, 0));
      weights[z] -= table.p_x[x];
      point.labels[x] = -1;
      ++peeled;
    }
    sum_groups();
    if (peeled <= table.rows() / 1000) break;
  }

  Information& found = point.information = {};
  const auto count = [&](double weight, double information) {
    found.relevance += weight * information;
    found.entropy -= weight * std::log(weight);
  };
  for (Index x = 0; x < table.rows(); ++x) {
    if (point.labels[x] < 0) count(table.p_x[x], table.row_information[x]);
  }
  for (Index z = 0; z < groups.rows(); ++z) {
    if (weights[z] > 0) count(weights[z], divergence(groups.row(z).transpose() / weights[z], table.p_y));
  }
  found.rate = found.entropy;
  renumber(point.labels, groups.rows());
  return point;
}

}  // namespace betastar
