// A set of clusters, and the search for the one that a row or a cluster would best join.
//
// A few clusters are screened all at once in single precision. Of many, only candidates are tried: those of the
// neighbours, those that lead in the same columns, the heaviest and the lightest. Either way, prices are exact.
#pragma once

#include "betastar/partition/profile.hpp"

namespace betastar {

// What pooling two masses does.
struct Pooling {
  double saved = 0;   // of H(Z)
  double shared = 0;  // the part of that which costs no relevance

  double loss() const { return saved - shared; }  // of relevance
};

// How poolings are ranked: by their gain at beta, or by the share of the entropy saved that costs no relevance.
struct Merit {
  double beta = 0;
  bool by_ratio = false;

  template <class Number>
  Number operator()(Number saved, Number shared) const {
    return by_ratio ? shared / (saved + 1e-37) : shared - saved * (1 - beta);
  }
  double operator()(const Pooling& pooling) const { return (*this)(pooling.saved, pooling.shared); }
};

class Clusters {
 public:
  // Scratch space for one thread.
  struct Worker {
    Probe probe;
    Tally tally;
    std::vector<std::int32_t> candidates;
    Eigen::ArrayXf shared, merits;
    Worker* given;
  };

  // Labels are below `slots`.
  Clusters(const Level& level, const Labels& labels, Index slots, bool screened, Context& context);

  Index slots() const { return weights_.size(); }
  bool screened() const { return screen_.size() > 0; }
  Index size(Index z) const { return sizes_[z]; }
  double weight(Index z) const { return weights_[z]; }
  Index cells(Index z) const { return profiles_[z].cells().size; }

  Worker& worker(int index);
  // The work that the workers have done since this was last called.
  double take_work();

  void load_row(Index x, Worker& worker) const;
  void load_cluster(Index z, Worker& worker) const;
  // With a cluster, or if the probe is `inside`, with the rest of it.
  Pooling pooling(Worker& worker, Index z, bool inside) const;

  // Moves the row that the worker has loaded, or the cluster.
  void move_row(const Worker& worker, Index from, Index to);
  void merge(const Worker& worker, Index from, Index to);

  // Sets the worker's `merits` to roughly those of its probe with each cluster, or with the rest of cluster `inside`.
  // An empty slot gets minus infinity.
  void screen(Worker& worker, Index inside, const Merit& merit) const;

  // Finds the leading clusters in each column and by weight, for add_candidates.
  void rank();
  // Adds those to the worker's candidates, and drops the repeated, the empty and `own`.
  void add_candidates(Worker& worker, Index own) const;

 private:
  struct Leader {
    std::int32_t cluster = -1;
    float root = 0;  // of q(y|z)
  };
  float screened_weight(Index z) const;
  void fetch(std::span<const std::int32_t> clusters) const;
  void add(const Cells& cells, double weight, Index rows, Index z);

  const Level& level_;
  Index cols_;
  std::vector<Profile> profiles_;
  Vector weights_;
  std::vector<std::int32_t> sizes_;  // in rows
  Index reach_ = 0;                  // the slots from here on are empty
  MatrixOf<float> screen_;           // q(y,z), and then a row for q(z)
  std::unique_ptr<Clusters> given_;  // the same clusters on the level's `given`
  std::vector<Leader> leaders_;      // a few for each column
  std::vector<std::int32_t> by_weight_, weight_rank_;
  std::vector<std::optional<Worker>> workers_;
};

}  // namespace betastar
