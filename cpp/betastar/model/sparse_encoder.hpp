// An encoder as a list of its non-zero shares, for more clusters than a dense state could hold.
#pragma once

#include "betastar/kernels/group_decoder.hpp"
#include "betastar/model/encoder.hpp"

namespace betastar {

class SparseEncoder final : public Encoder {
 public:
  // A CSR matrix q(z|x) over the rows of W. Each row sums to one.
  struct Shares {
    std::vector<std::int64_t> starts;
    std::vector<std::int32_t> clusters;
    std::vector<double> values;
    Index count = 0;
  };

  explicit SparseEncoder(Shares shares) : shares(std::move(shares)) {}
  // From each cluster's masses, which need only be in proportion within each row. Every row must be in one.
  SparseEncoder(const std::vector<Group>& clusters, Index rows);

  Index clusters() const override { return shares.count; }
  Information measure(Iteration& iteration) const override;
  const SoftEncoder* soft_start() const override { return nullptr; }
  SharedEncoder sharpened(double factor) const override;

  // The plain update at alpha = 1, among the clusters that each row has. The table must be dense and plain.
  SparseEncoder updated(const Table& table, double beta, Context& context) const;

  // Each cluster's masses.
  std::vector<Group> by_cluster(const Table& table) const;

  const Shares shares;
};

// Lists the rows of each cluster of a state. to_masses(x, logits) turns the logits of a row into its masses in place,
// with zeros for the clusters that it is to be left out of.
std::vector<Group> list_members(const Table& table, const SoftEncoder& encoder, Context& context,
                                FunctionRef<void(Index, std::span<double>)> to_masses);

// A softmax without the shares that are less than `least` of the row's largest.
SparseEncoder sparse_form(const Table& table, const SoftEncoder& encoder, Context& context, double least = 1e-16);

}  // namespace betastar
