/* Streams and events: what is queued, what comes before what, and running it when it is awaited. */
#include "driver.h"

void (*simCompute)(int token);
long simQueued[4], simBytes[4]; /* For each Action, also from inside graphs */

static Thing legacy = {.kind = STREAM}, *streams[STREAMS] = {&legacy};
static __thread Thing *per_thread;
static unsigned queued[STREAMS], done[STREAMS];
static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
static long pending_kernels;

void join(Clock *clock, const Clock *other) {
    for (int i = 0; i < STREAMS; i++)
        if (other->of[i] > clock->of[i]) clock->of[i] = other->of[i];
}

int open_stream(Thing **stream, int blocking) {
    int index = 1;
    while (index < STREAMS && streams[index] && streams[index]->kind == STREAM) index++;
    if (index == STREAMS) return OUT_OF_MEMORY;
    *stream = streams[index] = create(STREAM);
    (*stream)->index = index, (*stream)->blocking = blocking;
    return OK;
}

/* Handles 0 and 1 are the legacy default stream, and 2 is this thread's default stream. */
Thing *stream_of(Thing *handle) {
    if ((uintptr_t)handle == 2 && (!per_thread || per_thread->kind != STREAM)) {
        if (open_stream(&per_thread, 1)) return NULL;
        things = things->next; /* The driver's own, so not a leak. */
    }
    if ((uintptr_t)handle > 2) return handle;
    Thing *stream = (uintptr_t)handle == 2 ? per_thread : &legacy;
    stream->context = current();
    return stream;
}

/* The legacy stream and the blocking ones wait for each other. */
static void follow_implicitly(Thing *stream) {
    if (stream->blocking) join(&stream->clock, &legacy.clock);
    for (int i = 1; stream == &legacy && i < STREAMS; i++)
        if (streams[i] && streams[i]->blocking) join(&legacy.clock, &streams[i]->clock);
}

static int overlap(Range a, Range b) { return a.start < b.start + b.size && b.start < a.start + a.size; }

static int conflict(const Operation *a, const Operation *b) {
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < b->count; j++)
            if ((a->ranges[i].written || b->ranges[j].written) && overlap(a->ranges[i], b->ranges[j])) return 1;
    return a->kernel && a->kernel == b->kernel;
}

static int races(Thing *stream, const Operation *operation) {
    for (int i = 0; i < STREAMS; i++) {
        unsigned place = done[i];
        for (Operation *each = streams[i] ? streams[i]->first : NULL; each; each = each->next)
            if (++place > stream->clock.of[i] && conflict(each, operation)) return 1;
    }
    return 0;
}

int enqueue(Thing *stream, const Operation *operation) {
    Thing *list = stream->capture ? stream->capture : stream;
    if (!stream->capture) {
        follow_implicitly(stream);
        if (races(stream, operation))
            return mistake(ILLEGAL_STATE, "a race: two streams use the same memory, in no order");
    }
    Operation *own = malloc(sizeof *own);
    *own = *operation, own->after = stream->clock, own->next = NULL;
    *(list->first ? &list->last->next : &list->first) = own, list->last = own;
    if (stream->capture) return OK;
    stream->clock.of[stream->index] = ++queued[stream->index];
    simQueued[own->action]++, simBytes[own->action] += own->action == LAUNCH ? 0 : own->ranges[0].size;
    pending_kernels += own->action == LAUNCH;
    return OK;
}

static void execute(Operation *operation) {
    Range target = operation->ranges[0];
    if (operation->action == LAUNCH) {
        pthread_mutex_unlock(&lock); /* The callback needs Python's lock, whose holder may need ours. */
        simCompute(operation->token);
        pthread_mutex_lock(&lock);
    } else {
        memmove(target.start, operation->staged ? operation->staged : operation->ranges[1].start, target.size);
    }
}

