/* The shape of a convolution, a dense layer or a pooling. Images have their channels last.
 *
 * Each layer passes a constant shape to an inlined kernel, so the compiler keeps only what it needs.
 */
#ifndef ML_WINDOW_H
#define ML_WINDOW_H

#include "vector.h"

enum { ML_RELU = 1, ML_RELU6 };

typedef struct {
    int32_t height, width, depth;
    int32_t out_height, out_width, channels;
    int32_t kernel_height, kernel_width, stride_y, stride_x, dilation_y, dilation_x;
    int32_t top, left, is_padded;
    int32_t groups, has_residual, activation;
    const float *zeros; /* what a padded cell holds */
} ml_window;

ML_INLINE int32_t ml_least(int32_t a, int32_t b) { return a < b ? a : b; }

ML_INLINE int ml_is_inside(const ml_window s, int32_t y, int32_t x) {
    return !s.is_padded || ((uint32_t)y < (uint32_t)s.height && (uint32_t)x < (uint32_t)s.width);
}

/* Adds the residual, applies the activation, and stores `count` results at y[at]. */
ML_INLINE void ml_finish(const ml_window s, ml_vector v, const float *residual, float *y,
                         int32_t at, int32_t count) {
    if (s.has_residual) {
        v = ml_add(v, ml_load(residual + at, count));
    }
    if (s.activation) {
        v = ml_max(v, ml_splat(0.0f));
    }
    if (s.activation == ML_RELU6) {
        v = ml_min(v, ml_splat(6.0f));
    }
    ml_store(y + at, v, count);
}

#endif
