// A rate, cost or relevance that an answer is to meet.
#pragma once

#include "betastar/model/point.hpp"

namespace betastar {

// In nats: the slack of a target where encoders are isolated, and what is taken for rounding in an encoder's figures.
inline constexpr double kTargetSlack = 5e-13;

struct Target {
  enum class Axis { kRate, kCost, kRelevance };
  Axis axis;
  double amount;
  double slack = 0;  // by which a point may break the limit, so that rounding cannot shut out one that meets it exactly

  // A relevance is a lower limit, and the others are upper limits.
  bool is_floor() const { return axis == Axis::kRelevance; }
  double shortfall(const Point& point) const {
    return amount - (is_floor()            ? point.information.relevance
                     : axis == Axis::kRate ? point.information.rate
                                           : point.cost);
  }
  // Whether the crossing lies beyond this point.
  bool beyond(const Point& point) const { return is_floor() ? shortfall(point) > slack : shortfall(point) >= -slack; }
  // How far along their chord it lies.
  double share_between(const Point& low, const Point& high) const {
    return std::clamp(shortfall(low) / (shortfall(low) - shortfall(high)), 0.0, 1.0);
  }
  // How far a standard optimum with this objective and rate lies past it, in rate along its tangent.
  double overshoot(double objective, double rate, double beta) const {
    return is_floor() ? rate + (objective - amount) / beta : rate - amount;
  }
};

// A target for a search that may move its beta, within limits, to meet it.
struct Aim {
  Target target;
  double lowest;
  double highest;
};

}  // namespace betastar
