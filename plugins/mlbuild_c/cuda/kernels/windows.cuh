/* Convolutions, dense layers and pooling, with the channels last. A result is its bias, plus its
 * products in the order kernel row, kernel column, input channel. Padded cells take no part.
 *
 * That order makes each result one chain, which only waiting for memory can slow down. So sizes
 * are constants, loops are unrolled, and no load depends on a branch.
 */
#ifndef ML_WINDOWS_CUH
#define ML_WINDOWS_CUH

#include "launch.cuh"

constexpr int32_t ML_RELU = 1, ML_RELU6 = 2, ML_MAX_POOL = 1, ML_AVG_POOL = 2;
constexpr int32_t ML_LOADED_AHEAD = 128; /* floats, for which a thread has registers to spare */

/* A layer's shape derives from this, and gives the fields that it needs. */
struct ml_window {
    static constexpr int32_t height = 0, width = 0, input_size = 0;        /* of one sample's input */
    static constexpr int32_t out_height = 0, out_width = 0, channels = 0; /* of its result */
    static constexpr int32_t stride_y = 0, stride_x = 0, dilation_y = 0, dilation_x = 0;
    static constexpr int32_t top = 0, left = 0, pads_y = 0, pads_x = 0;
    /* A window has `kernel_height` rows of `cells`, and a cell is a `run` of floats. */
    static constexpr int32_t kernel_height = 0, cells = 0, run = 0;
    /* How far apart these lie in the input. */
    static constexpr int32_t row_step = 0, pixel_step = 0, cell_step = 0, run_step = 0, group_step = 0;
    static constexpr int32_t groups = 0, is_depthwise = 0;
    /* Weights are [term / quad][output channel][quad]. A quad of 4 is one load, of inputs too if aligned. */
    static constexpr int32_t quad = 0, has_input_quads = 0;
    /* What happens to a sum before it is stored, in this order. */
    static constexpr int32_t has_residual = 0, activation = 0, pool = 0;
    static constexpr int32_t pool_height = 1, pool_width = 1, pooled_height = 0, pooled_width = 0;
};

/* What a thread computes, of results that are [sample][y][x][channel]. */
struct ml_place {
    int32_t sample, y, x, channel;
};

ML_INLINE ml_place ml_place_of(uint32_t i, uint32_t height, uint32_t width, uint32_t channels) {
    const uint32_t pixel = i / channels, row = pixel / width;
    return {(int32_t)(row / height), (int32_t)(row % height), (int32_t)(pixel % width), (int32_t)(i % channels)};
}

/* How many rounds of a loop to unroll, if each loads so many floats. */
template <int32_t loaded>
struct ml_rounds {
    static constexpr int32_t ahead = loaded < ML_LOADED_AHEAD ? ML_LOADED_AHEAD / loaded : 1;
};

template <class S>
ML_INLINE bool ml_is_inside(int32_t iy, int32_t ix) {
    return (!S::pads_y || (uint32_t)iy < (uint32_t)S::height) && (!S::pads_x || (uint32_t)ix < (uint32_t)S::width);
}

template <int32_t count>
ML_INLINE void ml_load(float (&to)[count], const float *from, int32_t step, bool is_one_load) {
    if (is_one_load) {
        const float4 quad = *reinterpret_cast<const float4 *>(from);
        memcpy(to, &quad, sizeof to);
    } else {
        ML_AHEAD(count) for (int32_t q = 0; q < count; q++) {
            to[q] = from[q * step];
        }
    }
}