static void run(const Clock *clock) {
    for (int i = 0; i < STREAMS; i++)
        while (done[i] < clock->of[i]) {
            Operation *operation = streams[i]->first;
            run(&operation->after);
            execute(operation);
            pending_kernels -= operation->action == LAUNCH;
            streams[i]->first = operation->next, done[i]++;
            free(operation->staged), free(operation);
        }
}

void run_until(Clock clock) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&device);
    pthread_mutex_lock(&lock);
    run(&clock);
    pthread_mutex_unlock(&device);
}

static int uses(Operation *operation, Thing *thing) {
    for (; operation; operation = operation->next) {
        if (operation->kernel == thing) return 1;
        for (int i = 0; i < operation->count; i++)
            if (thing->kind != KERNEL && overlap(operation->ranges[i], thing->range)) return 1;
    }
    return 0;
}

int in_use(Thing *thing) {
    if (thing->kind == STREAM && thing->first) return mistake(ILLEGAL_STATE, "a stream destroyed with work queued");
    for (int i = 0; i < STREAMS; i++)
        if (streams[i] && uses(streams[i]->first, thing)) return mistake(ILLEGAL_STATE, "freed while queued work uses it");
    for (Thing *each = things; each; each = each->next) {
        if (each->kind == EXEC && uses(each->first, thing)) return mistake(ILLEGAL_STATE, "freed while a graph uses it");
        if (each->kind == KERNEL && thing->kind == MEMORY && overlap(each->range, thing->range))
            return mistake(ILLEGAL_STATE, "scratch memory freed before its engine");
    }
    return OK;
}

int cuStreamCreate(Thing **stream, unsigned flags) {
    WITH_CONTEXT;
    return flags > 1 ? mistake(INVALID_VALUE, "unknown stream flags") : open_stream(stream, !flags);
}

int cuStreamDestroy_v2(Thing *stream) { WITH_CONTEXT; return destroy(stream, STREAM); }

/* Events across a capture are legal, but nothing here needs them. */
static int outside_capture(Thing *stream) {
    TRY(usable(stream, STREAM));
    follow_implicitly(stream);
    if (!stream->capture) return OK;
    stream->invalidated = 1;
    return mistake(CAPTURE_UNSUPPORTED, "a wait during a capture");
}

int cuStreamSynchronize(Thing *stream) {
    WITH_CONTEXT;
    TRY(outside_capture(stream = stream_of(stream)));
    TRY(unsafe_during_capture(0));
    run_until(stream->clock);
    return OK;
}

int cuCtxSynchronize(void) {
    WITH_CONTEXT;
    TRY(unsafe_during_capture(1));
    Clock all;
    memcpy(all.of, queued, sizeof queued);
    run_until(all);
    return OK;
}

int cuEventCreate(Thing **event, unsigned flags) {
    WITH_CONTEXT;
    if (flags > 7) return mistake(INVALID_VALUE, "unknown event flags");
    *event = create(EVENT);
    return OK;
}

int cuEventDestroy_v2(Thing *event) { WITH_CONTEXT; return destroy(event, EVENT); }

int cuEventRecord(Thing *event, Thing *stream) {
    WITH_CONTEXT;
    TRY(usable(event, EVENT));
    TRY(outside_capture(stream = stream_of(stream)));
    event->clock = stream->clock;
    return OK;
}

int cuStreamWaitEvent(Thing *stream, Thing *event, unsigned flags) {
    WITH_CONTEXT;
    TRY(usable(event, EVENT));
    TRY(outside_capture(stream = stream_of(stream)));
    if (flags) return mistake(INVALID_VALUE, "unknown flags for a wait");
    join(&stream->clock, &event->clock);
    return OK;
}

long simPendingKernels(void) { LOCKED; return pending_kernels; }

void reset_queues(void) {
    for (int i = 1; i < STREAMS; i++)
        if (streams[i]) streams[i]->kind = GONE, streams[i] = NULL;
    legacy = (Thing){.kind = STREAM};
    memset(queued, 0, sizeof queued), memset(done, 0, sizeof done);
    pending_kernels = 0;
}
