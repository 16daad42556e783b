/* A vector of floats, as wide as the compiler's flags allow.
 *
 * Kernels run vectors across output channels, so each result is one fixed chain of fused
 * multiply-adds and has the same bits at any width. A tile is ML_ROWS pixels by ML_VECTORS vectors,
 * or one pixel by ML_WIDE vectors: as many as the registers hold.
 */
#ifndef ML_VECTOR_H
#define ML_VECTOR_H

#include "scalar.h"

#if defined(__clang__)
#define ML_UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define ML_UNROLL _Pragma("GCC unroll 16")
#else
#define ML_UNROLL
#endif

#if defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>

#define ML_KERNELS "avx2"
enum { ML_LANES = 8, ML_ROWS = 6, ML_VECTORS = 2, ML_WIDE = 8 };
typedef __m256 ml_vector;

ML_INLINE __m256i ml_first_lanes(int32_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
ML_INLINE ml_vector ml_load(const float *from, int32_t count) {
    return count >= ML_LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, ml_first_lanes(count));
}
ML_INLINE void ml_store(float *to, ml_vector v, int32_t count) {
    if (count >= ML_LANES) {
        _mm256_storeu_ps(to, v);
    } else {
        _mm256_maskstore_ps(to, ml_first_lanes(count), v);
    }
}
ML_INLINE ml_vector ml_splat(float x) { return _mm256_set1_ps(x); }
ML_INLINE ml_vector ml_add(ml_vector a, ml_vector b) { return _mm256_add_ps(a, b); }
ML_INLINE ml_vector ml_divide(ml_vector a, ml_vector b) { return _mm256_div_ps(a, b); }
ML_INLINE ml_vector ml_max(ml_vector a, ml_vector b) { return _mm256_max_ps(a, b); }
ML_INLINE ml_vector ml_min(ml_vector a, ml_vector b) { return _mm256_min_ps(a, b); }
ML_INLINE ml_vector ml_multiply_add(ml_vector a, ml_vector b, ml_vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

#else

#if ML_HAS_FMA
#define ML_KERNELS "scalar"
#else
#define ML_KERNELS "scalar, with fused multiply-add in software"
#if defined(__x86_64__) && !defined(ML_QUIET)
#pragma message("this model runs many times faster with -mavx2 -mfma, or -march=native")
#endif
#endif
enum { ML_LANES = 1, ML_ROWS = 4, ML_VECTORS = 4, ML_WIDE = 8 };
typedef float ml_vector;

ML_INLINE ml_vector ml_load(const float *from, int32_t count) { return (void)count, *from; }
ML_INLINE void ml_store(float *to, ml_vector v, int32_t count) { (void)count, *to = v; }
ML_INLINE ml_vector ml_splat(float x) { return x; }
ML_INLINE ml_vector ml_add(ml_vector a, ml_vector b) { return a + b; }
ML_INLINE ml_vector ml_divide(ml_vector a, ml_vector b) { return a / b; }
ML_INLINE ml_vector ml_max(ml_vector a, ml_vector b) { return a > b ? a : b; }
ML_INLINE ml_vector ml_min(ml_vector a, ml_vector b) { return a < b ? a : b; }
ML_INLINE ml_vector ml_multiply_add(ml_vector a, ml_vector b, ml_vector c) { return ml_fma(a, b, c); }

#endif
#endif
