// What every binding needs: views of Python's arrays, and a way to run the core without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <optional>

#include "betastar/model/options.hpp"
#include "betastar/threshold/threshold.hpp"

namespace betastar::bindings {

namespace py = pybind11;

template <class Scalar>
using Array = py::array_t<Scalar, py::array::c_style | py::array::forcecast>;

// A matrix from Python: a 2-D float64 array, or the tuple (values, starts, columns, column count) of a CSR matrix.
class MatrixArgument {
 public:
  // With `adjacent`, a strided array is copied so that each row's cells are adjacent. With `single`, a float32 array
  // is viewed as `rounded` alone, which only build_table reads.
  explicit MatrixArgument(const py::object& matrix, bool adjacent = true, bool single = false);
  const MatrixView& view() const { return view_; }

 private:
  py::list owners_;
  MatrixView view_;
};

// How Python asks for a call to be run: (threads, progress callback or None, time limit in seconds).
struct Run {
  explicit Run(const py::tuple& settings);
  void poll(double done) const;

  int threads;
  py::object progress;
  double time_limit;
};

// Calls job(context) without the GIL. Ctrl-C, or an exception from the progress callback, abandons it.
template <class Job>
auto run(const py::tuple& settings, const Job& job) {
  const Run request(settings);
  const py::gil_scoped_release release;
  Context context(request.threads, [&](double done) { request.poll(done); }, request.time_limit);
  return job(context);
}

// A string that is made once and never freed. Making them anew was most of the cost of a small frontier's points.
struct Key : py::handle {
  explicit Key(const char* text) : py::handle(PyUnicode_InternFromString(text)) {}
};

// An encoder that stays in the core until Python asks for its arrays.
struct HeldEncoder {
  SharedEncoder encoder;
};

// Hands a result's memory to NumPy.
py::array to_array(Vector vector);
py::array to_array(Matrix matrix);
py::array to_array(const std::vector<std::int32_t>& vector);
py::array read_only(py::array array);

// Shares a distribution over the table's merged rows among the caller's rows.
Vector to_caller_rows(const Table& table, const Vector& distribution);

// A state q(y,z) for this table: finite, not negative and not empty.
Matrix to_state(const Table& table, const Array<double>& state);

// These are in points.cpp. A point from Python has no cost yet.
std::string_view status_name(Status status);
py::dict to_dict(const Information& information);
py::dict to_draft(const Point& point);  // the fields of a solution, in bits
py::dict to_dict(const Threshold& threshold, const py::object& witness);
py::dict encoder_dict(const SharedEncoder& encoder);
SharedEncoder to_encoder(const Table& table, const py::dict& encoder);
Point to_point(const Table& table, const py::dict& point);
ThresholdOptions threshold_options(const SolveOptions& options, const std::string& method, double tolerance,
                                   Index most_steps, int effort, bool prove);

void bind_table(py::module_& module);
void bind_solvers(py::module_& module);
void bind_batches(py::module_& module);
void bind_convex(py::module_& module);
void bind_grouping(py::module_& module);

}  // namespace betastar::bindings
