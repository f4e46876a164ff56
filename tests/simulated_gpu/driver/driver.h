/* A strict stand-in for libcuda.so.1. Device memory is host memory.
 *
 * Queued work runs as late as its ordering allows: only when the host waits for it, or for work
 * that follows it. So a missing wait gives a wrong result. What the driver API's manual forbids or
 * leaves undefined returns an error, and is also kept as a "mistake" for the tests to read.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum { /* CUresult */
    OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201, INVALID_HANDLE = 400, ILLEGAL_STATE = 401, ILLEGAL_ADDRESS = 700,
    MISALIGNED_ADDRESS = 716, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901,
};
enum { STREAMS = 96, RANGES = 12 };

typedef enum { GONE, CONTEXT, MEMORY, PINNED, REGISTERED, STREAM, EVENT, GRAPH, EXEC, KERNEL } Kind;
typedef enum { UPLOAD, DOWNLOAD, COPY, LAUNCH } Action;

typedef struct { char *start; size_t size; size_t written; } Range;
/* For each stream, how many of its operations come first. */
typedef struct { unsigned of[STREAMS]; } Clock;

typedef struct Operation {
    Action action;
    int count;
    Range ranges[RANGES]; /* A copy has its target, then its source. */
    struct Thing *kernel;
    int token;            /* Tells the kernel's callback what to compute. */
    void *staged;         /* Pageable memory is read at the time of the call. */
    Clock after;
    struct Operation *next;
} Operation;

/* Anything that the driver hands out. A handle is its address, which is never used again. */
typedef struct Thing {
    Kind kind;
    struct Thing *context, *next;
    Range range;             /* Memory */
    Operation *first, *last; /* A stream's pending work, or a graph's nodes */
    Clock clock;             /* A stream or an event */
    struct Thing *capture;   /* A stream: the graph that it is capturing */
    int index, blocking, invalidated, warm, retained;
    pthread_t thread;
} Thing;

typedef struct Counter { const char *name; long calls; struct Counter *next; int listed; } Counter;

extern pthread_mutex_t lock;
extern Thing *things;

int mistake(int code, const char *what);
int enter(Counter *counter, int needs_context);
void leave(int *unused);
Thing *current(void);
Thing *create(Kind kind);
int destroy(Thing *thing, Kind kind);
int usable(Thing *thing, Kind kind);
Thing *holder(Range range);
Thing *stream_of(Thing *handle);
int unsafe_during_capture(int on_any_thread);
int enqueue(Thing *stream, const Operation *operation);
void join(Clock *clock, const Clock *other);
void run_until(Clock clock);
int in_use(Thing *thing);
int open_stream(Thing **stream, int blocking);
void reset_queues(void);

#pragma GCC visibility pop

#define TRY(call) do { int code_ = (call); if (code_) return code_; } while (0)
#define LOCKED int held_ __attribute__((cleanup(leave))) = pthread_mutex_lock(&lock)
#define ENTER(needs_context) \
    LOCKED; static Counter counter_ = {.name = __func__}; TRY(enter(&counter_, needs_context))
#define WITH_CONTEXT ENTER(1)
#define WITHOUT_CONTEXT ENTER(0)
