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

// q(z,y) and q(z) of the rows that share clusters. A negative label is a row alone.
struct Groups {
  Groups(const Table& table, const std::vector<std::int32_t>& labels, Index count)
      : mass(Matrix::Zero(count, table.cols())) {
    for (Index x = 0; x < table.rows(); ++x) {
      if (labels[x] >= 0) table.channel().add_row(x, table.p_x[x], &mass(labels[x], 0));
    }
    weights = mass.rowwise().sum();
  }

  Matrix mass;
  Vector weights;
};

// Measures the point, and numbers its labels in order of first use.
void finish(const Table& table, const Groups& groups, Point& point) {
  Information& found = point.information = {};
  std::int32_t count = 0;
  const auto add_cluster = [&](double weight, double information) {
    found.relevance += weight * information;
    found.rate = found.entropy -= weight * std::log(weight);
    return count++;
  };
  std::vector<std::int32_t> number(groups.weights.size(), -1);
  for (Index x = 0; x < table.rows(); ++x) {
    const Index z = point.labels[x];
    if (z >= 0 && number[z] < 0) {
      number[z] =
          add_cluster(groups.weights[z], divergence(groups.mass.row(z).transpose() / groups.weights[z], table.p_y));
    }
    point.labels[x] = z >= 0 ? number[z] : add_cluster(table.p_x[x], table.row_information[x]);
  }
}

}  // namespace

Point peel(Iteration& iteration, const Point& base) {
  const Table& table = iteration.table();
  const MatrixView w = table.channel();
  Point point = base;
  point.labels = likeliest_clusters(iteration, base.soft);

  Groups groups(table, point.labels, base.soft.clusters());
  for (int pass = 0; pass < kMostPasses; ++pass) {
    Index peeled = 0;
    for (Index x = 0; x < table.rows(); ++x) {
      if (x % 256 == 0) iteration.context().checkpoint();
      const Index z = point.labels[x];
      if (z < 0) continue;
      double gain = (1 - base.beta) * split_entropy(table.p_x[x], groups.weights[z]);
      w.for_row(x, [&](Index y, double value) {
        if (gain > 0) gain -= split_entropy(table.p_x[x] * value, groups.mass(z, y));
      });
      if (gain <= 0) continue;
      w.add_row(x, -table.p_x[x], &groups.mass(z, 0));
      groups.weights[z] -= table.p_x[x];
      point.labels[x] = -1;
      ++peeled;
    }
    // Summed afresh, so that the rounding of the subtractions does not build up.
    groups = Groups(table, point.labels, base.soft.clusters());
    if (peeled <= table.rows() / 1000) break;
  }
  finish(table, groups, point);
  return point;
}

Point pooled_point(const Table& table, Index alone) {
  Point point;
  point.labels.assign(table.rows(), 0);
  std::fill_n(point.labels.begin(), alone, -1);
  finish(table, Groups(table, point.labels, 1), point);
  return point;
}

}  // namespace betastar
