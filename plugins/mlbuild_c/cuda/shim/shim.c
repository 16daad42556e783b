/* CUDA's runtime on one thread of the CPU. It is strict where a GPU would be, or might be:
 *
 * - Device memory starts as NaNs, ends at a guard page, and is closed to all but kernels and copies.
 * - Work waits in its stream until someone waits for it.
 * - A misuse, or anything that is left allocated, ends the program.
 *
 * ML_SHIM_BACKWARDS=1 runs each kernel's threads from the last to the first, which shows any that
 * depends on another. ML_SHIM_FAILING_CALL=n makes the nth call fail, of those that can.
 */
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda_runtime_api.h"

typedef enum { PAGEABLE, PINNED, DEVICE } memory_kind;

typedef struct allocation {
    struct allocation *next;
    memory_kind kind;
    char *pages, *start;
    size_t mapped, size; /* without the guard page */
} allocation;

/* A kernel, a function of the host, or else a copy. */
typedef struct {
    ml_shim_launch launch;
    void (*function)(void *);
    void *to;
    const void *from;
    size_t size;
} work;

struct ml_shim_queue {
    work *items;
    size_t count;
};

ml_shim_index blockIdx, blockDim, threadIdx;
static allocation *allocations;
static struct ml_shim_queue default_stream;
static cudaStream_t capturing;
static int queues;

static void require(int holds, const char *rule) {
    if (!holds) {
        fprintf(stderr, "misuse of CUDA: %s\n", rule);
        _Exit(70);
    }
}

__attribute__((destructor)) static void require_all_released(void) {
    require(!allocations && !queues, "memory, streams and graphs must be released");
}

static long setting(const char *name) { return getenv(name) ? atol(getenv(name)) : 0; }

static int fails(void) {
    static long calls;
    return ++calls == setting("ML_SHIM_FAILING_CALL");
}

/* Memory */

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static memory_kind kind_of(const void *pointer, size_t size) {
    for (const allocation *each = allocations; each; each = each->next) {
        const uintptr_t offset = (uintptr_t)pointer - (uintptr_t)each->start;
        if (offset < each->size) {
            require(size <= each->size - offset, "a copy must stay within its allocation");
            return each->kind;
        }
    }
    return PAGEABLE;
}

static void set_device_access(int access) {
    for (const allocation *each = allocations; each; each = each->next) {
        if (each->kind == DEVICE) {
            mprotect(each->pages, each->mapped, access);
        }
    }
}

static cudaError_t allocate(void **pointer, size_t size, memory_kind kind) {
    const size_t page = page_size(), mapped = (size + page - 1) / page * page;
    allocation *added;
    char *pages;
    require(!capturing, "nothing may be allocated during a capture");
    pages = fails() ? MAP_FAILED : mmap(NULL, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, mapped, PROT_READ | PROT_WRITE) || !(added = malloc(sizeof *added))) {
        return cudaErrorMemoryAllocation;
    }
    memset(pages, 0xff, mapped);
    *added = (allocation){allocations, kind, pages, pages + (mapped - size) / 16 * 16, mapped, size};
    *pointer = added->start;
    allocations = added;
    set_device_access(PROT_NONE);
    return cudaSuccess;
}

static cudaError_t release(void *pointer, memory_kind kind) {
    allocation **link = &allocations, *found;
    while (*link && (*link)->start != pointer) {
        link = &(*link)->next;
    }
    require((found = *link) && found->kind == kind, "memory must be freed once, by the function for its kind");
    *link = found->next;
    munmap(found->pages, found->mapped + page_size());
    free(found);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **pointer, size_t size) { return allocate(pointer, size, DEVICE); }
cudaError_t cudaMallocHost(void **pointer, size_t size) { return allocate(pointer, size, PINNED); }
cudaError_t cudaFree(void *pointer) { return pointer ? release(pointer, DEVICE) : cudaSuccess; }
cudaError_t cudaFreeHost(void *pointer) { return release(pointer, PINNED); }

/* Work */

