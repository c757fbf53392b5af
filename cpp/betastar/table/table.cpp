#include "betastar/table/table.hpp"

#include <mutex>
#include <numeric>

#include "betastar/base/divergence.hpp"
#include "betastar/base/reduce.hpp"
#include "betastar/table/relevance.hpp"

namespace betastar {
namespace {

// In cells. A smaller table gives threads little to share, and a larger copy would take over 50 MB.
constexpr Index kSmallestTranspose = Index{1} << 15;
constexpr Index kLargestTranspose = Index{1} << 22;

// D(W_x || p_y). `priors` starts as p_y padded with ones.
double measure_row(const Table& table, Index x, Vector& priors) {
  const auto cells = table.channel().cells(x);
  const Index count = cells.size();
  const std::int32_t* places = table.sparse() ? &table.columns[table.starts[x]] : nullptr;
  double absent = 0;  // an absent cell's term is p(y)
  if (table.sparse()) {
    for (Index i = 0; i < padded(count); ++i) priors[i] = i < count ? table.p_y[places[i]] : 1;
    if (count < table.cols()) absent = std::max(1 - priors.head(count).sum(), 0.0);
  }
  Pack information = 0.0;
  for (Index i = 0; i < count; i += Pack::size) {
    const Pack prior = Pack::load(&priors[i]);
    const Pack change = Pack::load(cells.data() + i, count - i, 1) - prior;
    information = information + divergence_term(change, prior);
  }
  return information.sum() + absent;
}

Vector mix_stored_rows(const Table& table, FunctionRef<double(Index)> weight_of_row, Context& context) {
  const MatrixView w = table.channel();
  return sum_parts(context, table.stored(), 8.0 * table.stored(), table.cols(), [&](Range cells, double* total) {
    const Range part = table.rows_holding(cells);
    for (Index x = part.begin; x < part.end; ++x) w.add_row(x, weight_of_row(x), total);
  });
}

Vector mix_by_columns(const Table& table, FunctionRef<double(Index)> weight_of_row, Context& context) {
  const auto weights =
      evaluate<Vector>(Vector::NullaryExpr(table.rows(), [&](Index x) { return weight_of_row(x); }), context);
  const MatrixView columns = table.transpose();
  Vector total(table.cols());
  table.for_column_parts(8.0 * table.stored(), context, [&](Range part) {
    for (Index y = part.begin; y < part.end; ++y) total[y] = columns.dot(y, weights.data());
  });
  return total;
}

// Replaces the information that the stored rows would have in a plain table.
void allow_for_prior_and_given(Table& table, Context& context) {
  // A conditional divergence is a sum of terms of both signs, so one below this is rounding.
  constexpr double kRounding = 1e-15;
  if (table.conditional()) table.p_given = sum_by_given(table, table.p_y);
  if (table.smoothed()) {
    const double most = table.prior_share.maxCoeff();
    table.prior =
        mix_stored_rows(table, [&](Index x) { return table.p_x[x] * (table.prior_share[x] / most); }, context);
    table.prior /= table.prior.sum();
  }
  const double work = 60.0 * static_cast<double>(table.stored());
  const Index parts = part_count(table.rows(), work, std::max(1e5, 240.0 * static_cast<double>(table.cols())));
  context.parallel_for(parts, work, [&](Index part, int) {
    PooledRows row(table);
    for (auto [x, end] = share(table.rows(), parts, part); x < end; ++x) {
      row.add(x, 1);
      table.row_information[x] = row.take_relevance();
    }
  });
  if (table.row_information.maxCoeff() < kRounding) table.row_information.setZero();
}

}  // namespace

double MatrixView::dot(Index row, const double* vector) const {
  if (!sparse()) return (cells(row) * Eigen::Map<const Vector>(vector, cols)).sum();
  // Four chains hide the latency of the additions.
  std::array<double, 4> sums{};
  Index cell = starts[row];
  for (; cell + 4 <= starts[row + 1]; cell += 4) {
    for (Index i = 0; i < 4; ++i) sums[i] += values[cell + i] * vector[columns[cell + i]];
  }
  for (; cell < starts[row + 1]; ++cell) sums[0] += values[cell] * vector[columns[cell]];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void MatrixView::add_row(Index row, double factor, double* target) const {
  if (sparse()) {
    for_row(row, [&](Index col, double value) { target[col] += factor * value; });
    return;
  }
  // Eigen would peel by the target's alignment, and the peeled cells can round differently.
  const double* source = cells(row).data();
  Index col = 0;
  for (; col + Pack::size <= cols; col += Pack::size) {
    fma(Pack(factor), Pack::load(source + col), Pack::load(target + col)).store(target + col);
  }
  for (; col < cols; ++col) target[col] += factor * source[col];
}

void MatrixView::check_structure(Index length) const {
  if (!sparse()) return;
  if (starts[0] != 0 || starts[rows] > length || !std::is_sorted(starts, starts + rows + 1)) {
    throw std::invalid_argument("the sparse table is malformed: its row pointers do not fit its cells");
  }
  for (Index row = 0; row < rows; ++row) {
    if (starts[row] == starts[row + 1]) continue;
    bool ascending = columns[starts[row]] >= 0 && columns[starts[row + 1] - 1] < cols;
    for (Index cell = starts[row] + 1; cell < starts[row + 1]; ++cell) ascending &= columns[cell - 1] < columns[cell];
    if (!ascending) {
      throw std::invalid_argument("the sparse table is malformed: the column indices of row " + std::to_string(row) +
                                  " are out of range or out of order");
    }
  }
}

struct Table::Transpose {
  std::once_flag made;
  Vector values;
  Eigen::ArrayXi rows;
};

bool Table::short_columns() const {
  // On one thread, a sweep by columns takes 0.6 to 0.95 of the time at 28 to 60 cells a column, and 1.15 at 166.
  constexpr Index kLongestMean = 96;
  return has_transpose() && stored() < kLongestMean * cols();
}

MatrixView Table::transpose() const {
  Transpose& own = *transpose_;
  std::call_once(own.made, [&] {
    resize_large(own.values, stored());
    resize_large(own.rows, stored());
    std::vector<std::int64_t> next = cells_before;
    const MatrixView w = channel();
    for (Index x = 0; x < w.rows; ++x) {
      w.for_row(x, [&](Index y, double value) {
        own.values[next[y]] = value;
        own.rows[next[y]++] = static_cast<int>(x);
      });
    }
  });
  return {cols(), rows(), own.values.data(), cells_before.data(), own.rows.data()};
}

void Table::for_column_parts(double work, Context& context, FunctionRef<void(Range)> body) const {
  constexpr Index kCellsForColumn = 4;  // what a column costs beside its cells
  const auto cost_before = [&](const std::int64_t& cells) {
    return cells + kCellsForColumn * (&cells - cells_before.data());
  };
  const auto first_from = [&](Index cost) {
    return std::ranges::lower_bound(cells_before, cost, {}, cost_before) - cells_before.begin();
  };
  for_parts(context, cost_before(cells_before.back()), work,
            [&](Range costs) { body({first_from(costs.begin), first_from(costs.end)}); });
}

Vector Table::times(const Vector& by_column, Context& context) const {
  const MatrixView w = channel();
  Vector result(rows());
  for_parts(context, rows(), 8.0 * stored(), [&](Range part) {
    for (Index x = part.begin; x < part.end; ++x) result[x] = w.dot(x, by_column.data());
  });
  if (smoothed()) result += prior_share * ((prior * by_column).sum() - result);
  return result;
}

Vector Table::mix_rows(const Vector& by_row, Context& context) const {
  return mix_rows_by([&](Index x) { return by_row[x]; }, context);
}

Vector Table::mix_rows_by(FunctionRef<double(Index)> weight_of_row, Context& context) const {
  const auto mix = short_columns() ? mix_by_columns : mix_stored_rows;
  if (!smoothed()) return mix(*this, weight_of_row, context);
  const auto weights =
      evaluate<Vector>(Vector::NullaryExpr(rows(), [&](Index x) { return weight_of_row(x); }), context);
  const auto kept = [&](Index x) { return weights[x] * (1 - prior_share[x]); };
  return mix(*this, kept, context) + sum(weights * prior_share, context) * prior;
}

Range Table::rows_holding(Range cells) const {
  const auto first_from = [&](Index cell) -> Index {
    return sparse() ? std::lower_bound(starts.begin(), starts.end(), cell) - starts.begin() : ceil_div(cell, cols());
  };
  return {first_from(cells.begin), first_from(cells.end)};
}

void Table::derive(Index rows, Index cols, Context& context) {
  p_x = Vector::Zero(rows);
  for (Index row = 0; row < row_mass.size(); ++row) {
    if (row_class[row] >= 0) p_x[row_class[row]] += row_mass[row];
  }
  p_y.resize(cols);
  p_y = mix_stored_rows(*this, [&](Index x) { return p_x[x]; }, context);
  smallest_marginal = std::min(p_x.minCoeff(), p_y.minCoeff());
  if (!sparse()) bands = find_bands({values.data(), rows, cols});
  if (!sparse() && !bands && stored() <= kLargestRoundedCopy) rounded = values.cast<float>();

  cells_before.assign(cols + 1, sparse() ? 0 : rows);
  cells_before[0] = 0;
  if (sparse()) {
    const RowVector counts = sum_parts(context, stored(), 4.0 * stored(), cols, [&](Range cells, double* total) {
      for (Index cell = cells.begin; cell < cells.end; ++cell) ++total[columns[cell]];
    });
    std::copy(counts.begin(), counts.end(), cells_before.begin() + 1);
  }
  longest_column = *std::max_element(cells_before.begin(), cells_before.end());
  std::partial_sum(cells_before.begin(), cells_before.end(), cells_before.begin());
  const bool transposed = sparse() && stored() >= kSmallestTranspose && stored() <= kLargestTranspose;
  transpose_ = transposed ? std::make_shared<Transpose>() : nullptr;

  row_information.resize(rows);
  for_parts(context, rows, (sparse() ? 16.0 : 40.0) * stored(), [&](Range part) {
    Vector priors(padded(cols));
    priors << p_y, Vector::Ones(priors.size() - cols);
    for (Index x = part.begin; x < part.end; ++x) row_information[x] = measure_row(*this, x, priors);
  });
  if (!plain()) allow_for_prior_and_given(*this, context);
  if (rows == 1) row_information.setZero();
  entropy = rows == 1 ? 0 : -sum(p_x * p_x.log(), context, 40);
  mutual_information = sum(p_x * row_information, context);
}

std::vector<std::int32_t> components(const Table& table) {
  if (!table.plain()) return std::vector<std::int32_t>(table.rows(), 0);
  const MatrixView w = table.channel();
  std::vector<std::int32_t> parent(table.cols());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](Index col) {
    while (parent[col] != col) col = parent[col] = parent[parent[col]];
    return static_cast<std::int32_t>(col);
  };

  // Each row joins its columns. Until the end, `component` holds one column of the row.
  std::vector<std::int32_t> component(table.rows(), 0);
  Index groups = table.cols();
  for (Index x = 0; x < table.rows() && groups > 1; ++x) {
    std::int32_t joined = -1;
    w.for_row(x, [&](Index col, double value) {
      if (value <= 0 || parent[col] == joined) return;
      const std::int32_t other = root(col);
      if (joined >= 0 && other != joined) --groups;
      if (joined < 0) joined = other;
      joined = parent[std::max(joined, other)] = std::min(joined, other);
    });
    component[x] = std::max(joined, 0);
  }
  std::vector<std::int32_t> number(table.cols(), -1);
  std::int32_t count = 0;
  for (std::int32_t& entry : component) {
    std::int32_t& assigned = number[root(entry)];
    if (assigned < 0) assigned = count++;
    entry = assigned;
  }
  return component;
}

}  // namespace betastar
