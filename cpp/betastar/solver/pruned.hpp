// Searches a table's sparse stand-in, and measures each answer on the table itself.
#pragma once

#include <deque>

#include "betastar/solver/solver.hpp"

namespace betastar {

class PrunedSolver final : public Solver {
 public:
  PrunedSolver(const Table& table, Table pruned, const SolveOptions& options, Context& context);

  Point solve(double beta, std::span<const Point> from) override;
  Point on_stand_in(FunctionRef<Point(Solver&)> search) override;
  std::optional<Point> solve_near(const Target& target) override;
  SharedEncoder updated_on_whole(const Point& rough) override;
  Point follow(double beta, const Point& from) override { return solve(beta, {&from, 1}); }
  const Threshold& threshold() override { return exact().threshold(); }
  Threshold unlimited_threshold(std::span<const Point> points) override { return exact().unlimited_threshold(points); }
  double trivial_above() override { return 1; }
  bool blends() const override { return rough_->blends(); }
  std::optional<Point> solve_in_jump(const Goal& goal, double slope, const Point& low, const Point& high) override;
  bool starts_sharp(double beta) const override { return rough_->starts_sharp(beta); }
  bool needs_short_steps() const override { return rough_->needs_short_steps(); }

 private:
  Solver& exact();
  double room_above(const Point& point) const;
  Point to_whole(const Point& rough, const SharedEncoder& updated = nullptr);
  Point to_pruned(const Point& point);

  Table pruned_;
  std::unique_ptr<Solver> rough_;
  std::unique_ptr<Solver> exact_;
  std::deque<std::pair<SharedEncoder, Point>> recent_;  // the last few answers, with the points that they came from
};

}  // namespace betastar
