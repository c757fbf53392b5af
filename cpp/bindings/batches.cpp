// Many small problems in one call, for which the GIL is released once.
#include <cstring>

#include "betastar/curve/target.hpp"
#include "betastar/solver/solver.hpp"
#include "bindings/convert.hpp"

namespace betastar::bindings {
namespace {

using namespace py::literals;

// One of the caller's tables: built already, as plain cells, or in a form that is left to the single call.
class SmallTable {
 public:
  explicit SmallTable(py::handle given) : owner_(py::reinterpret_borrow<py::object>(given)) {
    if (PyList_CheckExact(given.ptr())) {
      read_rows(given);
    } else if (Py_IS_TYPE(given.ptr(), py::detail::npy_api::get().PyArray_Type_)) {
      read_array(py::reinterpret_borrow<py::array>(given));
    } else if (py::isinstance<Table>(given)) {
      table_ = &given.cast<const Table&>();
    }
  }

  // Calls job(table), and returns the table if it was built here. A table that is not valid gets no call.
  template <class Job>
  std::optional<BuiltTable> use(Context& context, const Job& job) const {
    std::optional<BuiltTable> built;
    if (table_ != nullptr) job(*table_);
    if (cells_.stored() == 0) return built;
    try {
      built = build_table(cells_, nullptr, context);
    } catch (const std::invalid_argument&) {
      return built;
    }
    job(built->table);
    return built;
  }

  Index cols() const { return cells_.cols; }

 private:
  void view(const double* cells, Index rows, Index cols) {
    cells_ = {.rows = rows, .cols = cols, .values = cells, .row_stride = cols};
  }

  void read_array(const py::array& array) {
    if (array.ndim() != 2 || array.itemsize() > 8 || std::strchr("biuf", array.dtype().kind()) == nullptr) return;
    const Array<double> converted(array);
    copy_.resize(converted.size());
    if (!copy_.empty()) std::memcpy(copy_.data(), static_cast<const py::array&>(converted).data(), converted.nbytes());
    view(copy_.data(), array.shape(0), array.shape(1));
  }

  void read_rows(py::handle given) {
    const auto rows = py::reinterpret_borrow<py::list>(given);
    Index cols = 0;
    for (const py::handle row : rows) {
      if (!PyList_CheckExact(row.ptr())) return;
      if (row.is(rows[0])) cols = PyList_GET_SIZE(row.ptr());
      if (PyList_GET_SIZE(row.ptr()) != cols) return;
      copy_.reserve(rows.size() * cols);
      for (const py::handle cell : py::reinterpret_borrow<py::list>(row)) {
        int overflow = 0;
        if (PyFloat_Check(cell.ptr())) {
          copy_.push_back(PyFloat_AS_DOUBLE(cell.ptr()));
        } else if (PyLong_Check(cell.ptr())) {
          copy_.push_back(static_cast<double>(PyLong_AsLongLongAndOverflow(cell.ptr(), &overflow)));
        } else {
          return;
        }
        if (overflow != 0) return;
      }
    }
    view(copy_.data(), static_cast<Index>(rows.size()), cols);
  }

