/* Memory, copies, kernels and graphs. */
#include "driver.h"

size_t simMemory;

Thing *holder(Range range) {
    for (Thing *each = things; each; each = each->next)
        if (each->kind >= MEMORY && each->kind <= REGISTERED && each->range.start <= range.start &&
            range.start + range.size <= each->range.start + each->range.size)
            return each;
    return NULL;
}

static int on_device(Range range) {
    Thing *found = holder(range);
    return found && found->kind == MEMORY ? OK : mistake(ILLEGAL_ADDRESS, "outside any device memory");
}

/* A capture forbids such a call on its own thread, and a wait for the whole context on any. */
int unsafe_during_capture(int on_any_thread) {
    for (Thing *each = things; each; each = each->next)
        if (each->capture && (on_any_thread || pthread_equal(each->thread, pthread_self()))) {
            each->invalidated = 1;
            return mistake(CAPTURE_UNSUPPORTED, "a wait or an allocation during a capture");
        }
    return OK;
}

static size_t free_memory(void) {
    size_t left = simMemory;
    for (Thing *each = things; each; each = each->next) left -= (each->kind == MEMORY) * each->range.size;
    return left;
}

static int allocate(Kind kind, char **start, size_t size) {
    TRY(unsafe_during_capture(0));
    if (!size) return mistake(INVALID_VALUE, "an allocation of nothing");
    if ((kind == MEMORY && size > free_memory()) || posix_memalign((void **)start, 256, size)) return OUT_OF_MEMORY;
    create(kind)->range = (Range){memset(*start, 0xCD, size), size};
    return OK;
}

static int release(Kind kind, char *start) {
    TRY(unsafe_during_capture(0));
    Thing *found = holder((Range){start, 1});
    TRY(destroy(found && found->range.start == start ? found : NULL, kind));
    if (kind != REGISTERED) free(memset(start, 0xDD, found->range.size));
    return OK;
}

int cuMemGetInfo_v2(size_t *left, size_t *total) { WITH_CONTEXT; *left = free_memory(), *total = simMemory; return OK; }
int cuMemAlloc_v2(char **start, size_t size) { WITH_CONTEXT; return allocate(MEMORY, start, size); }
int cuMemFree_v2(char *start) { WITH_CONTEXT; return release(MEMORY, start); }
int cuMemFreeHost(char *start) { WITH_CONTEXT; return release(PINNED, start); }
int cuMemHostUnregister(char *start) { WITH_CONTEXT; return release(REGISTERED, start); }

/* The GPU that all memory claims to be on. */
int simMemorysGpu;

int cuPointerGetAttribute(int *value, int attribute, char *address) {
    WITHOUT_CONTEXT;
    if (attribute != 9 || !holder((Range){address, 1})) return mistake(INVALID_VALUE, "no such memory");
    *value = simMemorysGpu;
    return OK;
}

int cuMemHostAlloc(char **start, size_t size, unsigned flags) {
    WITH_CONTEXT;
    return flags > 7 ? mistake(INVALID_VALUE, "unknown memory flags") : allocate(PINNED, start, size);
}

int cuMemHostRegister_v2(char *start, size_t size, unsigned flags) {
    WITH_CONTEXT;
    TRY(unsafe_during_capture(0));
    if (flags > 15 || ((uintptr_t)start | size) % 4096) return mistake(INVALID_VALUE, "not whole pages");
    create(REGISTERED)->range = (Range){start, size};
    return OK;
}

static int copy(Action action, char *target, char *source, size_t size, Thing *stream) {
    Operation operation = {action, 2, {{target, size, 1}, {source, size, 0}}};
    TRY(usable(stream = stream_of(stream), STREAM));

    if (action != DOWNLOAD) TRY(on_device(operation.ranges[0]));
    if (action != UPLOAD) TRY(on_device(operation.ranges[1]));
    if (action == COPY || holder(operation.ranges[action == UPLOAD])) return enqueue(stream, &operation);
    /* With pageable memory an upload takes its bytes at once, and a download blocks. */
    if (stream->capture) return mistake(CAPTURE_UNSUPPORTED, "pageable memory in a capture");
    if (action == UPLOAD) operation.count = 1, operation.staged = memcpy(malloc(size), source, size);
    TRY(enqueue(stream, &operation));
    if (action == DOWNLOAD) run_until(stream->clock);
    return OK;
}

