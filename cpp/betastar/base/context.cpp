#include "betastar/base/context.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "betastar/base/team.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
#define BETASTAR_HAS_MXCSR
#endif

namespace betastar {
namespace {

constexpr double kPollSeconds = 0.05;
constexpr double kSmallestThreadedWork = 3e5;

// When other processes hold the cores, barriers cost more than the threads save. Every call in this process then stays
// serial for a spell, which grows while that keeps happening. No result depends on it.
class Crowding {
 public:
  bool crowded() const { return now() < serial_until_; }

  void record(double seconds_saved) {
    const double balance = std::min(balance_ + seconds_saved, kLargestCredit);
    balance_ = balance < -kToleratedLoss ? 0 : balance;
    if (balance == kLargestCredit) spell_ = kShortestSpell;
    if (balance >= -kToleratedLoss) return;
    serial_until_ = now() + spell_ * std::min(-balance, kLargestCredit);
    spell_ = std::min(2 * spell_, kLongestSpell);
  }

 private:
  static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  static constexpr double kToleratedLoss = 1e-3;  // seconds
  static constexpr double kLargestCredit = 0.02;  // seconds
  static constexpr double kShortestSpell = 0.25;  // multiples of the loss
  static constexpr double kLongestSpell = 32;
  std::atomic<double> balance_ = 0;
  std::atomic<double> spell_ = kShortestSpell;
  std::atomic<double> serial_until_ = 0;
};

Crowding crowding;

// Deals tasks round the workers like cards, so that a repeated loop finds its data in the same core's cache. A worker
// whose hand is empty plays from the others'.
class Deal {
 public:
  // Task 0 is left out, for the caller.
  Deal(Index tasks, int workers) : tasks_(tasks), hands_(workers) {
    for (int worker = 0; worker < workers; ++worker) {
      hands_[worker].next.store(worker == 0 ? workers : worker, std::memory_order_relaxed);
    }
  }

  template <class Play>
  void play_out(int worker, const Play& play) {
    const Index workers = std::ssize(hands_);
    for (Index turn = 0; turn < workers; ++turn) {
      std::atomic<Index>& next = hands_[(worker + turn) % workers].next;
      for (Index task = 0; next < tasks_ && (task = next.fetch_add(workers)) < tasks_;) play(task);
    }
  }

  void abandon() {
    for (Hand& hand : hands_) hand.next = tasks_;
  }

 private:
  struct alignas(kApart) Hand {
    std::atomic<Index> next;
  };
  Index tasks_;
  std::vector<Hand> hands_;
};

}  // namespace

int openmp_threads() {
#ifdef _OPENMP
  return std::min(omp_get_max_threads(), largest_team());
#else
  return 1;
#endif
}

#ifdef BETASTAR_HAS_MXCSR
FlushDenormals::FlushDenormals(bool flush) : saved_mode_(_mm_getcsr()) {
  _MM_SET_FLUSH_ZERO_MODE(flush ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
}
bool FlushDenormals::was_flushing() const { return (saved_mode_ & _MM_FLUSH_ZERO_MASK) != 0; }
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_mode_); }
#else
FlushDenormals::FlushDenormals(bool) {}
bool FlushDenormals::was_flushing() const { return saved_mode_ != 0; }
FlushDenormals::~FlushDenormals() = default;
#endif

Context::Context(int threads, Poll poll, double time_limit)
    : threads_(std::clamp(threads, 1, largest_team())),
      poll_(std::move(poll)),
      time_limit_(time_limit),
      next_poll_(kPollSeconds) {}

void Context::parallel_for(Index tasks, double work, FunctionRef<void(Index, int)> task) {
  if (threads_ > 1 && tasks > 1 && work >= kSmallestThreadedWork && !crowding.crowded()) {
    return run_threaded(tasks, task);
  }
  for (Index index = 0; index < tasks; ++index) {
    task(index, 0);
    unpolled_work_ += work / static_cast<double>(tasks);
    if (unpolled_work_ >= kSmallestThreadedWork) checkpoint();
  }
}

void Context::run_threaded(Index tasks, FunctionRef<void(Index, int)> task) {
  const int team = static_cast<int>(std::min<Index>(threads_, tasks));
  Deal deal(tasks, team);
  std::exception_ptr failure;
  std::mutex failure_lock;
  Index own_tasks = 0;
  double own_seconds = 0;
  const double begin = elapsed();

  run_team(team, threads_, [&](int worker) {
    const FlushDenormals flush;
    const double started = worker == 0 ? elapsed() : 0;
    Index done = 0;
    const auto play = [&](Index index) {
      task(index, worker);
      ++done;
      if (worker == 0) checkpoint();
    };
    try {
      if (worker == 0) play(0);
      deal.play_out(worker, play);
    } catch (...) {
      const std::scoped_lock guard(failure_lock);
      failure = std::current_exception();
      deal.abandon();
    }
    if (worker == 0) {
      own_tasks = done;
      own_seconds = elapsed() - started;
    }
  });
  if (failure) std::rethrow_exception(failure);

  crowding.record(own_seconds * static_cast<double>(tasks) / static_cast<double>(own_tasks) - (elapsed() - begin));
}

void Context::parallel_jobs(Index jobs, FunctionRef<void(Index, Context&)> job) {
  struct Abandoned : std::exception {};
  std::atomic<Index> next_job = 0;
  std::atomic<int> running = 0;
  std::atomic<bool> abandoned = false;
  const std::thread::id caller = std::this_thread::get_id();
  const auto poll = [&](double) {
    if (abandoned) throw Abandoned();
    if (std::this_thread::get_id() == caller) checkpoint();
  };
  const auto work = [&](Index, int) {
    try {
      ++running;
      for (Index index = next_job++; index < jobs; index = next_job++) {
        poll(0);
        Context own(1, poll, time_limit_ - elapsed());
        job(index, own);
      }
      --running;
      // Only the caller's thread can hear Ctrl-C, so it keeps listening while others finish.
      while (running > 0 && std::this_thread::get_id() == caller) {
        poll(0);
        std::this_thread::yield();
      }
    } catch (const Abandoned&) {
      return;
    } catch (...) {
      abandoned = true;
      throw;
    }
  };
  if (threads_ > 1 && jobs > 1) return run_threaded(std::min<Index>(threads_, jobs), work);
  work(0, 0);
}

void Context::checkpoint() {
  unpolled_work_ = 0;
  if (!poll_ || elapsed() < next_poll_) return;
  const FlushDenormals callers_mode(flush_.was_flushing());
  poll_(progress_);
  next_poll_ = elapsed() + kPollSeconds;
}

bool Context::out_of_time() const { return time_limit_ < kInfinity && elapsed() >= time_limit_; }

}  // namespace betastar
