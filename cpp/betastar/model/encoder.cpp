#include "betastar/model/encoder.hpp"

#include "betastar/model/labels.hpp"

namespace betastar {

SharedEncoder SoftmaxEncoder::sharpened(double factor) const {
  const Tradeoff colder{softmax.tradeoff.beta / factor, softmax.tradeoff.alpha};
  return std::make_shared<SoftmaxEncoder>(SoftEncoder{softmax.state, colder});
}

HardEncoder::HardEncoder(Labels labels, SharedEncoder displaced)
    : labels(std::move(labels)), clusters_(std::ranges::max(this->labels) + 1), displaced_(std::move(displaced)) {}

Information HardEncoder::measure(Iteration& iteration) const {
  const Table& table = iteration.table();
  if (clusters_ == table.rows()) return {table.entropy, table.mutual_information, table.entropy};
  return measure_labels(table, labels, clusters_);
}

// Rate and relevance are exactly linear in the share, and the choice itself adds to the entropy.
Information BlendedEncoder::measure(Iteration& iteration) const {
  const Information one = first->measure(iteration);
  const Information other = second->measure(iteration);
  return {std::lerp(one.rate, other.rate, share), std::lerp(one.relevance, other.relevance, share),
          std::lerp(one.entropy, other.entropy, share) + split_entropy(share, 1 - share)};
}

}  // namespace betastar
