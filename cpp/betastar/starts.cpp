#include "betastar/starts.hpp"

#include <cmath>

#include "betastar/divergence.hpp"
#include "betastar/state.hpp"

namespace betastar {
namespace {

// The share of p(y) in a sharp start, without which its zeros could not grow.
constexpr double kBlend = 1e-3;
// In standard deviations, for an optimum just beside the trivial point.
constexpr double kSmallTilt = 0.05;

void add_posteriors(Sweep& sweep, Index count, double least_beta, StartList& starts) {
  const Table& table = sweep.table();
  const std::vector<Index> columns = largest(table.column_information / (-table.p_y.log()).max(1e-16), count);
  Matrix indicators = Matrix::Zero(table.cols(), padded(std::ssize(columns)));
  for (Index k = 0; k < std::ssize(columns); ++k) indicators(columns[k], k) = 1 / table.p_y[columns[k]];
  const auto weigh = [&](const Block& block) {
    for (Index x = block.rows.begin; x < block.rows.end; ++x) {
      Eigen::Map<RowVector>(block.values.row(x - block.rows.begin), block.width) *= table.p_x[x];
    }
  };
  Matrix decoders;
  sweep.run(&indicators, RowVector::Zero(indicators.cols()), 0, weigh, &decoders);
  for (Index k = 0; k < std::ssize(columns); ++k) {
    const Vector decoder = decoders.col(k);
    const double cost = table.column_information[columns[k]];
    const double ratio = cost > 1e-12 ? divergence(decoder, table.p_y) / cost : 0;
    starts.add(decoder + kBlend * table.p_y, std::max(ratio, least_beta));
  }
}

// The decoder of r proportional to p exp(size * f), for a function g of Y with E[g | x] = correlation * f(x).
void add_tilt(const Table& table, const Vector& function, double correlation_sq, double size, StartList& starts) {
  const Vector exponents = function * (size * std::sqrt(correlation_sq));
  // Past a doubling the decoder grows linearly, as a mixture of rows does, or a rare column would take it all.
  starts.add(table.p_y * (exponents < 0).select(exponents.min(0.0).exp(), 1 + exponents), correlation_sq);
}

}  // namespace

void StartList::add_root(Vector root, double beta) {
  roots_.push_back(std::move(root));
  betas_.push_back(beta);
}

void StartList::add_row(Index x, const Vector& background, double blend, double beta) {
  Vector decoder = blend * background;
  table_.channel().add_row(x, 1 - blend, decoder.data());
  add(decoder, beta);
}

Starts StartList::take(Range which) const {
  Starts starts{Matrix(table_.cols(), which.size()),
                Eigen::Map<const RowVector>(betas_.data() + which.begin, which.size())};
  for (Index y = 0; y < table_.cols(); ++y) {
    for (Index k = 0; k < which.size(); ++k) starts.roots(y, k) = roots_[which.begin + k][y];
  }
  return starts;
}

Vector point_mass_ratios(const Table& table) {
  Vector costs = -table.p_x.log();
  // For a row that holds nearly all the mass, both divergences are lost to rounding.
  return (costs > 1e-9).select(table.row_information / costs, 0.0);
}

StartList threshold_starts(Sweep& sweep, const Spectrum& spectrum, Index count, Random& random) {
  const Table& table = sweep.table();
  const double correlation_sq = std::max(spectrum.correlations_sq[0], 1e-300);
  const double least_beta = 1e-3 * correlation_sq;
  StartList starts(table);

  const Vector ratios = point_mass_ratios(table);
  for (const Index x : largest(ratios, count * 3 / 8)) {
    starts.add_row(x, table.p_y, kBlend, std::max(ratios[x], least_beta));
  }
  add_posteriors(sweep, count / 4, least_beta, starts);

  const Index directions = std::min<Index>(spectrum.functions.cols(), count / 8);
  for (const double sign : {1.0, -1.0}) {
    for (Index i = 0; i < directions; ++i) {
      if (spectrum.correlations_sq[i] < least_beta) break;
      add_tilt(table, spectrum.functions.col(i), spectrum.correlations_sq[i], sign, starts);
    }
    add_tilt(table, spectrum.functions.col(0), correlation_sq, kSmallTilt * sign, starts);
  }

  // Random mixtures of the top correlations reach inside a repeated one; random rows reach what no ranking does.
  while (starts.size() < count) {
    if (starts.size() % 2 == 0) {
      const Vector mix =
          spectrum.correlations_sq.unaryExpr([&](double size) { return size / correlation_sq * random.symmetric(); });
      add_tilt(table, spectrum.functions * mix.matrix().normalized(), correlation_sq, 0.3 + 2 * random.uniform(),
               starts);
    } else {
      Vector decoder = 0.1 * random.uniform() * table.p_y;
      for (Index rows = 2 + random.below(2); rows > 0; --rows) {
        table.channel().add_row(random.below(table.rows()), random.uniform(), decoder.data());
      }
      starts.add(decoder, correlation_sq);
    }
  }
  return starts;
}

}  // namespace betastar
