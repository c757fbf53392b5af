// How much effort the soft search spends. No value here affects whether a returned figure is right: they trade time
// against the chance of a miss.
//
// "Misses" are among 6,160 frontier points of the families in bench/families.py, none held out. With these values there
// are about 7, and a change of 2 or 3 is chance. "Everyday" is the tuned half of bench/everyday.py.
#pragma once

#include "betastar/base/types.hpp"

namespace betastar::policy {

// Gains, in multiples of the tolerance.

// That is left when a refinement ends. At 0.1 there were 5 more misses, for no clear saving.
inline constexpr double kFinalGain = 0.04;
// That a young cluster may still promise, as a multiple of that. Without this test there are 33 misses.
inline constexpr double kYoungPromise = 20;
// Of a round whose columns came to nothing.
inline constexpr double kFruitlessGain = 0.1;
// After which the last full search for columns is out of date.
inline constexpr double kStaleGain = 100;
// That columns must promise for the next round to be a sketch.
inline constexpr double kSketchGain = 1000;
// That a column must promise if it took the weight of a typical cluster, unless the gap is being polished. Below this,
// searches of a tall table spent half their time on rounds that gained under 1e-8.
inline constexpr double kLeastColumnGain = 0.3;
// That a merge may lose. At 1e-3 neither misses nor time change.
inline constexpr double kNegligibleLoss = 1e-5;
// A rough refinement stops once a few updates gain less than this share of the objective.
inline constexpr double kRoughShare = 1e-3;

// Costs of one update, as sweep_cost counts them. 1e9 is about 30 milliseconds.

inline constexpr double kCheapUpdate = 3e7;
inline constexpr double kCostlyUpdate = 1e9;
// Up to these, each round has a fresh search for columns.
inline constexpr double kMeticulousAlone = 3e8;
inline constexpr double kMeticulousOnCurve = 1e6;
// Up to this, a point of a frontier also brings its gap down to the tolerance, in so many updates at most. That costs
// the everyday frontiers 4%.
inline constexpr double kPolishedOnCurve = 1e5;
inline constexpr Index kPolishingOnCurve = 8;
inline constexpr double kMostPolishingUpdates = 1000;

// Refinement.

// Each starts with q(y|z)/p(y) at least this. At 0 there are 29 misses.
inline constexpr double kLiftedTail = 1e-6;
// Pairs in the history of L-BFGS. With 6, frontiers and solves take the same updates to within 1%.
inline constexpr int kHistory = 4;
// The preconditioned step is too short by about this factor. From 1.3 to 1.6 the updates are the same to 1%, and so
// they are if the factor is measured from the last step.
inline constexpr double kStretch = 1.5;
// Updates between looks for clusters to merge: at first or after finding some, and otherwise.
inline constexpr Index kSurveySoon = 3;
inline constexpr Index kSurveyLater = 8;
// The squared distance within which merges are weighed, in multiples of beta. Weighing all changes no misses, and
// takes two logs for every cell of the encoder.
inline constexpr double kMergeReach = 0.3;
// A cluster is dropped once its weight is under this share of Newton's fall in it. At 0.1 everyday frontiers take 6%
// more work, and at 0.7 they lose clusters that they need.
inline constexpr double kDying = 0.3;
// Where a row's clusters overlap by less, one quiet update ends a refinement. That saves 7% of the updates, with no
// more misses; at 0.75 a Gaussian grid has four.
inline constexpr double kLittleOverlap = 0.5;
// The curvature is built after this many updates, or at once where a row's clusters overlap by this much, and only
// once the updates have cost this many times as much as it does. Without it there are 13 misses, in 10% more time.
inline constexpr double kUpdatesBeforeCurvature = 8;
inline constexpr double kOverlapping = 0.65;
inline constexpr double kCurvaturePayback = 2;
// At 1e-4 a Gaussian grid takes twice the updates, and at 1e-2 a tenth more time.
inline constexpr double kLeastDamping = 1e-3;

// A start from a cluster for each row keeps this many for each that is distinct. Everyday frontiers take 10% less work
// than with all of them, and up to half the time, with no more misses. From 2 to 4 the work is the same.
inline constexpr double kKeptPerHeld = 3;

// Pricing.

inline constexpr Index kPricingSteps = 40;
inline constexpr Index kScreenSteps = 20;
inline constexpr Index kMostExtraStarts = 48;
// The factor by which searches that keep finding columns may widen. On a curve, 8 took up to a third longer on five
// tables of 1,500 to 6,000 rows, and gained 2e-7 bits at most.
inline constexpr Index kMostWideningAlone = 8;
inline constexpr Index kMostWideningOnCurve = 2;
// See AscentPlan. On a curve, 4 changes neither misses nor time.
inline constexpr double kCautionAlone = 40;
inline constexpr double kCautionOnCurve = 12;
// Dropped clusters that are tried again. With none there are 15 misses, and with 32 an everyday frontier has one.
inline constexpr Index kMostDropped = 200;
// Rounds whose columns gain nothing. On a curve, 4 finds no more and takes 20% longer.
inline constexpr Index kFruitlessAlone = 4;
inline constexpr Index kFruitlessOnCurve = 1;

// Exchanges, where the limit on clusters binds.

inline constexpr double kMostFailedExchanges = 24;
inline constexpr Index kMostRoughExchanges = 8;
// The share of beta at which a lone solve also forms its clusters.
inline constexpr double kColder = 0.6;

// Targets.

// The shares of itself to which beta may fall in one refinement: while the rate may only be short of clusters, later,
// and with all the clusters allowed. Then its rise. With 0.6 or 0.9 for the first, 0.01 for the third, or 1.5 or 10 for
// the last, everyday targets take the same updates to within 4%.
inline constexpr double kGrowingFall = 0.8;
inline constexpr double kSteeredFall = 0.5;
inline constexpr double kFullFall = 0.1;
inline constexpr double kSteeredRise = 2;
// Refinements that may end short of the target before it is given up.
inline constexpr Index kMostMisses = 30;

// Frontiers.

// A point tries all the fresh starts after this step in log beta, and a share of them after a shorter one. Half these
// shares save 10% of the time, and make 5 misses of over 1e-6 bits instead of 2. All at every point take 30% longer.
inline constexpr double kStepForFullSearch = 0.25;
inline constexpr double kLeastShare = 0.1;
// However short the steps, the points make this many full searches in all.
inline constexpr double kLeastSearches = 3;
// Where there was one column there are often more, so the share then grows by this factor.
inline constexpr double kShareAfterColumns = 3;
// The step that a start from a cluster for each row counts as, since nearly every cluster descends from one of those.
// It is longer by as much as they were thinned out.
inline constexpr double kStepFromSharp = 0.06;
// A cluster that moves by this squared distance, in multiples of beta, is handed back. That takes 10% of the time, and
// halves the misses of over 1e-6 bits.
inline constexpr double kJump = 0.003;
// Below this share of beta*, a run starts from a cluster for each row.
inline constexpr double kSharpShare = 0.3;
// Runs, and the power that shortens those at low beta. On one thread, six cost the everyday frontiers 14% more than
// one. On two they are 1.5 times as fast as that one, where two or four runs give 1.3 and 1.4.
inline constexpr Index kMostRuns = 6;
inline constexpr double kRunSkew = 1.4;

// Past this many rows, the gap is at most a multiple of what the clusters promise, plus a share of the objective. On
// the newsgroups' documents, beta log c reached 8e-2 bits at an objective of 2e-2.
inline constexpr Index kLargeAlphabet = 1024;
inline constexpr double kGapPerPromise = 3;
inline constexpr double kLeastGapShare = 1e-3;

}  // namespace betastar::policy
