#ifndef ML_ERRORS_H
#define ML_ERRORS_H

#include <cuda_runtime_api.h>

/* Returns the error of a call that fails. */
#define ML_TRY(...)                                 \
    do {                                            \
        const cudaError_t ml_error = (__VA_ARGS__); \
        if (ml_error != cudaSuccess) {              \
            return ml_error;                        \
        }                                           \
    } while (0)

#endif