  py::object owner_;
  const Table* table_ = nullptr;
  std::vector<double> copy_;
  MatrixView cells_;
};

// A table that a batch built, held until Python asks for its Joint.
struct HeldTable {
  BuiltTable built;
  Index cols;
};

// For each table, convert(job(table, context)) with the table if that `keeps` it; or None if it is not valid.
template <class Job, class Convert>
py::list for_each_table(const py::list& given, const py::tuple& settings, bool keeps, const Job& job,
                        const Convert& convert) {
  std::vector<SmallTable> tables;
  tables.reserve(given.size());
  for (const py::handle table : given) tables.emplace_back(table);
  std::vector<std::optional<std::invoke_result_t<Job, const Table&, Context&>>> found(tables.size());
  std::vector<std::unique_ptr<HeldTable>> held(tables.size());
  run(settings, [&](Context& context) {
    for (std::size_t i = 0; i < tables.size(); ++i) {
      context.checkpoint();
      auto built = tables[i].use(context, [&](const Table& table) { found[i] = job(table, context); });
      if (built && keeps) held[i] = std::make_unique<HeldTable>(HeldTable{*std::move(built), tables[i].cols()});
    }
  });
  static const Key table_key("_table");
  py::list results;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    const auto& answer = found[i];
    const py::object result = answer ? py::object(convert(*answer)) : py::none();
    if (held[i]) result[table_key] = py::cast(std::move(held[i]));
    results.append(result);
  }
  return results;
}

py::list thresholds(const py::list& tables, const SolveOptions& options, const py::tuple& settings,
                    const std::string& method, double tolerance, Index most_steps, int effort) {
  const ThresholdOptions standard = threshold_options(options, method, tolerance, most_steps, effort, true);
  const auto job = [&](const Table& table, Context& context) {
    Threshold found = find_threshold(table, options, standard, context);
    found.peaks.clear();
    if (found.attained.encoder) return found;
    Vector both(2 * table.row_mass.size());
    both << to_caller_rows(table, found.witness), table.row_mass;
    found.witness = std::move(both);
    return found;
  };
  const auto convert = [](const Threshold& found) {
    if (found.attained.encoder) return to_dict(found, to_draft(found.attained));
    return to_dict(
        found, py::bytes(reinterpret_cast<const char*>(found.witness.data()), found.witness.size() * sizeof(double)));
  };
  return for_each_table(tables, settings, options.alpha < 1, job, convert);
}

py::list solve_each(const py::list& tables, const SolveOptions& options, const py::tuple& settings,
                    const std::string& goal, double amount) {
  const Target target{goal == "rate" ? Target::Axis::kRate : Target::Axis::kRelevance, amount};
  const auto job = [&](const Table& table, Context& context) {
    const std::unique_ptr<Solver> solver = make_solver(table, options, context);
    return goal == "beta" ? solver->solve(amount) : solve_for(*solver, target);
  };
  return for_each_table(tables, settings, true, job, &to_draft);
}

Matrix measure_each(const Table& table, const double* cells, Index count, Index clusters, Context& context) {
  const Index rows = table.row_mass.size();
  Matrix places(count, 3);
  for (Index i = 0; i < count; ++i) {
    context.checkpoint();
    const MatrixView encoder{
        .rows = rows, .cols = clusters, .values = cells + i * rows * clusters, .row_stride = clusters};
    const Information found = measure_encoder(table, encoder, context);
    places.row(i) << found.rate, found.relevance, found.entropy;
  }
  return places;
}

py::array measure_encoders(const Table& table, const Array<double>& stack, const py::tuple& settings) {
  if (stack.ndim() != 3 || stack.shape(1) != table.row_mass.size() || stack.shape(2) < 1)
    throw py::value_error("the encoders do not fit the table");
  return to_array(run(settings, [&](Context& context) {
    return measure_each(table, stack.data(), stack.shape(0), stack.shape(2), context);
  }));
}

// The encoders were found for this table.
py::array encode_each(const Table& table, const py::list& given, const py::tuple& settings) {
  std::vector<SharedEncoder> encoders;
  Index width = 0;
  for (const py::handle one : given) {
    encoders.push_back(one.cast<const HeldEncoder&>().encoder);
    if (!encoders.back()->as<HardEncoder>() && !encoders.back()->as<SoftmaxEncoder>())
      throw py::value_error("only hard and softmax encoders are stacked");
    width = std::max(width, encoders.back()->clusters());
  }
  const Index rows = table.row_mass.size();
  return to_array(run(settings, [&](Context& context) {
    Matrix stack = Matrix::Zero(std::ssize(encoders) * rows, width);
    for (Index i = 0; i < std::ssize(encoders); ++i) {
      if (const auto* hard = encoders[i]->as<HardEncoder>()) {
        for (Index row = 0; row < rows; ++row)
          stack(i * rows + row, hard->labels[std::max(table.row_class[row], 0)]) = 1;
        continue;
      }
      Matrix own(rows, encoders[i]->clusters());
      write_encoder(table, *encoders[i]->soft_start(), own.data(), context);
      stack.block(i * rows, 0, rows, own.cols()) = own;
    }
    return stack;
  }));
}

}  // namespace

void bind_batches(py::module_& module) {
  py::class_<HeldTable>(module, "HeldTable", py::module_local()).def("unpack", [](const py::object& self) {
    const auto& [built, cols] = self.cast<const HeldTable&>();
    const py::object table = py::cast(&built.table, py::return_value_policy::reference_internal, self);
    return py::make_tuple(table, to_array(built.kept_columns), built.total,
                          py::make_tuple(built.table.row_mass.size(), cols));
  });
  module.def("thresholds", &thresholds, "tables"_a, "options"_a, "run"_a, py::kw_only(), "method"_a, "tolerance"_a,
             "max_iter"_a, "effort"_a);
  module.def("solve_each", &solve_each, "tables"_a, "options"_a, "run"_a, py::kw_only(), "goal"_a, "amount"_a);
  module.def("measure_encoders", &measure_encoders);
  module.def("encode_each", &encode_each);
}

}  // namespace betastar::bindings
