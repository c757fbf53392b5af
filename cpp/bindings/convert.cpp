#include "bindings/convert.hpp"

namespace betastar::bindings {
namespace {

template <class Owner>
py::array owning_array(Owner value, std::vector<py::ssize_t> shape) {
  auto owner = std::make_unique<Owner>(std::move(value));
  const py::capsule keeper(owner.get(), [](void* held) { delete static_cast<Owner*>(held); });
  return py::array_t<double>(std::move(shape), owner.release()->data(), keeper);
}

}  // namespace

MatrixArgument::MatrixArgument(const py::object& matrix, bool adjacent, bool single) {
  if (single && py::isinstance<py::array_t<float>>(matrix) && matrix.cast<py::array>().ndim() == 2) {
    const auto array = matrix.cast<py::array_t<float>>();
    owners_.append(array);
    view_ = {.rows = array.shape(0),
             .cols = array.shape(1),
             .row_stride = array.strides(0) / 4,
             .col_stride = array.strides(1) / 4,
             .rounded = array.data()};
    return;
  }
  if (!py::isinstance<py::tuple>(matrix)) {
    const py::array_t<double> array =
        adjacent ? py::array_t<double>(matrix.cast<Array<double>>()) : matrix.cast<py::array_t<double>>();
    if (array.ndim() != 2) throw py::value_error("expected a matrix");
    owners_.append(array);
    view_ = {.rows = array.shape(0),
             .cols = array.shape(1),
             .values = array.data(),
             .row_stride = array.strides(0) / 8,
             .col_stride = array.strides(1) / 8};
    return;
  }
  const auto parts = matrix.cast<py::tuple>();
  const auto values = parts[0].cast<Array<double>>();
  const auto starts = parts[1].cast<Array<std::int64_t>>();
  const auto columns = parts[2].cast<Array<std::int32_t>>();
  if (starts.size() < 1) throw py::value_error("the sparse table is malformed: it has no row pointers");
  owners_.append(py::make_tuple(values, starts, columns));
  view_ = {.rows = starts.size() - 1,
           .cols = parts[3].cast<Index>(),
           .values = values.data(),
           .starts = starts.data(),
           .columns = columns.data()};
  view_.check_structure(std::min(values.size(), columns.size()));
}

Run::Run(const py::tuple& settings)
    : threads(settings[0].cast<int>()), progress(settings[1]), time_limit(settings[2].cast<double>()) {}

void Run::poll(double done) const {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  if (!progress.is_none()) progress(done);
}

py::array to_array(Vector vector) {
  const Index size = vector.size();
  return owning_array(std::move(vector), {size});
}

py::array to_array(Matrix matrix) {
  std::vector<py::ssize_t> shape{matrix.rows(), matrix.cols()};
  return owning_array(std::move(matrix), std::move(shape));
}

py::array to_array(const std::vector<std::int32_t>& vector) {
  return py::array_t<std::int32_t>(std::ssize(vector), vector.data());
}

py::array read_only(py::array array) {
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

Vector to_caller_rows(const Table& table, const Vector& distribution) {
  if (table.rows() == table.row_mass.size()) return distribution;
  return Vector::NullaryExpr(table.row_mass.size(), [&](Index row) {
    const Index x = table.row_class[row];
    return x < 0 ? 0 : distribution[x] * (table.row_mass[row] / table.p_x[x]);
  });
}

Matrix to_state(const Table& table, const Array<double>& state) {
  if (state.ndim() != 2 || state.shape(0) != table.cols() || state.shape(1) < 1) {
    throw py::value_error("the state does not fit the table");
  }
  const Eigen::Map<const Matrix> cells(state.data(), state.shape(0), state.shape(1));
  const double total = cells.sum();
  if (!(total > 0 && total < kInfinity) || cells.minCoeff() < 0)
    throw py::value_error("the state is empty, or has a cell that is negative or not finite");
  return cells;
}

}  // namespace betastar::bindings
