/* The device, its contexts and handles, and the controls that the tests call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include "driver.h"

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Thing *things;
int simPlugged, simDriverVersion, simCapability[2];
char simMistakes[4096];

static Thing primary = {.kind = CONTEXT};
static __thread Thing *stack[16];
static __thread int depth;
static Counter *counters;
static char failing[64];
static long failing_after;

int mistake(int code, const char *what) {
    size_t used = strlen(simMistakes);
    snprintf(simMistakes + used, sizeof simMistakes - used, "%s\n", what);
    return code;
}

/* cuMemAlloc_v2 answers to cuMemAlloc. */
static int named(const char *function, const char *name) {
    size_t length = strcspn(function, "_");
    return strlen(name) == length && !strncmp(function, name, length);
}

int enter(Counter *counter, int needs_context) {
    if (!simPlugged) return NO_DEVICE;
    if (!counter->listed) counter->next = counters, counters = counter, counter->listed = 1;
    counter->calls++;
    if (*failing && named(counter->name, failing) && failing_after-- <= 0) return OUT_OF_MEMORY;
    if (needs_context && !current()) return mistake(INVALID_CONTEXT, "no context is current");
    return OK;
}

void leave(int *unused) { pthread_mutex_unlock(&lock); }

Thing *current(void) { return depth && stack[depth - 1]->retained ? stack[depth - 1] : NULL; }

Thing *create(Kind kind) {
    Thing *thing = calloc(1, sizeof *thing);
    thing->kind = kind, thing->context = current(), thing->next = things;
    return things = thing;
}

int usable(Thing *thing, Kind kind) {
    if (!thing || thing->kind != kind) return mistake(INVALID_HANDLE, "a handle that is not live");
    if (thing->context != current()) return mistake(INVALID_CONTEXT, "a handle of another context");
    return OK;
}

int destroy(Thing *thing, Kind kind) {
    TRY(usable(thing, kind));
    TRY(in_use(thing));
    Thing **link = &things;
    while (*link != thing) link = &(*link)->next;
    *link = thing->next, thing->kind = GONE;
    return OK;
}

int cuInit(unsigned flags) { WITHOUT_CONTEXT; return flags ? mistake(INVALID_VALUE, "flags") : OK; }
int cuDriverGetVersion(int *version) { *version = simPlugged ? simDriverVersion : 0; return OK; }
int cuDeviceGetCount(int *count) { WITHOUT_CONTEXT; *count = 1; return OK; }
int cuDeviceGet(int *device, int index) { WITHOUT_CONTEXT; *device = 0; return index ? INVALID_DEVICE : OK; }
int cuCtxGetDevice(int *device) { WITH_CONTEXT; *device = 0; return OK; }
int cuCtxGetCurrent(Thing **context) { WITHOUT_CONTEXT; *context = depth ? stack[depth - 1] : NULL; return OK; }
int cuGetErrorString(int code, const char **text) { *text = code == OUT_OF_MEMORY ? "out of memory" : "refused"; return OK; }

int cuDeviceGetName(char *name, int length, int device) {
    WITHOUT_CONTEXT;
    snprintf(name, length, "Simulated GPU");
    return OK;
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    WITHOUT_CONTEXT;
    *major = simCapability[0], *minor = simCapability[1];
    return OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    WITHOUT_CONTEXT;
    if (attribute != 75 && attribute != 76) return INVALID_VALUE; /* The compute capability */
    *value = simCapability[attribute - 75];
    return OK;
}

static int push(Thing *context) {
    if (!context->retained || depth == 16) return mistake(INVALID_CONTEXT, "a released context");
    stack[depth++] = context;
    return OK;
}

static int release(Thing *context) {
    if (!context->retained) return mistake(INVALID_CONTEXT, "a context released twice");
    if (--context->retained) return OK;
    for (Thing *each = things; each; each = each->next)
        if (each->context == context) return mistake(ILLEGAL_STATE, "a context released before its things");
    return OK;
}

int cuDevicePrimaryCtxRetain(Thing **context, int device) {
    WITHOUT_CONTEXT;
    primary.retained++, *context = &primary;
    return OK;
}

int cuCtxCreate_v4(Thing **context, void *parameters, unsigned flags, int device) {
    WITHOUT_CONTEXT;
    *context = calloc(1, sizeof **context);
    (*context)->kind = CONTEXT, (*context)->retained = 1;
    return push(*context);
}

int cuCtxCreate_v2(Thing **context, unsigned flags, int device) { return cuCtxCreate_v4(context, NULL, flags, device); }
int cuCtxDetach(Thing *context) { WITH_CONTEXT; depth--; return release(context); }
int cuDevicePrimaryCtxRelease_v2(int device) { WITHOUT_CONTEXT; return release(&primary); }
int cuCtxPushCurrent_v2(Thing *context) { WITHOUT_CONTEXT; return push(context); }

int cuCtxPopCurrent_v2(Thing **context) {
    WITHOUT_CONTEXT;
    if (!depth) return mistake(INVALID_CONTEXT, "no context to pop");
    depth--;
    if (context) *context = stack[depth];
    return OK;
}

/* How cuda-bindings finds every other call. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    static void *library;
    char versioned[128];
    if (!library) library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    if (!(*function = dlsym(library, versioned))) *function = dlsym(library, name);
    if (status) *status = !*function;
    return OK;
}

long simCalls(const char *name) {
    LOCKED;
    long calls = 0;
    for (Counter *each = counters; each; each = each->next) calls += named(each->name, name) * each->calls;
    return calls;
}

/* The call runs out of memory, once it has succeeded `after` more times. */
void simFail(const char *name, long after) {
    LOCKED;
    snprintf(failing, sizeof failing, "%s", name);
    failing_after = after;
}

int simPrimaryHolds(void) { LOCKED; return primary.retained; }

/* Handles, holds on the primary context, and contexts on this thread's stack. */
int simHeld(void) {
    LOCKED;
    int count = primary.retained + depth;
    for (Thing *each = things; each; each = each->next) count++;
    return count;
}

void simReset(void) {
    LOCKED;
    for (; things; things = things->next) things->kind = GONE;
    reset_queues();
    primary.retained = depth = *failing = *simMistakes = 0;
    simDriverVersion = 13000, simCapability[0] = 9, simCapability[1] = 0;
}
