/* Convolutions and dense layers. A result is its bias, plus its products in the order
 * kernel row, kernel column, input channel.
 */
#ifndef ML_CONV_H
#define ML_CONV_H

#include "window.h"

enum { ML_PANEL = 64 }; /* output channels whose weights lie together */

/* `rows` pixels from `pixel`, by `count` channels of one group from `column`. */
ML_INLINE void ml_conv_tile(const ml_window s, const int32_t rows, const int32_t count,
                            int32_t pixel, int32_t group, int32_t column, const float *x,
                            const float *weights, const float *residual, float *y) {
    const int32_t depth = s.depth / s.groups, channels = s.channels / s.groups;
    const int32_t products = s.kernel_height * s.kernel_width * depth;
    const int32_t vectors = (count + ML_LANES - 1) / ML_LANES;
    const int32_t panel = column / ML_PANEL * ML_PANEL;
    const int32_t panel_width = ml_least(ML_PANEL, channels - panel);
    /* With nothing between the cells of a kernel row, the row is one run of inputs. */
    const int is_one_run = !s.is_padded && s.groups == 1 && s.dilation_x == 1;
    const int32_t run = is_one_run ? s.kernel_width * depth : depth;
    const float *bias = weights + group * channels * (products + 1);
    const float *w = bias + channels + panel * products + (column - panel);
    ml_vector sums[ML_ROWS][ML_WIDE];
    int32_t top[ML_ROWS], left[ML_ROWS];

    ML_UNROLL for (int32_t r = 0; r < rows; r++) {
        top[r] = (pixel + r) / s.out_width * s.stride_y - s.top;
        left[r] = (pixel + r) % s.out_width * s.stride_x - s.left;
        ML_UNROLL for (int32_t v = 0; v < vectors; v++) {
            sums[r][v] = ml_load(bias + column + v * ML_LANES, ML_LANES);
        }
    }
    for (int32_t ky = 0; ky < s.kernel_height; ky++) {
        for (int32_t kx = 0; kx < (is_one_run ? 1 : s.kernel_width); kx++) {
            const float *in[ML_ROWS];
            ML_UNROLL for (int32_t r = 0; r < rows; r++) {
                const int32_t iy = top[r] + ky * s.dilation_y, ix = left[r] + kx * s.dilation_x;
                in[r] = ml_is_inside(s, iy, ix) ? x + (iy * s.width + ix) * s.depth + group * depth
                                                : s.zeros;
            }
            for (int32_t k = 0; k < run; k++, w += panel_width) {
                ML_UNROLL for (int32_t r = 0; r < rows; r++) {
                    const ml_vector value = ml_splat(in[r][k]);
                    ML_UNROLL for (int32_t v = 0; v < vectors; v++) {
                        const ml_vector weight = ml_load(w + v * ML_LANES, ML_LANES);
                        sums[r][v] = ml_multiply_add(value, weight, sums[r][v]);
                    }
                }
            }
        }
    }
    ML_UNROLL for (int32_t r = 0; r < rows; r++) {
        ML_UNROLL for (int32_t v = 0; v < vectors; v++) {
            const int32_t at = (pixel + r) * s.channels + group * channels + column + v * ML_LANES;
            ml_finish(s, sums[r][v], residual, y, at, count - v * ML_LANES);
        }
    }
}

/* All pixels, for `count` channels. The last tile overlaps the one before rather than be short. */
ML_INLINE void ml_conv_columns(const ml_window s, const int32_t count, int32_t group,
                               int32_t column, const float *x, const float *weights,
                               const float *residual, float *y) {
    const int32_t pixels = s.out_height * s.out_width, rows = ml_least(ML_ROWS, pixels);
    for (int32_t pixel = 0; pixel < pixels; pixel += rows) {
        const int32_t first = ml_least(pixel, pixels - rows);
        ml_conv_tile(s, rows, count, first, group, column, x, weights, residual, y);
    }
}

ML_INLINE void ml_conv(const ml_window s, const float *x, const float *weights,
                       const float *residual, float *y) {
    const int32_t channels = s.channels / s.groups;
    const int32_t step = ML_LANES * (s.out_height * s.out_width == 1 ? ML_WIDE : ML_VECTORS);
    const int32_t rest = channels % step;
    for (int32_t group = 0; group < s.groups; group++) {
        for (int32_t column = 0; column < channels - rest; column += step) {
            ml_conv_columns(s, step, group, column, x, weights, residual, y);
        }
        if (rest) {
            ml_conv_columns(s, rest, group, channels - rest, x, weights, residual, y);
        }
    }
}

#endif
