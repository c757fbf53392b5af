#include "betastar/proofs/simplex.hpp"

#include <vector>

#include "betastar/proofs/terms.hpp"

namespace betastar::proofs {
namespace {

constexpr double kSlack = 9e-5;
constexpr double kRounding = 1e-7;
constexpr std::size_t kDeepest = 50'000;

// True only if l' C l > 0 for all non-zero l >= 0, where C is the leading `size` rows and columns. Minimising over one
// weight removes its row; the row's positive entries may be dropped first, and both ways are tried.
bool copositive(const Quadratic::Form& matrix, Index size) {
  Index pivot = 0;
  for (Index i = 0; i < size; ++i) {
    if (!(matrix(i, i) > kTrusted)) return false;
    if (matrix(i, i) > matrix(pivot, pivot)) pivot = i;
  }
  if (size == 1) return true;
  const auto source = [&](Index i) { return i == pivot ? size - 1 : i; };
  Small row;
  bool any_positive = false, any_negative = false;
  for (Index i = 0; i + 1 < size; ++i) {
    row[i] = matrix(pivot, source(i));
    (row[i] > 0 ? any_positive : any_negative) = true;
  }
  const auto without_pivot = [&](double ceiling) {
    Quadratic::Form rest;
    for (Index i = 0; i + 1 < size; ++i) {
      const double factor = std::min(row[i], ceiling) / matrix(pivot, pivot);
      for (Index j = 0; j + 1 < size; ++j) {
        rest(i, j) = matrix(source(i), source(j)) - factor * std::min(row[j], ceiling);
      }
    }
    return copositive(rest, size - 1);
  };
  return without_pivot(0) || (any_positive && any_negative && without_pivot(kInfinity));
}

// Whether the model is negative on the simplex of corners from `first` up to `letters`.
bool negative(const Quadratic& model, Index first, Index letters) {
  Quadratic::Form matrix;
  for (Index i = first; i < letters; ++i) {
    for (Index j = first; j <= i; ++j) {
      const double entry = model.value + (model.slope[i] + model.slope[j]) / 2 + model.form(i, j);
      matrix(i - first, j - first) = matrix(j - first, i - first) = -entry;
    }
  }
  return copositive(matrix, letters - first);
}

class Search {
 public:
  Search(Landscape& landscape, const Vector& marginal, double lower, Context& context)
      : landscape_(landscape), letters_(marginal.size()), best_(lower), context_(context) {
    marginal_.head(letters_) = marginal;
  }

  double best() const { return best_; }
  const Vector& witness() const { return witness_; }

  // Whether beta* <= best() + slack, which stays proved as best() rises. Each cell costs one from `budget`.
  bool prove(double slack, double& budget) {
    std::vector<Simplex> open = star();
    while (!open.empty()) {
      if (--budget < 0 || open.size() > kDeepest) return false;
      if (++cells_ % 16 == 0) context_.checkpoint();
      if (settled(open.back(), best_ + slack)) {
        open.pop_back();
        continue;
      }
      const auto [kept, moved] = longest_edge(open.back());
      Simplex half = open.back();
      const Small middle = (half.corners[kept] + half.corners[moved]) / 2;
      open.back().corners[moved] = middle;
      half.corners[kept] = middle;
      half.at_origin = half.at_origin && kept != 0;
      open.push_back(half);
    }
    return true;
  }

 private:
  // Corners are held less the marginal, so cells can be as small as a rare letter needs.
  struct Simplex {
    std::array<Small, kMostLetters> corners;
    bool at_origin;  // corner 0 is the marginal itself
  };

  // One simplex between the marginal and each face.
  std::vector<Simplex> star() const {
    std::vector<Simplex> simplices(letters_);
    for (Index left_out = 0; left_out < letters_; ++left_out) {
      Simplex& simplex = simplices[left_out];
      simplex.corners.fill(Small::Zero());
      simplex.at_origin = true;
      for (Index corner = 1; corner < letters_; ++corner) {
        const Index letter = (left_out + corner) % letters_;
        Small& offset = simplex.corners[corner];
        offset.head(letters_) = -marginal_.head(letters_);
        offset[letter] = 0;
        offset[letter] = -offset.sum();
      }
    }
    return simplices;
  }

  // The surplus is zero at the origin, so a cell there is modelled from it. That model is a pure form, and is negative
  // on the cell if it is on the opposite face.
  bool settled(const Simplex& simplex, double beta) {
    Cell cell{Small::Zero(), simplex.corners};
    if (!simplex.at_origin) {
      for (Index i = 0; i < letters_; ++i) cell.centre += simplex.corners[i];
      cell.centre /= letters_;
      for (Index i = 0; i < letters_; ++i) cell.corners[i] -= cell.centre;
    }
    const Landscape::Survey survey = landscape_.survey(cell, beta);
    if (survey.ratio > best_ + kRounding) {
      best_ = survey.ratio;
      witness_ = landscape_.witness();
    }
    if (survey.verdict != Landscape::Survey::kBelowModel) return survey.verdict == Landscape::Survey::kNegative;
    return negative(survey.model, simplex.at_origin ? 1 : 0, letters_);
  }

  // By the triangular discrimination, which is within a constant of Hellinger's distance and needs no square root.
  std::pair<Index, Index> longest_edge(const Simplex& simplex) const {
    std::pair<Index, Index> edge{0, 1};
    double longest = 0;
    for (Index i = 0; i < letters_; ++i) {
      for (Index j = i + 1; j < letters_; ++j) {
        const Small &a = simplex.corners[i], &b = simplex.corners[j];
        const double length = ((a - b) / (2 * marginal_ + a + b).max(1e-15 * marginal_ + 1e-307) * (a - b)).sum();
        if (length > longest) {
          longest = length;
          edge = {i, j};
        }
      }
    }
    return edge;
  }

  Landscape& landscape_;
  Index letters_;
  Small marginal_ = Small::Ones();
  double best_;
  Vector witness_;
  Index cells_ = 0;
  Context& context_;
};

}  // namespace

Proof prove_on_simplex(Landscape& landscape, const Vector& marginal, double lower, double upper, double most_cells,
                       Context& context) {
  Search search(landscape, marginal, lower, context);
  const auto tighten = [&](double slack, double& budget) {
    if (upper <= search.best() + slack + kRounding) return true;
    const bool proved = search.prove(slack, budget);
    if (proved) upper = std::min(upper, search.best() + slack + kRounding);
    return proved;
  };
  double budget = most_cells;
  if (!tighten(kSlack, budget)) {
    budget = most_cells / 2;
    while (upper > search.best() + 4 * kSlack && tighten((upper - search.best()) / 3, budget)) {
    }
  }
  return {upper, search.witness()};
}

}  // namespace betastar::proofs
