// A calling thread never opens an OpenMP region itself. GCC's runtime keeps a pool for each thread that opens one, and
// after a fork the child hangs on the pool of the thread that forked. That runtime may be shared with another library,
// and may be too old to release a pool (PyTorch 2.4 to 2.6 load such a copy). So regions are opened by a leader thread
// of our own, whose pool nobody else touches and which a child simply forgets.
//
// The leader opens one region, which lasts as long as the team. A region for each loop would wait for its slowest
// thread to wake, and GCC's runtime ends and starts threads whenever a region's size differs from the last one's.
#include "betastar/base/team.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif

namespace betastar {
namespace {

std::vector<int> worker_cores;

void move_to_worker_cores() {
#ifdef __linux__
  if (worker_cores.empty()) return;
  cpu_set_t cores{};
  for (const int core : worker_cores) CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof(cores), &cores);  // if refused, the worker stays where it is
#endif
}

// Waking a thread takes about as long as a small region, so a waiting one stays awake through a short serial step.
std::chrono::microseconds time_awake() {
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  const bool passive = policy != nullptr && (policy[0] == 'p' || policy[0] == 'P');
  return std::chrono::microseconds(passive ? 0 : 2000);
}

// Leaves the core's resources to its other hardware thread for a moment.
void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Where one thread waits for a condition on atomics. Whoever makes that true then calls `wake`.
class Waiter {
 public:
  void await(FunctionRef<bool()> ready) {
    constexpr int kChecksPerYield = 64;
    const auto sleep_at = std::chrono::steady_clock::now() + time_awake_;
    do {
      for (int check = 0; check < kChecksPerYield; ++check, relax()) {
        if (ready()) return;
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < sleep_at);
    std::unique_lock guard(lock_);
    asleep_ = true;
    woken_.wait(guard, ready);
    asleep_ = false;
  }

  void wake() {
    if (!asleep_) return;
    {
      const std::scoped_lock until_it_waits(lock_);
    }
    woken_.notify_one();
  }

 private:
  const std::chrono::microseconds time_awake_ = time_awake();
  std::atomic<bool> asleep_ = false;
  std::mutex lock_;
  std::condition_variable woken_;
};

class Team {
 public:
  explicit Team(int size) : seats_(size) {
    seats_[0].waiter.await([&] { return seated_.load(); });
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    work_ = nullptr;
    make_offer(size());
    leader_.join();
  }

  int size() const { return static_cast<int>(seats_.size()); }

  void run(int workers, FunctionRef<void(int)> work) {
    work_ = &work;
    Offer offer = make_offer(workers);
    work(0);
    offer.open = 0;
    offer_ = offer;
    const auto at_work = [](const Seat& seat) { return seat.at_work.load(); };
    seats_[0].waiter.await([&] { return std::none_of(seats_.begin() + 1, seats_.begin() + workers, at_work); });
  }

 private:
  struct alignas(8) Offer {
    std::uint32_t number;
    std::uint16_t workers;
    std::uint16_t open;
    bool operator==(const Offer&) const = default;
  };
  struct Seat {
    alignas(kApart) Waiter waiter;
    alignas(kApart) std::atomic<bool> at_work = false;
  };

  Offer make_offer(int workers) {
    const Offer offer{offer_.load().number + 1, static_cast<std::uint16_t>(workers), 1};
    offer_ = offer;
    seats_[1].waiter.wake();
    return offer;
  }

  void lead() {
#ifdef _OPENMP
#pragma omp parallel num_threads(size() - 1)
    {
      move_to_worker_cores();
#pragma omp barrier
      serve(omp_get_thread_num() + 1);  // if OpenMP grants fewer threads, the last seats stay empty
    }
#endif
  }

  void serve(int worker) {
    if (worker == 1) {
      seated_ = true;
      seats_[0].waiter.wake();
    }
    Seat& seat = seats_[worker];
    for (Offer offer{};;) {
      seat.waiter.await([&, last = offer.number] {
        offer = offer_;
        return offer.number != last && worker < offer.workers;
      });
      // Each wakes two more, so that the caller pays for one only.
      for (int next = 2 * worker; next < std::min<int>(2 * worker + 2, offer.workers); ++next)
        seats_[next].waiter.wake();
      if (offer.open == 0) continue;
      // Either the caller sees this and waits, or the offer is seen to be closed.
      seat.at_work = true;
      if (offer_.load() == offer) {
        if (work_ == nullptr) return;
        (*work_)(worker);
      }
      seat.at_work = false;
      seats_[0].waiter.wake();
    }
  }

  std::vector<Seat> seats_;  // the first is the caller's
  std::atomic<bool> seated_ = false;
  alignas(kApart) std::atomic<Offer> offer_ = Offer{};
  const FunctionRef<void(int)>* work_ = nullptr;  // none ends the threads
  std::thread leader_{[this] { lead(); }};        // last, as it uses the others
};

// Empty while the team is at work, so a call from inside a progress function gets another.
thread_local std::unique_ptr<Team> idle_team;

#ifndef _WIN32
// A forked child has the object but not its threads, so it cannot even destroy it.
void forget_team() noexcept { [[maybe_unused]] const Team* lost = idle_team.release(); }
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, forget_team);
#endif

}  // namespace

int largest_team() {
#ifdef _OPENMP
  return omp_get_thread_limit();
#else
  return 1;
#endif
}

void add_worker_core(int core) { worker_cores.push_back(core); }

void run_team(int size, int most, FunctionRef<void(int)> work) {
  std::unique_ptr<Team> team = std::move(idle_team);
  if (!team || team->size() < size) {
    team.reset();
    team = std::make_unique<Team>(std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(size))), most));
  }
  team->run(size, work);
  idle_team = std::move(team);
}

}  // namespace betastar
