/* One result of an op that runs along a line of values, which lie `stride` apart. */
#ifndef ML_LINES_H
#define ML_LINES_H

#include "scalar.h"

/* Where line `n` starts, in a tensor that is seen as [outer][size][inner]. */
ML_FUNCTION int32_t ml_line_start(int32_t n, int32_t size, int32_t inner) {
    return n / inner * size * inner + n % inner;
}

ML_FUNCTION float ml_line_sum(const float *x, int32_t size, int32_t stride) {
    float total = x[0];
    ML_AHEAD(32) for (int32_t k = 1; k < size; k++) {
        total += x[k * stride];
    }
    return total;
}

ML_FUNCTION float ml_line_mean(const float *x, int32_t size, int32_t stride) {
    return ml_over(ml_line_sum(x, size, stride), (float)size);
}

ML_FUNCTION float ml_line_max(const float *x, int32_t size, int32_t stride) {
    float most = x[0];
    ML_AHEAD(32) for (int32_t k = 1; k < size; k++) {
        most = x[k * stride] > most ? x[k * stride] : most;
    }
    return most;
}

ML_FUNCTION float ml_line_argmax(const float *x, int32_t size, int32_t stride) {
    float most = x[0];
    int32_t best = 0;
    ML_AHEAD(32) for (int32_t k = 1; k < size; k++) {
        best = x[k * stride] > most ? k : best;
        most = x[k * stride] > most ? x[k * stride] : most;
    }
    return (float)best;
}

/* `y` may be `x`. */
ML_FUNCTION void ml_line_softmax(const float *x, int32_t size, int32_t stride, float *y, int32_t y_stride) {
    const float most = ml_line_max(x, size, stride);
    float total;
    ML_AHEAD(32) for (int32_t k = 0; k < size; k++) {
        y[k * y_stride] = ml_exp(x[k * stride] - most);
    }
    total = ml_line_sum(y, size, y_stride);
    ML_AHEAD(32) for (int32_t k = 0; k < size; k++) {
        y[k * y_stride] = ml_over(y[k * y_stride], total);
    }
}

/* An index that is out of range takes the nearest row. */
ML_FUNCTION int32_t ml_nearest_row(float index, int32_t rows) {
    return index >= (float)rows ? rows - 1 : index > 0.0f ? (int32_t)index : 0;
}

/* The next state of a recurrent unit. `a` has its gates from the input, and `b` from the state. */

ML_FUNCTION float ml_rnn_unit(const float *a, const float *b, int32_t stride, float state, float *memory) {
    (void)stride, (void)state, (void)memory;
    return ml_tanh(a[0] + b[0]);
}

ML_FUNCTION float ml_gru_unit(const float *a, const float *b, int32_t stride, float state, float *memory) {
    const float reset = ml_sigmoid(a[0] + b[0]), update = ml_sigmoid(a[stride] + b[stride]);
    const float offered = ml_tanh(a[2 * stride] + ml_times(reset, b[2 * stride]));
    (void)memory;
    return ml_times(1.0f - update, offered) + ml_times(update, state);
}

ML_FUNCTION float ml_lstm_unit(const float *a, const float *b, int32_t stride, float state, float *memory) {
    const float admit = ml_sigmoid(a[0] + b[0]), keep = ml_sigmoid(a[stride] + b[stride]);
    const float offered = ml_tanh(a[2 * stride] + b[2 * stride]), show = ml_sigmoid(a[3 * stride] + b[3 * stride]);
    (void)state;
    *memory = ml_times(keep, *memory) + ml_times(admit, offered);
    return ml_times(show, ml_tanh(*memory));
}

#endif