/* Adds one cell of the kernel to the sums of all the pixels that are pooled into `at`. */
template <class S, int32_t pixels>
ML_INLINE void ml_add_cell(float (&sums)[pixels], const float *x, const float *weights, ml_place at, int32_t ky,
                           int32_t cell) {
    bool is_inside[pixels];
    const float *from[pixels];
    float next[pixels];
    ML_AHEAD(pixels) for (int32_t p = 0; p < pixels; p++) {
        const int32_t iy = (at.y * S::pool_height + p / S::pool_width) * S::stride_y - S::top + ky * S::dilation_y;
        const int32_t first = (at.x * S::pool_width + p % S::pool_width) * S::stride_x - S::left;
        is_inside[p] = ml_is_inside<S>(iy, first + cell * S::dilation_x);
        /* A padded cell reads the input's first, and its sum is dropped. */
        from[p] = x + (is_inside[p] ? iy * S::row_step + first * S::pixel_step + cell * S::cell_step : 0);
        next[p] = sums[p];
    }
    weights += (ky * S::cells + cell) * S::run * S::channels;
    ML_AHEAD(ml_rounds<(1 + pixels) * S::quad>::ahead) for (int32_t k = 0; k < S::run; k += S::quad) {
        float w[S::quad], v[S::quad];
        ml_load(w, weights + k * S::channels, 1, S::quad == 4);
        ML_AHEAD(pixels) for (int32_t p = 0; p < pixels; p++) {
            ml_load(v, from[p] + k * S::run_step, S::run_step, S::has_input_quads);
            ML_AHEAD(S::quad) for (int32_t q = 0; q < S::quad; q++) {
                next[p] = ml_fma(v[q], w[q], next[p]);
            }
        }
    }
    ML_AHEAD(pixels) for (int32_t p = 0; p < pixels; p++) {
        sums[p] = is_inside[p] ? next[p] : sums[p];
    }
}

template <class S>
ML_INLINE float ml_activate(float v) {
    return S::activation == ML_RELU6 ? ml_at_most(ml_relu(v), 6.0f) : S::activation ? ml_relu(v) : v;
}

/* `y` may be `residual`, unless there is a pooling. */
template <class S>
ML_KERNEL ml_conv(uint32_t threads, const float *x, const float *weights, const float *bias, const float *residual,
                  float *y) {
    constexpr int32_t pixels = S::pool_height * S::pool_width;
    ML_THREAD(i, threads);
    const ml_place at = S::pool ? ml_place_of(i, S::pooled_height, S::pooled_width, S::channels)
                                : ml_place_of(i, S::out_height, S::out_width, S::channels);
    float sums[pixels], result = S::pool == ML_MAX_POOL ? -INFINITY : 0.0f;

    x += at.sample * S::input_size;
    x += S::is_depthwise ? at.channel : at.channel / (S::channels / S::groups) * S::group_step;
    ML_AHEAD(pixels) for (int32_t p = 0; p < pixels; p++) {
        sums[p] = bias[at.channel];
    }
    ML_AHEAD(ml_rounds<(1 + pixels) * S::cells * S::run>::ahead) for (int32_t ky = 0; ky < S::kernel_height; ky++) {
        ML_AHEAD(ml_rounds<(1 + pixels) * S::run>::ahead) for (int32_t cell = 0; cell < S::cells; cell++) {
            ml_add_cell<S>(sums, x, weights + at.channel * S::quad, at, ky, cell);
        }
    }
    ML_AHEAD(pixels) for (int32_t p = 0; p < pixels; p++) {
        const int32_t row = at.sample * S::out_height + at.y * S::pool_height + p / S::pool_width;
        const int32_t pixel = row * S::out_width + at.x * S::pool_width + p % S::pool_width;
        const float v = S::has_residual ? sums[p] + residual[pixel * S::channels + at.channel] : sums[p];
        result = S::pool == ML_MAX_POOL ? ml_at_least(result, v) : S::pool ? result + ml_activate<S>(v) : v;
    }
    y[i] = S::pool == ML_AVG_POOL ? ml_over(result, (float)pixels) : ml_activate<S>(result);
}

template <class S>
ML_KERNEL ml_pool(uint32_t threads, const float *x, float *y) {
    ML_THREAD(i, threads);
    const ml_place at = ml_place_of(i, S::out_height, S::out_width, S::channels);
    float result = S::pool == ML_MAX_POOL ? -INFINITY : 0.0f;
    int32_t cells = 0;

    x += at.sample * S::height * S::width * S::channels + at.channel;
    ML_AHEAD(ml_rounds<2 * S::cells>::ahead) for (int32_t ky = 0; ky < S::kernel_height; ky++) {
        ML_AHEAD(ml_rounds<2>::ahead) for (int32_t kx = 0; kx < S::cells; kx++) {
            const int32_t iy = at.y * S::stride_y - S::top + ky, ix = at.x * S::stride_x - S::left + kx;
            const bool is_inside = ml_is_inside<S>(iy, ix);
            const float v = x[is_inside ? (iy * S::width + ix) * S::channels : 0];
            result = !is_inside ? result : S::pool == ML_MAX_POOL ? ml_at_least(result, v) : result + v;
            cells += is_inside;
        }
    }
    y[i] = S::pool == ML_MAX_POOL ? result : ml_over(result, (float)cells);
}

#endif
