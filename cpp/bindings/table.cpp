#include "betastar/model/sparse_encoder.hpp"
#include "betastar/table/shrinkage.hpp"
#include "bindings/convert.hpp"

namespace betastar::bindings {
namespace {

// A read-only view of an array inside the table.
template <auto member>
py::array view_of(const py::object& self) {
  const auto& field = self.cast<const Table&>().*member;
  return read_only(py::array(static_cast<py::ssize_t>(field.size()), field.data(), self));
}

py::tuple build(const py::object& weights, const py::object& row_weights, const py::function& refuse,
                const py::tuple& settings) {
  const MatrixArgument matrix(weights, false, true);
  const auto scales = row_weights.is_none() ? Array<double>() : row_weights.cast<Array<double>>();
  if (!row_weights.is_none() && scales.size() != matrix.view().rows)
    throw py::value_error("one weight for each row is needed");
  const double* scale_data = row_weights.is_none() ? nullptr : scales.data();
  try {
    BuiltTable built = run(settings, [&](Context& context) { return build_table(matrix.view(), scale_data, context); });
    return py::make_tuple(std::move(built.table), to_array(built.kept_columns), built.total);
  } catch (const BadCell& cell) {
    refuse(cell.row, cell.col, cell.what());
    throw;
  }
}

Table restore(const py::object& channel, const Array<std::int32_t>& row_class, const Array<double>& row_mass,
              const Array<double>& prior_share, const Array<std::int32_t>& given, const py::tuple& settings) {
  const MatrixArgument matrix(channel);
  if (row_class.size() != row_mass.size()) throw py::value_error("the rows' classes and masses differ in number");
  const std::span<const std::int32_t> classes(row_class.data(), row_class.size());
  const double* masses = row_mass.data();
  const Vector shares = Eigen::Map<const Vector>(prior_share.data(), prior_share.size());
  const Eigen::ArrayXi values = Eigen::Map<const Eigen::ArrayXi>(given.data(), given.size());
  return run(settings,
             [&](Context& context) { return restore_table(matrix.view(), classes, masses, shares, values, context); });
}

py::tuple shrinkage(const py::object& counts, const py::object& strength, const py::tuple& settings) {
  const MatrixArgument matrix(counts, false);
  const auto given = strength.is_none() ? std::nullopt : std::optional(strength.cast<double>());
  Shrinkage fitted = run(settings, [&](Context& context) { return fit_shrinkage(matrix.view(), given, context); });
  return py::make_tuple(fitted.strength, to_array(std::move(fitted.prior)));
}

py::array backed_off(const py::object& counts, const Array<std::int32_t>& contexts, const py::object& strength,
                     const py::tuple& settings) {
  const MatrixArgument matrix(counts);
  if (contexts.ndim() != 2 || contexts.shape(1) != matrix.view().rows)
    throw py::value_error("the contexts do not fit the rows");
  const Contexts levels(contexts.data(), contexts.shape(0), contexts.shape(1));
  const auto given = strength.is_none() ? std::nullopt : std::optional(strength.cast<double>());
  return to_array(run(settings, [&](Context& context) { return back_off(matrix.view(), levels, given, context); }));
}

MatrixArgument encoder_argument(const Table& table, const py::object& encoder) {
  MatrixArgument matrix(encoder);
  if (matrix.view().rows != table.row_mass.size() || matrix.view().cols < 1)
    throw py::value_error("the encoder does not fit the table");
  return matrix;
}

py::array joint_of(const Table& table, const py::object& encoder, const py::tuple& settings) {
  const MatrixArgument matrix = encoder_argument(table, encoder);
  return to_array(run(settings, [&](Context& context) { return joint_of_encoder(table, matrix.view(), context); }));
}

py::dict information_of(const Table& table, const py::object& encoder, const py::tuple& settings) {
  const MatrixArgument matrix = encoder_argument(table, encoder);
  return to_dict(run(settings, [&](Context& context) { return measure_encoder(table, matrix.view(), context); }));
}

py::array over_caller_rows(const Table& table, const Array<double>& distribution) {
  if (distribution.size() != table.rows()) throw py::value_error("the distribution does not fit the table");
  return to_array(to_caller_rows(table, Eigen::Map<const Vector>(distribution.data(), distribution.size())));
}

py::array update(const Table& table, const Array<double>& state, double beta, double alpha, const py::tuple& settings) {
  const SoftEncoder encoder{to_state(table, state), {beta, alpha}};
  Matrix joint;
  run(settings, [&](Context& context) { return Iteration(table, context).measure(encoder, &joint); });
  return to_array(std::move(joint));
}

py::array encode(const Table& table, const Array<double>& state, double beta, double alpha, const py::tuple& settings) {
  const SoftEncoder encoder{to_state(table, state), {beta, alpha}};
  py::array_t<double> result({table.row_mass.size(), encoder.clusters()});
  double* out = result.mutable_data();
  run(settings, [&](Context& context) { write_encoder(table, encoder, out, context); });
  return result;
}

py::dict sparse_encoder(const Table& table, const Array<double>& state, double beta, double alpha,
                        const py::tuple& settings) {
  const SoftEncoder encoder{to_state(table, state), {beta, alpha}};
  return encoder_dict(run(settings, [&](Context& context) {
    return std::make_shared<SparseEncoder>(sparse_form(table, encoder, context));
  }));
}

}  // namespace

void bind_table(py::module_& module) {
  py::class_<Table>(module, "Table", py::module_local())
      .def(py::init(&restore))
      .def_property_readonly("values", &view_of<&Table::values>)
      .def_property_readonly("starts", &view_of<&Table::starts>)
      .def_property_readonly("columns", &view_of<&Table::columns>)
      .def_property_readonly("row_class", &view_of<&Table::row_class>)
      .def_property_readonly("row_mass", &view_of<&Table::row_mass>)
      .def_property_readonly("prior", &view_of<&Table::prior>)
      .def_property_readonly("p_x", &view_of<&Table::p_x>)
      .def_property_readonly("p_y", &view_of<&Table::p_y>)
      .def_readonly("mutual_information", &Table::mutual_information)
      .def_readonly("entropy", &Table::entropy);
  module.def("build_table", &build);
  module.def("fit_shrinkage", &shrinkage);
  module.def("back_off", &backed_off);
  module.def("joint_of_encoder", &joint_of);
  module.def("measure_encoder", &information_of);
  module.def("to_caller_rows", &over_caller_rows);
  module.def("update", &update);
  module.def("encode", &encode);
  module.def("sparse_encoder", &sparse_encoder);
}

}  // namespace betastar::bindings
