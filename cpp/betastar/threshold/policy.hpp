// How much effort the search for beta* spends, and on what. No value here affects whether a returned ratio is attained:
// they trade time against the chance of a miss. Work is in the units of sweep_cost, about 30 to a nanosecond.
//
// The measurements are on draws from bench/families.py that are not held out: 6,400 "small" ones of up to 120 rows,
// and 120 "rugged" graphs and planted groups of 500 to 9,000 rows. The values here miss on none of them.
#pragma once

#include "betastar/base/types.hpp"

namespace betastar::threshold_policy {

// The first round's starts, and the most for each row and column of a tiny table. With 8, five small tables and five
// rugged ones are missed. With 128, small tables take 1.7 times as long and none gains.
inline constexpr Index kFirstRound = 32;
inline constexpr Index kStartsPerLine = 2;
// Further rounds end when the starts times the sweep's cost would pass this, which is about 50 ms, or at this many.
// Both are four times as high while the best still rises. They add a tenth to the time of small tables.
inline constexpr double kWorkForAllRounds = 1e8;
inline constexpr double kMostStarts = 2048;
// A rival is a peak whose odds are within this share of the best's. A round is fruitful if it changes the leading ones.
inline constexpr double kRivalRange = 0.1;
inline constexpr Index kLeadingRivals = 8;

// How the families of starts share a round. With 32 starts, three rugged tables are missed without local peaks, two
// more without regions, and one small table without rows. With 8, three small ones are missed without directions.
// Posteriors p(x|y) are no family: giving them a ninth of 8 starts raised the misses from five to ten.
inline constexpr double kShareOfLocalPeaks = 8;
inline constexpr double kShareOfRows = 8;
inline constexpr double kShareOfDirections = 8;
inline constexpr double kShareOfRegions = 4;
inline constexpr double kShareOfRandom = 4;
// With no more rows than this, local peaks and regions add a fifth to the time and find nothing more.
inline constexpr Index kFewRows = 128;

// A start is behind if this much work at its pace, and at least this many steps, would not catch up. A sixth of the
// work misses nothing either.
inline constexpr double kWorkForPatience = 6e6;
inline constexpr double kLeastHorizon = 20;
// A sweep this costly takes a fifth of a millisecond for each start. There a shorter horizon saves up to a sixth of the
// time.
inline constexpr double kCostlySweep = 5e6;
inline constexpr double kCostlyHorizon = 8;
// No start is behind in its first steps, while a light group may still be growing unseen. This costs about 5%.
inline constexpr Index kGrace = 3;
// A start is on its way to the trivial point once D(r || p_x) falls below this with its ratio under rho^2. Following it
// there takes a fifth longer on small tables and finds nothing, where the top correlation leads the next by this share
// of rho^2 (1 - rho^2).
inline constexpr double kHomeCost = 0.02;
inline constexpr double kLoneGap = 0.05;

// On a small table, a start has met a peak within this share of the peak's squared distance from the trivial decoder.
// Of 9,900 tables, none is missed at 0.15 either. In single precision it rests once its steps gain less than this share
// of its ratio: ten times more or less takes about as long. One that is still rising after this many steps is handed
// on.
inline constexpr double kSmallMet = 0.02;
inline constexpr double kSmallFineMet = 1e-3;  // in double precision
inline constexpr double kSmallRoughGain = 3e-5;
inline constexpr Index kSmallSteps = 60;
// Nearer to 1 ascents are slow, and the many starts that the full ascent brings to one peak find its top more exactly.
inline constexpr double kSmallHighest = 0.95;

// A local ascent recruits this many rows, then doubles its group up to the largest, with a few steps in between. On
// random graphs 99% of a witness lies on about 25 rows, and the value is then within about 1e-4 of its peak.
inline constexpr Index kFirstRecruits = 8;
inline constexpr Index kLargestGroup = 40;
inline constexpr Index kMostRecruitings = 5;
inline constexpr Index kStepsBetweenRecruits = 3;
// It reads rows of up to this many cells, and in each column the few rows that have the most of their mass there.
inline constexpr Index kLongestRow = 128;
inline constexpr Index kSharers = 12;
inline constexpr float kLeastDevotion = 0.03F;
// Seeds are followed for at least this much work, which covers 8,000 rows of a sparse graph, but for no fewer and no
// more sweeps than these. A tenth of that goes to full ascents: on a random graph the best comes from the first dozen.
inline constexpr double kLocalWork = 3e8;
inline constexpr double kFewestLocalSweeps = 15;
inline constexpr double kMostLocalSweeps = 300;
inline constexpr double kShareOfFullAscents = 0.1;
// Rounds of seeds go on while they change this many leaders, up to this many times the least work. With 16 leaders the
// rugged tables take 1.3 times as long and none gains.
inline constexpr Index kFirstLocalRound = 32;
inline constexpr Index kLocalLeaders = 4;
inline constexpr double kMostLocalWidening = 30;
// Local peaks are given up if their odds are this much below the best's, or after one recruiting, below those of rho^2.
inline constexpr double kLocalRange = 0.25;
inline constexpr double kFirstRange = 0.6;
// For a price, the sweeps for each start wanted. Of 59 solves on sparse tables of 100 to 200 rows, four fall short by
// 1e-5 bits or more without local peaks, and none with them, in 1.4 times the time.
inline constexpr double kLocalSweepsForPrice = 10;
inline constexpr double kMostPriceWidening = 4;
// Two ascents of a price have met within this share of their squared distance from the nearest known decoder. At 0.3,
// frontiers have nearly twice the misses.
inline constexpr double kMetForPrice = 0.15;

// Where the walk mixes slowly, this many starts go on with a preconditioner after a few plain steps. Its shift is in
// multiples of 1 - rho^2. The time for a band then grows little faster than its length.
inline constexpr Index kSmoothStarts = 8;
inline constexpr Index kStepsBeforeSmoothing = 6;
// Each step on a peaked table is a pass over millions of cells, and its factor costs only two of those.
inline constexpr Index kPeakedStepsBeforeSmoothing = 3;
inline constexpr double kShiftInGaps = 4;
// A plain step has this length in the preconditioner's metric, for a start within this many shifts of 1.
inline constexpr double kSmoothDamping = 0.5;
inline constexpr double kSmoothReach = 2;

}  // namespace betastar::threshold_policy
