// The optimum at one beta with any number of clusters: update, review the groups, add clusters, and repeat.
#pragma once

#include <mutex>

#include "betastar/base/random.hpp"
#include "betastar/large/population.hpp"
#include "betastar/model/options.hpp"
#include "betastar/model/target.hpp"

namespace betastar {

// The most clusters that are searched better as a dense state.
Index most_dense_clusters(const Table& table);

// Whether so many rows stand apart at this beta that a dense search is not worth starting.
bool plainly_large(const Table& table, double beta);

// Roughly the memory that a search takes.
double large_search_bytes(const Table& table);

class LargeSearch {
 public:
  LargeSearch(Iteration& iteration, const SolveOptions& options)
      : iteration_(iteration), options_(options), random_(options.seed) {}

  // The graph of rows is then made only once for the two.
  void share_graph_with(const LargeSearch& other) { graph_ = other.graph_; }

  // From any encoder, or from the trivial one. `updates` have been spent on this beta already. With an aim, beta
  // moves to meet it.
  Point solve(double beta, const Encoder* start, Index updates, const std::optional<Aim>& aim);

 private:
  struct SharedGraph {
    std::mutex lock;
    std::optional<RowGraph> graph;
  };
  Workspace& workspace();

  Iteration& iteration_;
  SolveOptions options_;
  Random random_;
  std::shared_ptr<SharedGraph> graph_ = std::make_shared<SharedGraph>();
  std::optional<Workspace> workspace_;
};

}  // namespace betastar
