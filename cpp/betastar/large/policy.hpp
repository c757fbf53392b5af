// How the large-alphabet search spends its effort. Costs are in the units of sweep_cost. The measurements are
// one-thread times and objectives in bits, on the newsgroups' words (beta 0.083), documents (0.3) and bigrams (0.36 or
// 0.55), and on a dense 30,000 x 30 table (0.04).
#pragma once

#include "betastar/base/types.hpp"

namespace betastar::large_policy {

// The default tolerance rises as the fourth power of the stored cells, up to this share of the objective and 1e-4 bits.
inline constexpr double kLoosestShare = 1e-4;
inline constexpr double kLoosestTolerance = 6.9e-5;
inline constexpr double kCellsForLoosest = 1.5e5;
// It also rises as the cube of the work spent on one beta, to the same limit at this much, which is a few seconds. On a
// 4-regular graph of 5,000 nodes at beta 0.8, rounds were still gaining 1e-7 after three minutes.
inline constexpr double kWorkForLoosest = 1e11;
// On an adaptive frontier it starts at this share of the resolution, within the same limit. On 10,000 rows of three
// columns that halves the time of the points with over 256 clusters, and loses about 1e-5 bits at each.
inline constexpr double kShareOfResolution = 0.03;
inline constexpr double kBirthToUpdateTime = 2;  // for the same nominal work

// Where clusters drift along a continuum, new ones gain more than further updates do.
inline constexpr Index kMostUpdatesInRound = 300;

// Where most cells are empty, a dense state is kept only while an update costs this, or it has this few clusters. On a
// 700 x 4,100 table whose optimum has 700 clusters, the dense search took 3 s and this one 0.01 s.
inline constexpr double kDenseUpdateCost = 3e7;
inline constexpr double kLeastDenseClusters = 32;
// A table stays dense if a cluster for every row costs no more than this. On three such tables of 300 to 400 rows, this
// search was five times quicker, but ended up to 6e-5 bits lower.
inline constexpr double kSmallTableUpdateCost = 2e8;

// The gap is this many tolerances, plus the last round's gain and an estimate of what truncation loses. A tolerance
// under half the loosest counts as that, since groups worth so much have been missed at any tolerance.
inline constexpr double kGapPerTolerance = 3;

// The answer lists the rows of a broad cluster down to masses this many times lighter than a group's.
inline constexpr double kBroadFineness = 100;

// A row is left out of a group where that loses less than this share of the tolerance, spread over the rows by their
// cost. Against 0.3, a share of 2 halved the time, and lost 1e-4 on the words and 7e-4 on the dense table.
inline constexpr double kTruncatedShare = 0.2;

// Where few members are near that limit, it rises by up to this factor, until what is left out is about the tolerance.
inline constexpr double kMostTruncationRise = 100;

// As shares of the cost of a dense column. A group costs about twice its updates, since its members are also reviewed,
// and the distance between the two keeps a cluster from changing kind by turns.
inline constexpr double kPromotionCost = 0.7;
inline constexpr double kDemotionCost = 0.25;

// Updates stop once a few gain less than this share of the tolerance, or of the last round's gain.
inline constexpr double kFinalGain = 0.1;
inline constexpr double kRoughGain = 0.02;

// The first round's births may cost this many updates, and each fruitful round's this much more than the last.
inline constexpr double kFirstBirthWork = 30;
inline constexpr double kBirthWorkGrowth = 2;

// The same for births from random starts, whose work grows only while they gain more than the others. A small table
// gets many passes at once, up to the work that takes about 30 ms. Without random starts, a 40 x 40 grid at beta 0.6
// ended 7e-3 bits lower, and a band of 3,000 rows at 0.9 ended 2e-2 lower.
inline constexpr double kFirstRandomWork = 3;
inline constexpr double kMostRandomWork = 128;
inline constexpr double kSmallTablePasses = 1000;
inline constexpr double kSmallTableWork = 1e9;

// Seeds are ranked by a guess at log c, in which rows of overlap o lie this times (1 - o) log n from the mean of n.
// After three rounds on the words, 0.7, 1.2 and 2 reached 0.32349, 0.32362 and 0.32364, and the documents did best
// at 1.2.
inline constexpr double kDivergencePerDistance = 1.2;
// The weight in that rank of the log of a seed's mass over its cost. 0.1 beat 0.3 by 7e-5 on the words and lost by 4e-5
// on the bigrams; 0.8 was worse on all three text tables.
inline constexpr double kMassFavour = 0.15;
// A start with a lower log c is dropped before it recruits. Recruiting for every start took 1.6 to 2.1 times as long
// for the same objective, and a floor of -0.3 lost 8e-5 on the words.
inline constexpr double kLeastStartingLogC = -1;

// A new group tries rows that cost up to this many times itself; reviews find the rest. With no limit the bigrams'
// births at beta 0.85 took 8 s for 0.4 s. At 10 the objectives were the same to 5e-6.
inline constexpr double kRecruitingWork = 30;

// The heaviest groups and lone rows that start a search over all rows. Without them, a cluster that gains 1e-3 on the
// bigrams was found in the fifth round and not in the first.
inline constexpr Index kHeavyStarts = 16;

// Targets.

// Beta moves while that would gain this share of the objective before the first round, with so many updates for each
// move, and this share of the tolerance later. If it moves by more than the last after the rounds end, they go on.
inline constexpr double kRoughApproach = 1e-3;
inline constexpr Index kUpdatesInApproach = 4;
inline constexpr double kFineApproach = 0.005;
inline constexpr double kSettledMove = 0.01;
// After so many rounds with such a move, the target is left to the hull. On a nearly straight stretch of a random
// sparse table the rate lags behind beta and then collapses, again and again.
inline constexpr Index kMostUnsettledRounds = 4;

}  // namespace betastar::large_policy
