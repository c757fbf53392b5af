#include "betastar/soft/merging.hpp"

#include "betastar/kernels/precision.hpp"
#include "betastar/soft/policy.hpp"

namespace betastar {
namespace {

// For each merge, over the cells a and b of its two columns.
enum Sum : Index { kSplitEntropy, kOfLighter, kOfHeavier, kSumsPerMerge };

EIGEN_ALWAYS_INLINE Pack split_entropy(Pack a, Pack b) {
  const Pack inverse = 1.0 / max(a + b, kLeastWeight);
  return a * log(a * inverse) + b * log(b * inverse);
}

// A gain is a small difference between such sums, so they are taken in double precision.
template <class Real>
void add_merge_sums(Strided<const Real> values, Index rows, std::span<const Merge> merges, double* total) {
  for (Index first = 0; first < rows; first += kMostBlockRows) {
    const Index count = std::min(kMostBlockRows, rows - first);
    std::array<std::array<double, kMostBlockRows>, 2> columns;
    for (auto& column : columns) std::fill(column.begin() + count, column.begin() + padded(count), 0.0);
    double* sums = total;
    for (const Merge& merge : merges) {
      for (Index i = 0; i < count; ++i) {
        columns[0][i] = values.row(first + i)[merge.lighter];
        columns[1][i] = values.row(first + i)[merge.heavier];
      }
      std::array<Pack, kSumsPerMerge> own{0.0, 0.0, 0.0};
      for (Index i = 0; i < count; i += Pack::size) {
        const Pack a = Pack::load(&columns[0][i]);
        const Pack b = Pack::load(&columns[1][i]);
        own = {own[kSplitEntropy] + split_entropy(a, b), own[kOfLighter] + a, own[kOfHeavier] + b};
      }
      for (const Pack& sum : own) *sums++ += sum.sum();
    }
  }
}

template <class Real>
RowVector merge_sums(const MatrixOf<Real>& mass, std::span<const Merge> merges, Context& context) {
  const double work = 80.0 * static_cast<double>(mass.rows() * std::ssize(merges));
  return sum_parts(context, mass.rows(), work, kSumsPerMerge * std::ssize(merges), [&](Range part, double* total) {
    add_merge_sums<Real>({&mass(part.begin, 0), mass.cols()}, part.size(), merges, total);
  });
}

// What telling the pair apart says of the rows that were summed, with their entropy weighed by `alpha`. Each side has
// its own weights, so that the rounding of the product between them cancels.
double information_of_split(const double* sums, double alpha = 1) {
  return alpha * sums[kSplitEntropy] - split_entropy(sums[kOfLighter], sums[kOfHeavier]).largest();
}

// Adds p(x) q(z|x)^2 over a block to its sums.
template <class Real>
void add_overlaps(const Table& table, const BlockOf<Real>& block) {
  using Cells = PackOf<Real>;
  const Index rows = block.rows.size();
  std::array<Real, kMostBlockRows> inverses;
  for (Index i = 0; i < rows; i += Pack::size)
    (1.0 / Pack::load(&table.p_x[block.rows.begin + i], rows - i, 1)).store(&inverses[i]);
  for (Index k = 0; k < block.width; k += Cells::size) {
    const auto add = [&](Index i, Cells& sum) {
      const Cells cell = Cells::load(block.values.row(i) + k);
      sum = fma(cell * inverses[i], cell, sum);
    };
    std::array<Cells, 4> sums{0.0, 0.0, 0.0, 0.0};
    Index i = 0;
    for (; i + 4 <= rows; i += 4) add(i, sums[0]), add(i + 1, sums[1]), add(i + 2, sums[2]), add(i + 3, sums[3]);
    for (; i < rows; ++i) add(i, sums[0]);
    (sums[0] + sums[1] + sums[2] + sums[3]).add_to(block.sums + k);
  }
}

template <class Real>
Mixture merge_down_with(IterationOf<Real>& iteration, const Mixture& start, Tradeoff tradeoff, Index count) {
  Context& context = iteration.context();
  Mixture merged;
  MatrixOf<Real> mass;
  for (const Mixture* mixture = &start; mixture->size() > count; mixture = &merged) {
    const Index size = mixture->size();
    MatrixOf<Real> sqrt_decoders = pad_columns<Real>(mixture->sqrt_decoders, context);
    iteration.set_roots(sqrt_decoders, normalised_logs(mixture->log_weights, sqrt_decoders.cols()), tradeoff);
    std::vector<Merge> merges = nearest_pairs(sqrt_decoders, mixture->log_weights, RowVector::Constant(size, kInfinity),
                                              iteration.table(), context);
    survey(iteration, mass, merges);
    choose_merges(merges, size, -kInfinity, std::min(size - count, 1 + size / 8));
    for_parts(context, mass.rows(), 10.0 * static_cast<double>(mass.size()), [&](Range part) {
      for (Index y = part.begin; y < part.end; ++y) {
        for (const Merge& merge : merges) mass(y, merge.heavier) += std::exchange(mass(y, merge.lighter), 0);
      }
    });
    merged = Mixture::of_state(mass, context);
  }
  return merged;
}

}  // namespace

template <class Real>
std::vector<Merge> nearest_pairs(const MatrixOf<Real>& sqrt_decoders, const RowVector& weights, const RowVector& reach,
                                 const Table& table, Context& context) {
  const Index count = reach.size();
  std::vector<Merge> merges;
  if (count < 2) return merges;
  const Neighbours nearest = nearest_columns(sqrt_decoders, sqrt_decoders, count, table.cols(), context);
  const auto paired = [&](Index z) { return nearest.distance[z] < reach[z]; };
  for (Index z = 0; z < count; ++z) {
    const Index other = nearest.index[z];
    if (!paired(z) || other == z || (other < z && nearest.index[other] == z && paired(other))) continue;
    merges.push_back(weights[z] < weights[other] ? Merge{z, other} : Merge{other, z});
  }
  return merges;
}

template <class Real>
Survey survey(IterationOf<Real>& iteration, MatrixOf<Real>& mass, std::span<Merge> merges, Vector* log_norm,
              MatrixOf<float>* joint) {
  const Table& table = iteration.table();
  const Index width = iteration.width();
  if (joint != nullptr) joint->setZero(table.rows(), padded<float>(width));
  const auto look = [&](const BlockOf<Real>& block) {
    add_overlaps(table, block);
    for (Index i = 0; joint != nullptr && i < block.rows.size(); ++i) {
      for (Index k = 0; k < width; k += PackOf<Real>::size)
        PackOf<Real>::load(block.values.row(i) + k).store(&(*joint)(block.rows.begin + i, k));
    }
    if (merges.empty()) return;
    add_merge_sums<Real>({block.values.data, block.values.stride}, block.rows.size(), merges, block.sums + width);
  };
  const typename IterationOf<Real>::Step inspect = look;
  const Index sums = width + kSumsPerMerge * std::ssize(merges);
  const double bound = iteration.update(&mass, {.log_norm = log_norm, .inspect = &inspect, .inspect_sums = sums});
  if (merges.empty()) return {bound, iteration.inspected()};

  const RowVector by_x = iteration.inspected();
  const RowVector by_y = merge_sums(mass, merges, iteration.context());
  // What the pair's difference says of a conditional table's S is no loss.
  const RowVector by_given =
      table.conditional() ? merge_sums(mass_by_given(table, mass), merges, iteration.context()) : RowVector();
  const Tradeoff at = iteration.tradeoff();
  for (Index i = 0; i < std::ssize(merges); ++i) {
    const Index first = kSumsPerMerge * i;
    merges[i].rate = information_of_split(&by_x[width + first], at.alpha);
    merges[i].gain = at.beta * merges[i].rate - information_of_split(&by_y[first]);
    if (table.conditional()) merges[i].gain += information_of_split(&by_given[first]);
  }
  return {bound, by_x.head(width)};
}

void choose_merges(std::vector<Merge>& merges, Index clusters, double least_gain, Index most) {
  std::erase_if(merges, [&](const Merge& merge) { return !(merge.gain >= least_gain); });
  if (merges.empty()) return;
  std::ranges::stable_sort(merges, std::greater{}, &Merge::gain);
  std::vector<bool> used(clusters, false);
  std::vector<Merge> chosen;
  for (const Merge& merge : merges) {
    if (std::ssize(chosen) == most || used[merge.lighter] || used[merge.heavier]) continue;
    used[merge.lighter] = used[merge.heavier] = true;
    chosen.push_back(merge);
  }
  merges = std::move(chosen);
}

Mixture merge_down(Iteration& iteration, const Mixture& mixture, Tradeoff tradeoff, Index count) {
  if (mixture.size() <= count) return mixture;
  if (!single_precision_noise(iteration.table(), tradeoff.beta * tradeoff.alpha, mixture.size()))
    return merge_down_with<double>(iteration, mixture, tradeoff, count);
  IterationOf<float> single(iteration.table(), iteration.context());
  return merge_down_with(single, mixture, tradeoff, count);
}

Mixture thin_out(const Table& table, Mixture mixture, double beta, double turn, Context& context) {
  if (!single_precision_noise(table, beta, mixture.size())) return mixture;
  IterationOf<float> iteration(table, context);
  MatrixOf<float> mass = pad_columns<float>(mixture.sqrt_decoders, context);
  iteration.set_roots(mass, normalised_logs(mixture.log_weights, mass.cols()), {beta});
  const RowVector overlap = survey(iteration, mass, {}).overlap;
  const RowVector chances = (policy::kKeptPerHeld * overlap / column_sums(mass, context).max(kLeastWeight)).min(1.0);
  RowVectorOf<float> factors = RowVectorOf<float>::Zero(mass.cols());
  for (Index z = 0; z < mixture.size(); ++z) {
    if (!(chances[z] > 0)) continue;
    turn -= chances[z];
    if (turn > 0) continue;
    turn += 1;
    factors[z] = static_cast<float>(1 / chances[z]);
  }
  mass.rowwise() *= factors;
  return Mixture::of_state(mass, context);
}

template std::vector<Merge> nearest_pairs(const MatrixOf<float>&, const RowVector&, const RowVector&, const Table&,
                                          Context&);
template std::vector<Merge> nearest_pairs(const Matrix&, const RowVector&, const RowVector&, const Table&, Context&);
template Survey survey(IterationOf<float>&, MatrixOf<float>&, std::span<Merge>, Vector*, MatrixOf<float>*);
template Survey survey(IterationOf<double>&, Matrix&, std::span<Merge>, Vector*, MatrixOf<float>*);

}  // namespace betastar
