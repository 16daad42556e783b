/* Windows that keep each channel to itself: depthwise convolution, and pooling. */
#ifndef ML_CHANNELWISE_H
#define ML_CHANNELWISE_H

#include "window.h"

enum { ML_DEPTHWISE, ML_MAX_POOL, ML_AVG_POOL };

/* `count` channels of one pixel. Padded cells take no part. */
ML_INLINE void ml_channels(const ml_window s, const int kind, const int32_t count, int32_t oy,
                           int32_t ox, int32_t channel, const float *x, const float *weights,
                           const float *residual, float *y) {
    ml_vector result = kind == ML_DEPTHWISE ? ml_load(weights + channel, count)
                                            : ml_splat(kind == ML_MAX_POOL ? -INFINITY : 0.0f);
    int32_t cells = 0;
    for (int32_t ky = 0; ky < s.kernel_height; ky++) {
        for (int32_t kx = 0; kx < s.kernel_width; kx++) {
            const int32_t iy = oy * s.stride_y - s.top + ky * s.dilation_y;
            const int32_t ix = ox * s.stride_x - s.left + kx * s.dilation_x;
            if (ml_is_inside(s, iy, ix)) {
                const ml_vector value = ml_load(x + (iy * s.width + ix) * s.depth + channel, count);
                if (kind == ML_DEPTHWISE) {
                    const float *w = weights + (1 + ky * s.kernel_width + kx) * s.depth + channel;
                    result = ml_multiply_add(value, ml_load(w, count), result);
                } else {
                    result = kind == ML_MAX_POOL ? ml_max(value, result) : ml_add(result, value);
                }
                cells++;
            }
        }
    }
    if (kind == ML_AVG_POOL) {
        result = ml_divide(result, ml_splat((float)cells));
    }
    ml_finish(s, result, residual, y, (oy * s.out_width + ox) * s.depth + channel, count);
}

ML_INLINE void ml_channelwise(const ml_window s, const int kind, const float *x,
                              const float *weights, const float *residual, float *y) {
    const int32_t rest = s.depth % ML_LANES;
    for (int32_t oy = 0; oy < s.out_height; oy++) {
        for (int32_t ox = 0; ox < s.out_width; ox++) {
            for (int32_t channel = 0; channel < s.depth - rest; channel += ML_LANES) {
                ml_channels(s, kind, ML_LANES, oy, ox, channel, x, weights, residual, y);
            }
            if (rest) {
                ml_channels(s, kind, rest, oy, ox, s.depth - rest, x, weights, residual, y);
            }
        }
    }
}

ML_INLINE void ml_depthwise(const ml_window s, const float *x, const float *weights,
                            const float *residual, float *y) {
    ml_channelwise(s, ML_DEPTHWISE, x, weights, residual, y);
}

ML_INLINE void ml_max_pool(const ml_window s, const float *x, float *y) {
    ml_channelwise(s, ML_MAX_POOL, x, NULL, NULL, y);
}

ML_INLINE void ml_avg_pool(const ml_window s, const float *x, float *y) {
    ml_channelwise(s, ML_AVG_POOL, x, NULL, NULL, y);
}

#endif
