// Runs the threads of a CUDA kernel on the host. Each thread of a block is a fiber, so shuffles, barriers and shared
// memory work, and the reductions that run here are the ones that run on a card.
//
// A thread runs until it must wait, and a warp until its next barrier, first to last in even blocks and last to first
// in odd ones. So a missing barrier gives a wrong answer, and threads that disagree on where to wait are reported.
//
// No sanitiser instruments this file. ThreadSanitizer is told of each fiber, and that only a barrier, the end of a
// block and the ends of a launch order them. Even and odd blocks have fibers of their own, and so race with each other.
#include <sys/mman.h>
#include <ucontext.h>

extern "C" {
struct Index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
}

namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024, WITHOUT_SYNCHRONISING = 1;
constexpr unsigned STACK_BYTES = 1 << 18;

enum State { DONE, AT_SHUFFLE, AT_BARRIER };
using Entry = void (*)(void**);

struct Fiber {
  void* context[5];
  void* in_sanitiser;
};

struct Thread : Fiber {
  char* stack;
  State state;
  unsigned shuffles;
  float offered[2];
};

struct Block {
  Thread threads[MOST_THREADS];
  unsigned started, rounds;
  Entry entry;
  // Two, since a thread may reach the next barrier before another has left the last.
  long barriers[2];

  void* next_barrier() { return &barriers[rounds % 2]; }
  void* last_barrier() { return &barriers[(rounds + 1) % 2]; }
} by_parity[2], *block;

Fiber scheduler;
void** arguments;

void acquire(void* barrier) { if (__tsan_acquire) __tsan_acquire(barrier); }
void release(void* barrier) { if (__tsan_release) __tsan_release(barrier); }
void announce(Fiber& next) {
  if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(next.in_sanitiser, WITHOUT_SYNCHRONISING);
}

// swapcontext makes a system call, so it only starts the fibers. GCC wants these two apart, and not inlined.
[[gnu::noipa]] void jump(Fiber& to) { __builtin_longjmp(to.context, 1); }
[[gnu::noipa]] void switch_fiber(Fiber& from, Fiber& to) {
  announce(to);
  if (!__builtin_setjmp(from.context)) jump(to);
}

void wait(State state) {
  Thread& self = block->threads[threadIdx.x];
  self.state = state;
  if (state != AT_SHUFFLE) release(block->next_barrier());
  switch_fiber(self, scheduler);
  if (state != AT_SHUFFLE) acquire(block->last_barrier());
}

void thread_main() {
  for (;;) {
    wait(DONE);
    block->threads[threadIdx.x].shuffles = 0;
    block->entry(arguments);
  }
}

[[gnu::noipa]] void start(unsigned number) {
  Thread& thread = block->threads[number];
  if (!thread.stack) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    thread.stack = static_cast<char*>(mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0));
    if (__tsan_create_fiber) thread.in_sanitiser = __tsan_create_fiber(0);
  }
  static ucontext_t context;
  getcontext(&context);
  // Stacks that end at different offsets spread over the cache.
  context.uc_stack = {.ss_sp = thread.stack, .ss_size = STACK_BYTES - number % 64 * 320};
  makecontext(&context, thread_main, 0);
  threadIdx.x = number;
  announce(thread);
  if (!__builtin_setjmp(scheduler.context)) setcontext(&context);
}

bool agree(unsigned first, unsigned count) {
  for (unsigned i = first; i < first + count; i++)
    if (block->threads[i].state != block->threads[first].state) return false;
  return true;
}

bool run_block() {
  auto nth = [](unsigned i, unsigned count) { return blockIdx.x % 2 ? count - 1 - i : i; };
  while (block->started < blockDim.x) start(block->started++);
  do {
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++) {
      const unsigned first = nth(warp, blockDim.x / WARP) * WARP;
      do {
        for (unsigned lane = 0; lane < WARP; lane++) {
          threadIdx.x = first + nth(lane, WARP);
          switch_fiber(scheduler, block->threads[threadIdx.x]);
        }
        if (!agree(first, WARP)) return false;
      } while (block->threads[first].state == AT_SHUFFLE);
    }
    if (!agree(0, blockDim.x)) return false;
    block->rounds++;
  } while (block->threads[0].state == AT_BARRIER);
  return true;
}

}  // namespace

// Runs the blocks in the given order. Gives 0 if the threads of one diverged at a shuffle or a barrier.
extern "C" int launch(Entry even, Entry odd, void** values, const unsigned* order, unsigned blocks, unsigned threads) {
  by_parity[0].entry = even, by_parity[1].entry = odd;
  arguments = values;
  gridDim.x = blocks, blockDim.x = threads;
  if (__tsan_get_current_fiber) scheduler.in_sanitiser = __tsan_get_current_fiber();
  for (Block& each : by_parity) release(each.last_barrier());
  for (unsigned i = 0; i < blocks; i++) {
    blockIdx.x = order[i];
    block = &by_parity[blockIdx.x % 2];
    if (!run_block()) {
      block->started = 0;  // Its fibers are stuck inside the kernel.
      return 0;
    }
  }
  for (Block& each : by_parity) acquire(each.last_barrier());
  return 1;
}

extern "C" void __syncthreads() { wait(AT_BARRIER); }

extern "C" float __shfl_xor_sync(unsigned, float value, int distance) {
  Thread& self = block->threads[threadIdx.x];
  const unsigned slot = self.shuffles++ % 2;  // The partner may offer its next value before this thread has read.
  self.offered[slot] = value;
  wait(AT_SHUFFLE);
  return block->threads[threadIdx.x ^ distance].offered[slot];
}