int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t size, Thing *stream) { WITH_CONTEXT; return copy(UPLOAD, to, from, size, stream); }
int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t size, Thing *stream) { WITH_CONTEXT; return copy(DOWNLOAD, to, from, size, stream); }
int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t size, Thing *stream) { WITH_CONTEXT; return copy(COPY, to, from, size, stream); }

/* A kernel stands for an execution context. Its first launch must come outside a capture. */
int simKernelCreate(Thing **kernel) {
    WITH_CONTEXT;
    TRY(unsafe_during_capture(0));
    *kernel = create(KERNEL);
    return OK;
}

int simKernelDestroy(Thing *kernel) {
    if (kernel->kind == GONE) return OK; /* From before a reset */
    WITH_CONTEXT;
    return destroy(kernel, KERNEL);
}

/* The first of the ranges is its scratch memory, which can be empty. */
int simKernelLaunch(Thing *kernel, Thing *stream, int token, int count, Range *ranges) {
    WITH_CONTEXT;
    Operation operation = {LAUNCH, count, .kernel = kernel, .token = token};
    TRY(usable(kernel, KERNEL));
    TRY(usable(stream = stream_of(stream), STREAM));
    for (int i = 0; i < count; i++) {
        operation.ranges[i] = ranges[i];
        if (ranges[i].size) TRY(on_device(ranges[i]));
        if ((uintptr_t)ranges[i].start % 256) return mistake(MISALIGNED_ADDRESS, "a tensor not aligned to 256 bytes");
    }
    if (stream->capture && !kernel->warm) {
        stream->invalidated = 1;
        return mistake(CAPTURE_UNSUPPORTED, "a capture with no warm-up run");
    }
    kernel->warm = 1, kernel->range = ranges[0];
    return enqueue(stream, &operation);
}

int cuStreamIsCapturing(Thing *stream, int *status) {
    WITH_CONTEXT;
    TRY(usable(stream = stream_of(stream), STREAM));
    *status = stream->capture != NULL;
    return OK;
}

int cuStreamBeginCapture_v2(Thing *stream, int capture_mode) {
    WITH_CONTEXT;
    if ((uintptr_t)stream < 2) return mistake(CAPTURE_UNSUPPORTED, "a capture of the legacy stream");
    TRY(usable(stream = stream_of(stream), STREAM));
    if (stream->capture || capture_mode > 2) return mistake(ILLEGAL_STATE, "a capture that cannot begin");
    stream->capture = create(GRAPH), stream->thread = pthread_self(), stream->invalidated = 0;
    return OK;
}

int cuStreamEndCapture(Thing *stream, Thing **graph) {
    WITH_CONTEXT;
    TRY(usable(stream = stream_of(stream), STREAM));
    if (!stream->capture || !pthread_equal(stream->thread, pthread_self()))
        return mistake(ILLEGAL_STATE, "the end of a capture that this thread did not begin");
    *graph = stream->capture, stream->capture = NULL;
    if (!stream->invalidated) return OK;
    destroy(*graph, GRAPH), *graph = NULL;
    return CAPTURE_INVALIDATED;
}

int cuGraphInstantiateWithFlags(Thing **exec, Thing *graph, unsigned long long flags) {
    WITH_CONTEXT;
    TRY(usable(graph, GRAPH));
    if (flags > 15) return mistake(INVALID_VALUE, "unknown graph flags");
    (*exec = create(EXEC))->first = graph->first;
    return OK;
}

int cuGraphLaunch(Thing *exec, Thing *stream) {
    WITH_CONTEXT;
    TRY(usable(exec, EXEC));
    TRY(usable(stream = stream_of(stream), STREAM));
    for (Operation *node = exec->first; node; node = node->next) TRY(enqueue(stream, node));
    return OK;
}

int cuGraphDestroy(Thing *graph) { WITH_CONTEXT; return destroy(graph, GRAPH); }
int cuGraphExecDestroy(Thing *exec) { WITH_CONTEXT; return destroy(exec, EXEC); }
