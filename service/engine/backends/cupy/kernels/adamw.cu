#include "threads.cuh"

struct State {
  Tensor param, average, squares;
};

// A moving average's factors. The host subtracts in float64: 1 - 0.999f has lost ten bits.
struct Blend {
  float of_old, of_new;

  __device__ float operator()(float old, float value) const { return of_old * old + of_new * value; }
};

// `rate` and `root_correction` undo the start at zero of the first and the second moment.
KERNEL adamw(State old, Tensor grad, float sign, Blend first, Blend second, float rate, float root_correction,
             float epsilon, float decay, State next, i64 count) {
  for_each(count, [&](i64 i) {
    const float g = sign * grad[i], average = first(old.average[i], g), squares = second(old.squares[i], g * g);
    next.param.store(i, old.param[i] * decay - rate * (average / (sqrtf(squares) / root_correction + epsilon)));
    next.average.store(i, average);
    next.squares.store(i, squares);
  });
}
