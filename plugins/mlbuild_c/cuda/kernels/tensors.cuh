/* Ops along one axis, seen as [outer][size][inner]; lookups; and recurrent cells. */
#ifndef ML_TENSORS_CUH
#define ML_TENSORS_CUH

#include "launch.cuh"
#include "lines.h"

/* A thread takes a whole line, which is short. `y` may be `x`. */
template <int32_t size, int32_t inner>
ML_KERNEL ml_softmax(uint32_t threads, const float *x, float *y) {
    ML_THREAD(i, threads);
    const int32_t first = ml_line_start((int32_t)i, size, inner);
    float line[size];
    ml_line_softmax(x + first, size, inner, line, 1);
    ML_AHEAD(size) for (int32_t k = 0; k < size; k++) {
        y[first + k * inner] = line[k];
    }
}

#define ML_DEFINE_REDUCTION(name, of_line)                                       \
    template <int32_t size, int32_t inner>                                       \
    ML_KERNEL name(uint32_t threads, const float *x, float *y) {                 \
        ML_THREAD(i, threads);                                                   \
        y[i] = of_line(x + ml_line_start((int32_t)i, size, inner), size, inner); \
    }
ML_DEFINE_REDUCTION(ml_reduce_sum, ml_line_sum)
ML_DEFINE_REDUCTION(ml_reduce_mean, ml_line_mean)
ML_DEFINE_REDUCTION(ml_reduce_max, ml_line_max)
ML_DEFINE_REDUCTION(ml_reduce_argmax, ml_line_argmax)

template <int32_t rows, int32_t depth, int32_t columns>
ML_KERNEL ml_matmul(uint32_t threads, const float *a, const float *b, float *y) {
    ML_THREAD(i, threads);
    const uint32_t row = i / columns;
    float sum = 0.0f;
    a += row * depth;
    b += row / rows * depth * columns + i % columns;
    ML_AHEAD(32) for (int32_t k = 0; k < depth; k++) {
        sum = ml_fma(a[k], b[k * columns], sum);
    }
    y[i] = sum;
}

template <int32_t rows, int32_t width>
ML_KERNEL ml_gather(uint32_t threads, const float *x, const float *table, float *y) {
    ML_THREAD(i, threads);
    y[i] = table[ml_nearest_row(x[i / width], rows) * width + i % width];
}

template <int32_t size>
ML_KERNEL ml_one_hot(uint32_t threads, const float *x, float *y) {
    ML_THREAD(i, threads);
    y[i] = x[i / size] == (float)(i % size) ? 1.0f : 0.0f;
}

constexpr int32_t ML_RNN = 1, ML_GRU = 3, ML_LSTM = 4; /* their numbers of gates */

/* One time of a recurrent layer. `from_input` has the gates of all times, and `from_state` of this one. */
template <int32_t gates, int32_t units, int32_t times>
ML_KERNEL ml_cell(uint32_t threads, int32_t time, const float *from_input, const float *from_state, float *state,
                  float *memory, float *y) {
    ML_THREAD(i, threads);
    const uint32_t sample = i / units, unit = i % units, row = sample * times + (uint32_t)time;
    const float *a = from_input + row * gates * units + unit, *b = from_state + sample * gates * units + unit;
    y[row * units + unit] = state[i] = gates == ML_RNN   ? ml_rnn_unit(a, b, units, state[i], memory + i)
                                       : gates == ML_GRU ? ml_gru_unit(a, b, units, state[i], memory + i)
                                                         : ml_lstm_unit(a, b, units, state[i], memory + i);
}

#endif