static void run_kernel(const ml_shim_launch *launch) {
    const size_t total = (size_t)launch->blocks * launch->threads;
    const long is_backwards = setting("ML_SHIM_BACKWARDS");
    blockDim.x = launch->threads;
    for (size_t turn = 0; turn < total; turn++) {
        const size_t thread = is_backwards ? total - 1 - turn : turn;
        blockIdx.x = (unsigned)(thread / launch->threads);
        threadIdx.x = (unsigned)(thread % launch->threads);
        launch->run_thread(launch);
    }
}

static void finish(cudaStream_t stream) {
    set_device_access(PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < stream->count; i++) {
        const work *item = &stream->items[i];
        if (item->launch.kernel) {
            run_kernel(&item->launch);
        } else if (item->function) {
            set_device_access(PROT_NONE);
            item->function(item->to);
            set_device_access(PROT_READ | PROT_WRITE);
        } else {
            memcpy(item->to, item->from, item->size);
        }
    }
    set_device_access(PROT_NONE);
    stream->count = 0;
}

static cudaError_t append(cudaStream_t stream, const work *items, size_t count) {
    work *grown;
    stream = stream ? stream : &default_stream;
    if (fails() || !(grown = realloc(stream->items, (stream->count + count) * sizeof *items))) {
        return cudaErrorUnknown;
    }
    memcpy(grown + stream->count, items, count * sizeof *items);
    *stream = (struct ml_shim_queue){grown, stream->count + count};
    return cudaSuccess;
}

cudaError_t ml_shim_enqueue(const ml_shim_launch *launch, cudaStream_t stream) {
    require(launch->blocks && launch->blocks <= INT32_MAX && launch->threads <= 1024, "a grid must fit a GPU");
    for (size_t i = 0; i < sizeof launch->arguments / sizeof *launch->arguments; i++) {
        const void *pointer = launch->arguments[i].is_pointer ? launch->arguments[i].bytes : NULL;
        require(!pointer || kind_of(pointer, 1) == DEVICE, "a kernel must be given device memory");
    }
    return append(stream, &(work){.launch = *launch}, 1);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *data) {
    return append(stream, &(work){.function = function, .to = data}, 1);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
    const memory_kind target = kind_of(to, size), source = kind_of(from, size);
    const int is_as_told = (target == DEVICE) == (kind == cudaMemcpyHostToDevice) &&
                           (source == DEVICE) == (kind == cudaMemcpyDeviceToHost);
    require(kind == cudaMemcpyDefault || is_as_told, "a copy must go the way that it says");
    require(!capturing || (target != PAGEABLE && source != PAGEABLE), "a graph must not copy pageable memory");
    return append(stream, &(work){.to = to, .from = from, .size = size}, 1);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    const cudaError_t error = cudaMemcpyAsync(to, from, size, kind, NULL);
    return error ? error : cudaStreamSynchronize(NULL);
}

/* Streams and graphs are both queues of work. */

static cudaError_t create_queue(cudaStream_t *queue) {
    if (fails() || !(*queue = calloc(1, sizeof **queue))) {
        return cudaErrorUnknown;
    }
    queues++;
    return cudaSuccess;
}

static cudaError_t destroy_queue(cudaStream_t queue) {
    free(queue->items);
    free(queue);
    queues--;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) { return (void)flags, create_queue(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    require(!capturing, "nothing may wait during a capture");
    finish(stream ? stream : &default_stream);
    return fails() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    require(stream != capturing, "a capture must be ended");
    finish(stream);
    return destroy_queue(stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    require(stream && !stream->count && !capturing, "a capture needs an idle stream other than the default one");
    capturing = fails() ? NULL : stream;
    return (void)mode, capturing ? cudaSuccess : cudaErrorUnknown;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    const cudaError_t error = create_queue(graph);
    require(stream == capturing, "a capture must have begun");
    if (error) {
        free(stream->items);
    } else {
        **graph = *stream;
    }
    *stream = (struct ml_shim_queue){NULL, 0};
    capturing = NULL;
    return error;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags) {
    const cudaError_t error = create_queue(executable);
    return (void)flags, error ? error : append(*executable, graph->items, graph->count);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    require(!capturing, "a graph cannot be launched into a capture");
    return append(stream, executable->items, executable->count);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_queue(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy_queue(executable); }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    strcpy(properties->name, "the CPU through a shim, and not on a GPU");
    return (void)device, cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "cudaSuccess";
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorNotSupported: return "cudaErrorNotSupported";
    default: return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }
