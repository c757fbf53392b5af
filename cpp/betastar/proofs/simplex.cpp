#include "betastar/proofs/simplex.hpp"

#include <numeric>

#include "betastar/proofs/copositive.hpp"

namespace betastar::proofs {
namespace {

constexpr double kSlack = 9e-5;
// Added to every bound. The models round by a few epsilons of the cost, and this lowers the surplus by far more.
constexpr double kRounding = 1e-7;
constexpr std::size_t kDeepest = 50'000;
constexpr int kMostCorners = corner_count(kMostLetters - 1);

bool has_bit(unsigned number, unsigned bit) { return (number >> bit & 1U) != 0; }

// A box of shares, each less its value at the marginal so that a box can be as small as a rare letter needs. Bit i of
// a corner's number says whether share i is at its far end.
struct Box {
  std::array<double, kMostLetters - 1> near{};
  std::array<double, kMostLetters - 1> far{};

  bool at_origin() const { return near == decltype(near){}; }
};

// Stick breaking: from the rarest up, each letter takes a share of what is left. Fixing a share gives a plane, so a box
// is a convex polytope. Unlike a simplex it can stay thin along a rare letter while it is cut along the others.
class Shares {
 public:
  explicit Shares(const Vector& marginal) : axes_(marginal.size() - 1), letter_(marginal.size()) {
    std::iota(letter_.begin(), letter_.end(), 0);
    std::ranges::stable_sort(letter_, {}, [&](Index letter) { return marginal[letter]; });
    left_[axes_] = marginal[letter_[axes_]];
    for (int axis = axes_ - 1; axis >= 0; --axis) {
      left_[axis] = left_[axis + 1] + marginal[letter_[axis]];
      share_[axis] = marginal[letter_[axis]] / left_[axis];
    }
    left_ *= kMagnify;
  }

  // The boxes that meet at the marginal and together hold every distribution.
  std::vector<Box> orthants() const {
    std::vector<Box> boxes(corner_count(axes_));
    for (int signs = 0; signs < corner_count(axes_); ++signs) {
      for (int axis = 0; axis < axes_; ++axis) boxes[signs].far[axis] = (has_bit(signs, axis) ? 1 : 0) - share_[axis];
    }
    return boxes;
  }

  // The surplus is zero at the marginal, so a box that touches it is seen from there.
  void describe(const Box& box, Cell& cell) const {
    cell.corners.assign(corner_count(axes_), Small::Zero());
    for (int corner = 0; corner < corner_count(axes_); ++corner) {
      double extra_left = 0;
      for (int axis = 0; axis < axes_; ++axis) {
        const double change = has_bit(corner, axis) ? box.far[axis] : box.near[axis];
        const double offset = left_[axis] * change + extra_left * (share_[axis] + change);
        cell.corners[corner][letter_[axis]] = offset;
        extra_left -= offset;
      }
      cell.corners[corner][letter_[axes_]] = extra_left;
    }
    cell.centre = Small::Zero();
    if (box.at_origin()) return;
    for (const Small& corner : cell.corners) cell.centre += corner;
    cell.centre /= corner_count(axes_);
    for (Small& corner : cell.corners) corner -= cell.centre;
  }

  // Halves the side that is longest in Hellinger's distance. The near half stays in `box` and the far half is returned.
  Box split(Box& box) const {
    int widest = 0;
    double longest = 0, fraction = 0.5, most_left = 1;
    for (int axis = 0; axis < axes_; ++axis) {
      const auto spread = [&](double change) {
        return std::sqrt(std::max((share_[axis] + change) * (1 - share_[axis] - change), 0.0));
      };
      const double width = std::abs(box.far[axis] - box.near[axis]);
      const double near = spread(box.near[axis]), far = spread(box.far[axis]);
      const double length = most_left * width * (width / (width + (near + far) * (near + far)));
      if (length > longest) {
        longest = length;
        widest = axis;
        fraction = (3 * near + far) / (4 * (near + far));
      }
      most_left *= 1 - share_[axis] - std::min(box.near[axis], box.far[axis]);
    }
    Box beyond = box;
    beyond.near[widest] = box.far[widest] = std::lerp(box.near[widest], box.far[widest], fraction);
    return beyond;
  }

 private:
  int axes_;
  std::vector<Index> letter_;
  Small left_ = Small::Zero();  // what the marginal has left before each letter
  Small share_ = Small::Zero();
};

// Whether the model is negative on the cell, but for corner 0 if that is the marginal. The paths along edges from
// the first corner to the last cut the cell into simplices, on each of which the model is a form in the corners'
// weights.
bool negative(const Quadratic& model, const Cell& cell, int letters, bool at_origin) {
  const int first = at_origin ? 1 : 0;
  std::array<double, kMostCorners> halves{};
  Eigen::Array<double, kMostCorners, kMostCorners> entries;
  bool plainly = true;
  for (int i = first; i < std::ssize(cell.corners); ++i) {
    Small image = Small::Zero();
    for (int letter = 0; letter < letters; ++letter) image += model.form.col(letter) * cell.corners[i][letter];
    halves[i] = (model.value + (model.slope * cell.corners[i]).sum()) / 2;
    for (int j = first; j <= i; ++j) {
      entries(i, j) = -(halves[i] + halves[j] + (image * cell.corners[j]).sum());
      plainly = plainly && entries(i, j) > kTrusted;
    }
    if (!(entries(i, i) > kTrusted)) return false;
  }
  if (plainly) return true;

  std::array<int, kMostLetters> axes{}, path{};
  std::iota(axes.begin(), axes.end(), 0);
  do {
    Form form;
    for (int i = first; i < letters; ++i) {
      if (i > 0) path[i] = path[i - 1] + corner_count(axes[i - 1]);
      for (int j = first; j <= i; ++j)
        form(i - first, j - first) = form(j - first, i - first) = entries(path[i], path[j]);
    }
    if (!copositive(form, letters - first)) return false;
  } while (std::next_permutation(axes.begin(), axes.begin() + letters - 1));
  return true;
}

class Search {
 public:
  Search(Landscape& landscape, const Vector& marginal, double lower, Context& context)
      : landscape_(landscape), shares_(marginal), letters_(marginal.size()), best_(lower), context_(context) {}

  double best() const { return best_; }
  const Vector& witness() const { return witness_; }

  // Whether beta* <= best() + slack, which stays proved as best() rises. Each cell costs one from `budget`.
  bool prove(double slack, double& budget) {
    std::vector<Box> open = shares_.orthants();
    while (!open.empty()) {
      if (--budget < 0 || open.size() > kDeepest || context_.out_of_time()) return false;
      context_.checkpoint();
      if (settled(open.back(), best_ + slack)) {
        open.pop_back();
      } else {
        open.push_back(shares_.split(open.back()));
      }
    }
    return true;
  }

 private:
  bool settled(const Box& box, double beta) {
    shares_.describe(box, cell_);
    const Landscape::Survey survey = landscape_.survey(cell_, beta);
    if (survey.ratio > best_ + kRounding) {
      best_ = survey.ratio;
      witness_ = landscape_.witness();
    }
    if (survey.verdict != Landscape::Survey::kBelowModel) return survey.verdict == Landscape::Survey::kNegative;
    return negative(survey.model, cell_, letters_, box.at_origin());
  }

  Landscape& landscape_;
  Shares shares_;
  int letters_;
  Cell cell_;
  double best_;
  Vector witness_;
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
