/* Ops along one axis, seen as [outer][size][inner]; lookups; and recurrent cells. */
#ifndef ML_TENSORS_H
#define ML_TENSORS_H

#include "scalar.h"

static inline int32_t ml_largest(const float *x, int32_t size, int32_t stride) {
    int32_t best = 0;
    for (int32_t k = 1; k < size; k++) {
        best = x[k * stride] > x[best * stride] ? k : best;
    }
    return best;
}

static inline float ml_total(const float *x, int32_t size, int32_t stride) {
    float total = x[0];
    for (int32_t k = 1; k < size; k++) {
        total += x[k * stride];
    }
    return total;
}

/* `y` may be `x`. */
static inline void ml_softmax(int32_t outer, int32_t size, int32_t inner, const float *x, float *y) {
    for (int32_t n = 0; n < outer * inner; n++) {
        const int32_t first = n / inner * size * inner + n % inner;
        const float most = x[first + ml_largest(x + first, size, inner) * inner];
        float total;
        for (int32_t k = 0; k < size; k++) {
            y[first + k * inner] = ml_exp(x[first + k * inner] - most);
        }
        total = ml_total(y + first, size, inner);
        for (int32_t k = 0; k < size; k++) {
            y[first + k * inner] /= total;
        }
    }
}

#define ML_DEFINE_REDUCTION(name, result)                                                       \
    static inline void name(int32_t outer, int32_t size, int32_t inner, const float *x, float *y) { \
        for (int32_t n = 0; n < outer * inner; n++) {                                           \
            const float *line = x + n / inner * size * inner + n % inner;                       \
            y[n] = (result);                                                                    \
        }                                                                                       \
    }
ML_DEFINE_REDUCTION(ml_reduce_sum, ml_total(line, size, inner))
ML_DEFINE_REDUCTION(ml_reduce_mean, ml_total(line, size, inner) / (float)size)
ML_DEFINE_REDUCTION(ml_reduce_max, line[ml_largest(line, size, inner) * inner])
ML_DEFINE_REDUCTION(ml_reduce_argmax, (float)ml_largest(line, size, inner))

static inline void ml_matmul(int32_t count, int32_t rows, int32_t depth, int32_t columns,
                             const float *a, const float *b, float *y) {
    for (int32_t row = 0; row < count * rows; row++, a += depth, y += columns) {
        const float *right = b + row / rows * depth * columns;
        for (int32_t j = 0; j < columns; j++) {
            y[j] = 0.0f;
        }
        for (int32_t k = 0; k < depth; k++) {
            for (int32_t j = 0; j < columns; j++) {
                y[j] = ml_fma(a[k], right[k * columns + j], y[j]);
            }
        }
    }
}

/* An index that is out of range takes the nearest row. */
static inline void ml_gather(int32_t count, int32_t rows, int32_t width, const float *x,
                             const float *table, float *y) {
    for (int32_t n = 0; n < count; n++) {
        const int32_t row = x[n] >= (float)rows ? rows - 1 : x[n] > 0.0f ? (int32_t)x[n] : 0;
        memcpy(y + n * width, table + row * width, (size_t)width * sizeof *y);
    }
}

static inline void ml_one_hot(int32_t count, int32_t size, const float *x, float *y) {
    for (int32_t n = 0; n < count * size; n++) {
        y[n] = x[n / size] == (float)(n % size) ? 1.0f : 0.0f;
    }
}

/* `state` is followed by the memory, the gates from the input, and the gates from the state. */

static inline void ml_rnn_cell(int32_t units, float *state, float *y) {
    const float *a = state + 2 * units, *b = a + units;
    for (int32_t u = 0; u < units; u++) {
        y[u] = state[u] = ml_tanh(a[u] + b[u]);
    }
}

static inline void ml_gru_cell(int32_t units, float *state, float *y) {
    for (int32_t u = 0; u < units; u++) {
        const float *a = state + 2 * units + u, *b = a + 3 * units;
        const float reset = ml_sigmoid(a[0] + b[0]), update = ml_sigmoid(a[units] + b[units]);
        const float offered = ml_tanh(a[2 * units] + reset * b[2 * units]);
        y[u] = state[u] = (1.0f - update) * offered + update * state[u];
    }
}

static inline void ml_lstm_cell(int32_t units, float *state, float *y) {
    float *memory = state + units;
    for (int32_t u = 0; u < units; u++) {
        const float *a = state + 2 * units + u, *b = a + 4 * units;
        const float admit = ml_sigmoid(a[0] + b[0]), keep = ml_sigmoid(a[units] + b[units]);
        memory[u] = keep * memory[u] + admit * ml_tanh(a[2 * units] + b[2 * units]);
        y[u] = state[u] = ml_sigmoid(a[3 * units] + b[3 * units]) * ml_tanh(memory[u]);
    }
}

#endif
