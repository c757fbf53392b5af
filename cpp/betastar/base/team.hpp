// The threads that work beside a calling thread.
#pragma once

#include "betastar/base/types.hpp"

namespace betastar {

// Bytes between what different threads write. Processors fetch cache lines in pairs.
inline constexpr int kApart = 128;

// The largest team: OMP_THREAD_LIMIT, or 1 in a build without OpenMP.
int largest_team();

// If any cores are added, workers may run on all of them, wherever OpenMP binds its threads (Linux). Add them before
// the first team runs.
void add_worker_core(int core);

// Calls work(0) on this thread, and offers work(1) to work(size - 1) to others until that returns. It waits only for
// those that began, so work(0) must do whatever nobody else takes. `work` must not throw. The team may start more
// threads than it needs now, up to `most` in all.
void run_team(int size, int most, FunctionRef<void(int)> work);

}  // namespace betastar
