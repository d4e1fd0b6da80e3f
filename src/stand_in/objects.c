// The lists of live handles.
#include "stand_in/state.h"

#include <stdlib.h>

static Object *lists[OBJECT_KIND_COUNT];

void *object_new(ObjectKind kind, size_t size, void *owner) {
    Object *object = calloc(1, size);
    if (!object)
        abort();
    *object = (Object){kind, lists[kind], owner};
    return lists[kind] = object;
}

bool object_lives(ObjectKind kind, const void *handle) {
    const Object *object = lists[kind];
    while (object && object != handle)
        object = object->next;
    return object != NULL;
}

Object *objects_of(ObjectKind kind) {
    return lists[kind];
}

static void unlink_and_free(Object **link) {
    Object *object = *link;
    *link = object->next;
    if (object->kind == OBJECT_CONTEXT || object->kind == OBJECT_MODULE ||
        object->kind == OBJECT_STREAM)
        object_free_owned(object);
    if (object->release)
        object->release(object);
    arena_free(&object->arena);
    free(object);
}

// An owner's kind comes before that of what it owns, so no list changes while it is walked.
void object_free_owned(const void *owner) {
    for (int kind = ((const Object *)owner)->kind + 1; kind < OBJECT_KIND_COUNT; kind++)
        for (Object **link = &lists[kind]; *link;)
            if ((*link)->owner == owner)
                unlink_and_free(link);
            else
                link = &(*link)->next;
}

void object_free(void *handle) {
    Object **link = &lists[((Object *)handle)->kind];
    while (*link != handle)
        link = &(*link)->next;
    unlink_and_free(link);
}
