// The standard bottleneck, I(Z;Y) - beta * I(Z;X): the ends and the threshold directly, and a search in between.
#pragma once

#include "betastar/large/search.hpp"
#include "betastar/soft/cluster_search.hpp"
#include "betastar/soft/path.hpp"
#include "betastar/solver/solver.hpp"

namespace betastar {

class StandardSolver final : public Solver {
 public:
  StandardSolver(const Table& table, const SolveOptions& options, Context& context);
  StandardSolver(const Table& table, const SolveOptions& options, Threshold threshold, Context& context);

  Point solve(double beta, std::span<const Point> from = {}) override;
  std::optional<Point> solve_near(const Target& target) override;
  Point follow(double beta, const Point& from) override;
  std::optional<Point> revisit(const Point& point, const Point& neighbour) override;
  const Threshold& threshold() override { return threshold_; }
  bool blends() const override { return true; }
  bool starts_sharp(double beta) const override;
  bool traces_upward(double beta) const override;
  bool needs_short_steps() const override { return !allows(table().rows()) || !starts_sharp(0); }
  std::unique_ptr<Solver> sibling(const SolveOptions& options, Context& context) const override;
  void share_search(Index points) override { search_.share_among(points); }
  void forget_failures() override { search_.renew_exchanges(); }

 private:
  double soft_beta(double beta) const;
  Point point_of(const Refined& refined, double beta);
  double proved_ceiling(double beta) const;
  Point with_evidence(Point point, double proved_optimum);
  Point choose(double beta, std::span<const Point> from, double& proved_optimum);
  void prefer_hard_encoders(Point& point, double beta);
  Mixture start(double beta, std::span<const Point> from) const;
  Point search(double beta, std::span<const Point> from, double& proved_optimum);
  Point search_dense(double beta, Mixture start, double& proved_optimum, double step = kInfinity);
  const Point* partition_start(double beta, const Refined& found);
  std::optional<Point> tie_at_threshold(double beta);
  Point barely_informative(double beta);

  Threshold threshold_;
  ClusterSearch search_;
  LargeSearch large_search_;
  Path path_;
  std::array<std::pair<SharedEncoder, Refined>, 2> recent_{};  // along the path, newest first
  SharedEncoder path_end_;                                     // of the last dense search
  std::optional<Point> partition_;
  std::optional<Aim> aim_;  // of the search that is running
};

}  // namespace betastar
