#include "betastar/solver/pruned.hpp"

#include "betastar/model/sparse_encoder.hpp"

namespace betastar {
namespace {

constexpr std::size_t kRemembered = 4;
// Each share that is listed costs a row of the whole table to measure, and those below this do not move a rate.
constexpr double kLeastShare = 1e-10;
// On distilgpt2's table, an answer's objective differed by 5e-3 bits between the two tables, and updates on the whole
// one gained 3e-3 in all.
constexpr double kGapPerDifference = 1;
constexpr double kLeastGapShare = 0.01;

// The same q(z|x) in a form that does not depend on the table's columns.
SharedEncoder by_row(const SharedEncoder& encoder, const Table& table, Context& context) {
  if (const auto* hard = encoder->as<HardEncoder>()) return std::make_shared<HardEncoder>(hard->labels);
  if (const auto* blend = encoder->as<BlendedEncoder>()) {
    return std::make_shared<BlendedEncoder>(by_row(blend->first, table, context), by_row(blend->second, table, context),
                                            blend->share);
  }
  const SoftEncoder* soft = encoder->soft_start();
  return soft != nullptr ? std::make_shared<SparseEncoder>(sparse_form(table, *soft, context, kLeastShare)) : encoder;
}

SolveOptions untraced(SolveOptions options) {
  options.trace = nullptr;
  return options;
}

}  // namespace

PrunedSolver::PrunedSolver(const Table& table, Table pruned, const SolveOptions& options, Context& context)
    : Solver(table, options, context),
      pruned_(std::move(pruned)),
      rough_(make_exact_solver(pruned_, untraced(options), context)) {}

Solver& PrunedSolver::exact() {
  if (!exact_) exact_ = make_exact_solver(table(), options_, context());
  return *exact_;
}

Point PrunedSolver::solve(double beta, std::span<const Point> from) {
  std::vector<Point> starts;
  for (const Point& point : from) starts.push_back(to_pruned(point));
  const Point rough = rough_->solve(beta, starts);
  Point point = to_whole(rough, updated_on_whole(rough));
  // Only the table itself can say that nothing is to be learned.
  if (beta <= 1 && !(point.objective(beta) > point.tolerance)) {
    if (!context().out_of_time()) return exact().solve(beta, from);
    point.gap = room_above(point);
    point.status = point.certified ? Status::kOptimal : Status::kTimeLimit;
  }
  return reported(std::move(point));
}

std::optional<Point> PrunedSolver::solve_near(const Target& target) {
  Target scaled = target;
  if (target.is_floor()) scaled.amount *= pruned_.mutual_information / table().mutual_information;
  const std::optional<Point> found = rough_->solve_near(scaled);
  return found && found->clusters() > 1 ? std::optional(reported(to_whole(*found, updated_on_whole(*found))))
                                        : std::nullopt;
}

Point PrunedSolver::on_stand_in(FunctionRef<Point(Solver&)> search) {
  const Point found = search(*rough_);
  return found.clusters() == 1 && found.beta <= 1 ? search(exact()) : reported(to_whole(found));
}

SharedEncoder PrunedSolver::updated_on_whole(const Point& rough) {
  const bool soft = rough.sparse() || (rough.encoder->as<SoftmaxEncoder>() != nullptr && rough.clusters() > 1);
  if (!soft || !options_.alone || options_.alpha < 1 || rough.beta <= 0) return nullptr;
  SharedEncoder encoder = by_row(rough.encoder, pruned_, context());
  if (context().out_of_time()) return encoder;
  // On distilgpt2's table this wins about 1.5e-3 bits, and a second update 3e-4.
  return std::make_shared<SparseEncoder>(encoder->as<SparseEncoder>()->updated(table(), rough.beta, context()));
}

// No encoder has more relevance than cost, or than I(X;Y).
double PrunedSolver::room_above(const Point& point) const {
  return std::max(table().mutual_information * std::max(1 - point.beta, 0.0) - point.objective(point.beta), 0.0);
}

std::optional<Point> PrunedSolver::solve_in_jump(const Goal& goal, double slope, const Point& low, const Point& high) {
  const std::optional<Point> found = rough_->solve_in_jump(goal, slope, to_pruned(low), to_pruned(high));
  return found ? std::optional(to_whole(*found)) : std::nullopt;
}

Point PrunedSolver::to_pruned(const Point& point) {
  const auto known = std::ranges::find(recent_, point.encoder, &std::pair<SharedEncoder, Point>::first);
  if (known != recent_.end()) return known->second;
  Point start = point;
  start.take_encoder(point.clusters() == 1 && !point.hard()
                         ? trivial_point(pruned_)
                         : rough_->measure(by_row(point.encoder, table(), context())));
  return start;
}

Point PrunedSolver::to_whole(const Point& rough, const SharedEncoder& updated) {
  Point point = rough;
  if (rough.clusters() == 1) {
    if (!rough.hard()) point.take_encoder(trivial_point(table()));
    point.gap = room_above(point);
    point.tolerance = tolerance();
    point.certified = point.gap <= tolerance();
    return point;
  }
  point.take_encoder(measure(updated ? updated : by_row(rough.encoder, pruned_, context())));
  const double objective = point.objective(point.beta);
  const double room = room_above(point);
  const double doubt =
      std::max(kGapPerDifference * std::abs(objective - rough.objective(point.beta)), kLeastGapShare * objective);
  point.tolerance = std::max(rough.tolerance, std::min(doubt, room));
  point.gap = std::min(rough.gap + doubt, room);
  point.certified = room <= tolerance();
  if (recent_.size() == kRemembered) recent_.pop_front();
  recent_.emplace_back(point.encoder, rough);
  return point;
}

}  // namespace betastar
