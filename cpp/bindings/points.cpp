// Encoders, points and thresholds, to and from the dictionaries that python/betastar/_core.pyi describes.
#include "betastar/model/labels.hpp"
#include "betastar/model/sparse_encoder.hpp"
#include "bindings/convert.hpp"

namespace betastar::bindings {
namespace {

using namespace py::literals;

constexpr std::array<std::string_view, 4> kStatusNames{"optimal", "cluster_limit", "max_iter", "time_limit"};

// A read-only view that keeps the encoder alive.
template <class Scalar>
py::array view_in(const SharedEncoder& owner, const Scalar* data, std::vector<py::ssize_t> shape) {
  auto copy = std::make_unique<SharedEncoder>(owner);
  const py::capsule keeper(copy.get(), [](void* held) { delete static_cast<SharedEncoder*>(held); });
  std::ignore = copy.release();
  return read_only(py::array_t<Scalar>(std::move(shape), data, keeper));
}

}  // namespace

py::dict encoder_dict(const SharedEncoder& encoder) {
  if (const auto* sparse = encoder->as<SparseEncoder>()) {
    const auto view = [&](const auto& list) { return view_in(encoder, list.data(), {std::ssize(list)}); };
    const auto& [starts, clusters, values, count] = sparse->shares;
    return py::dict("kind"_a = "sparse",
                    "shares"_a = py::make_tuple(view(values), view(starts), view(clusters), count));
  }
  if (const auto* hard = encoder->as<HardEncoder>()) {
    return py::dict("kind"_a = "labels",
                    "labels"_a = view_in(encoder, hard->labels.data(), {std::ssize(hard->labels)}));
  }
  if (const auto* blend = encoder->as<BlendedEncoder>()) {
    return py::dict("kind"_a = "blend", "first"_a = encoder_dict(blend->first),
                    "second"_a = encoder_dict(blend->second), "share"_a = blend->share);
  }
  const auto& [state, tradeoff] = dynamic_cast<const SoftmaxEncoder&>(*encoder).softmax;
  static const Key kind("kind"), name("softmax"), state_key("state"), beta("beta"), alpha("alpha");
  py::dict result;
  result[kind] = py::handle(name);
  result[state_key] = view_in(encoder, state.data(), {state.rows(), state.cols()});
  result[beta] = tradeoff.beta;
  result[alpha] = tradeoff.alpha;
  return result;
}

SharedEncoder to_encoder(const Table& table, const py::dict& encoder) {
  const auto kind = encoder["kind"].cast<std::string>();
  if (kind == "labels") {
    const auto given = encoder["labels"].cast<Array<std::int32_t>>();
    Labels labels(given.data(), given.data() + given.size());
    const auto fits = [&](std::int32_t label) { return label >= 0 && label < table.row_mass.size(); };
    if (given.size() != table.rows() || !std::ranges::all_of(labels, fits))
      throw py::value_error("the labels do not fit the table");
    compact(labels);
    return std::make_shared<HardEncoder>(std::move(labels));
  }
  if (kind == "sparse") {
    const MatrixArgument matrix(encoder["shares"]);
    const MatrixView& given = matrix.view();
    if (!given.sparse() || given.rows != table.rows()) throw py::value_error("the encoder does not fit the table");
    for (Index x = 0; x < given.rows; ++x) {
      if (!(std::abs(given.cells(x).sum() - 1) < 1e-6) || given.cells(x).minCoeff() < 0)
        throw py::value_error("a row of the encoder is not a distribution");
    }
    return std::make_shared<SparseEncoder>(SparseEncoder::Shares{{given.starts, given.starts + given.rows + 1},
                                                                 {given.columns, given.columns + given.stored()},
                                                                 {given.values, given.values + given.stored()},
                                                                 given.cols});
  }
  if (kind == "blend") {
    return std::make_shared<BlendedEncoder>(to_encoder(table, encoder["first"]), to_encoder(table, encoder["second"]),
                                            encoder["share"].cast<double>());
  }
  if (kind != "softmax") throw py::value_error("no encoder is of the kind " + kind);
  return std::make_shared<SoftmaxEncoder>(
      SoftEncoder{to_state(table, encoder["state"].cast<Array<double>>()),
                  {encoder["beta"].cast<double>(), encoder["alpha"].cast<double>()}});
}

std::string_view status_name(Status status) { return kStatusNames.at(static_cast<std::size_t>(status)); }

py::dict to_dict(const Information& information) {
  static const Key rate("rate"), relevance("relevance"), entropy("entropy");
  py::dict result;
  result[rate] = information.rate;
  result[relevance] = information.relevance;
  result[entropy] = information.entropy;
  return result;
}

py::dict to_draft(const Point& point) {
  static const Key encoder("_encoder"), beta("beta"), rate("rate"), relevance("relevance"), entropy("entropy"),
      gap("gap"), tol("tol"), certified("certified"), status("status"), iterations("iterations");
  // To copy a dict that has the keys is quicker than to let one grow.
  static const py::handle blank = [] {
    py::dict keys;
    for (const py::handle key :
         {encoder, beta, rate, relevance, entropy, gap, tol, certified, status, iterations, Key("alpha")})
      keys[key] = py::none();
    return keys.release();
  }();
  auto result = py::reinterpret_steal<py::dict>(PyDict_Copy(blank.ptr()));
  if (!result) throw py::error_already_set();
  result[encoder] = HeldEncoder{point.encoder};
  result[beta] = point.beta;
  result[rate] = point.information.rate / kLn2;
  result[relevance] = point.information.relevance / kLn2;
  result[entropy] = point.information.entropy / kLn2;
  result[gap] = point.gap / kLn2;
  result[tol] = point.tolerance == 0 ? std::numeric_limits<double>::quiet_NaN() : point.tolerance / kLn2;
  result[certified] = point.certified;
  result[status] = status_name(point.status);
  result[iterations] = point.iterations;
  return result;
}

py::dict to_dict(const Threshold& threshold, const py::object& witness) {
  static const Key value("value"), upper("upper"), correlation_sq("correlation_sq"), witness_key("witness"),
      converged("converged"), tests("tests"), starts("starts"), local_starts("local_starts"), peaks("peaks"),
      hits("hits");
  py::dict result;
  result[value] = threshold.value;
  result[upper] = threshold.upper;
  result[correlation_sq] = threshold.correlation_sq;
  result[witness_key] = witness;
  result[converged] = threshold.converged;
  result[tests] = threshold.tests;
  result[starts] = threshold.evidence.starts;
  result[local_starts] = threshold.evidence.local_starts;
  result[peaks] = threshold.evidence.peaks;
  result[hits] = threshold.evidence.hits;
  return result;
}

ThresholdOptions threshold_options(const SolveOptions& options, const std::string& method, double tolerance,
                                   Index most_steps, int effort, bool prove) {
  return {.method = method == "auto"    ? ThresholdMethod::kAuto
                    : method == "brent" ? ThresholdMethod::kBrent
                                        : ThresholdMethod::kBisection,
          .tolerance = tolerance,
          .most_steps = most_steps,
          .starts = options.starts,
          .effort = static_cast<ProofEffort>(effort),
          .prove = prove,
          .seed = options.seed};
}

Point to_point(const Table& table, const py::dict& point) {
  const auto status = std::ranges::find(kStatusNames, point["status"].cast<std::string>());
  // A saved point may have any status, and one that is unknown has not converged.
  return {
      .encoder = to_encoder(table, point["encoder"]),
      .information = {point["rate"].cast<double>(), point["relevance"].cast<double>(), point["entropy"].cast<double>()},
      .beta = point["beta"].cast<double>(),
      .gap = point["gap"].cast<double>(),
      .tolerance = point["tolerance"].cast<double>(),
      .certified = point["certified"].cast<bool>(),
      .status =
          status == kStatusNames.end() ? Status::kIterationLimit : static_cast<Status>(status - kStatusNames.begin()),
      .iterations = point["iterations"].cast<Index>()};
}

}  // namespace betastar::bindings
