// What curve/ asks of an objective, relevance - beta * cost. A new objective is one subclass, and one line in
// entry.cpp.
#pragma once

#include <optional>
#include <span>

#include "betastar/model/labels.hpp"
#include "betastar/model/options.hpp"
#include "betastar/model/target.hpp"
#include "betastar/threshold/threshold.hpp"

namespace betastar {

// Growing clusters from a neighbour is reliable and quick while beta falls to no less than this share of its own.
inline constexpr double kLongestStep = 0.75;

class Solver {
 public:
  virtual ~Solver() = default;

  // The optimum with its evidence. `from` holds up to two points to start at: the neighbours on either side by
  // increasing cost, or the last two along a path.
  virtual Point solve(double beta, std::span<const Point> from = {}) = 0;
  // An optimum with its evidence, from one search that moves its beta towards a target. It mostly ends so near that a
  // nudge meets the target. There is none if the solver has no such search, or the target is too near an end.
  virtual std::optional<Point> solve_near(const Target& /*target*/) { return std::nullopt; }
  // Runs a search that does not depend on the table's columns, on a cheaper stand-in for the table if there is one.
  virtual Point on_stand_in(FunctionRef<Point(Solver&)> search) { return search(*this); }
  // A stand-in's optimum after a few updates on the table itself, or null if there are none to make.
  virtual SharedEncoder updated_on_whole(const Point& /*rough*/) { return nullptr; }
  // The local optimum that a point with a warm start moves to, at a beta near its own. It has no evidence of its own.
  virtual Point follow(double beta, const Point& from) = 0;
  // A better point at the same beta, if a neighbour along a path shows the way to one.
  virtual std::optional<Point> revisit(const Point& /*point*/, const Point& /*neighbour*/) { return std::nullopt; }

  // The largest ratio of relevance to cost with the clusters allowed; and with any number, given these points too.
  virtual const Threshold& threshold() = 0;
  virtual Threshold unlimited_threshold(std::span<const Point> /*points*/) { return threshold(); }
  // A beta above which the optimum is trivial, and that takes no further search.
  virtual double trivial_above() { return threshold().value; }

  // Whether blending two optima reaches the chord between them. If not, the frontier has jumps.
  virtual bool blends() const = 0;
  // The best encoder within a fence that runs through a jump of this slope, if the solver can search there.
  virtual std::optional<Point> solve_in_jump(const Goal& /*goal*/, double /*slope*/, const Point& /*low*/,
                                             const Point& /*high*/) {
    return std::nullopt;
  }
  // Whether the frontier has so few corners that all of them can be found.
  virtual bool enumerable() const { return false; }

  // Hints for a run of solves. Merging down from a cluster for each row may be cheaper than growing from one cluster,
  // and growing may need steps within kLongestStep.
  virtual bool starts_sharp(double /*beta*/) const { return false; }
  // Whether a run of betas is best begun at this, its lowest, from the sufficient statistic.
  virtual bool traces_upward(double /*beta*/) const { return false; }
  virtual bool needs_short_steps() const { return false; }
  // An independent solver with another seed or tolerance, or null if making one would be costly.
  virtual std::unique_ptr<Solver> sibling(const SolveOptions& /*options*/, Context& /*context*/) const {
    return nullptr;
  }
  // The next solves are among so many along a curve, which share out one search for new clusters.
  virtual void share_search(Index /*points*/) {}
  // The next solve tries again what has just failed at a beta nearby.
  virtual void forget_failures() {}

  virtual double cost(const Information& information) const {
    return options_.alpha * information.rate + (1 - options_.alpha) * information.entropy;
  }
  // A point with no evidence yet.
  Point measure(SharedEncoder encoder);
  Point measure(SoftEncoder softmax);

  const Table& table() const { return iteration_.table(); }
  Context& context() const { return iteration_.context(); }
  const SolveOptions& options() const { return options_; }
  double tolerance() const { return scaled_tolerance(table(), options_); }
  // Whether a point with this many clusters may be returned.
  bool allows(Index clusters) const { return options_.clusters == 0 || clusters <= options_.clusters; }

 protected:
  Solver(const Table& table, const SolveOptions& options, Context& context)
      : options_(options), iteration_(table, context) {}
  // Tells the trace of an answer, and returns it.
  Point reported(Point point) const;
  Index most_clusters() const { return options_.clusters > 0 ? options_.clusters : table().rows(); }

  SolveOptions options_;
  Iteration iteration_;
};

// The solver for the options' objective.
std::unique_ptr<Solver> make_solver(const Table& table, const SolveOptions& options, Context& context);
// The same, but never one that searches a stand-in for the table.
std::unique_ptr<Solver> make_exact_solver(const Table& table, const SolveOptions& options, Context& context);

// The objective's threshold. `standard` is for alpha = 1, which needs no solver.
Threshold find_threshold(const Table& table, const SolveOptions& options, const ThresholdOptions& standard,
                         Context& context);

// The most clusters that a search holds as a dense state, and roughly the most memory that it takes.
Index dense_clusters(const Table& table, const SolveOptions& options);
double search_bytes(const Table& table, const SolveOptions& options);

}  // namespace betastar
