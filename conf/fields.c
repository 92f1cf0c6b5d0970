/* Fields. */
#include "conf/fields.h"

#include "conf/variable.h"

static bool field_blame(const Key *key, const Value *value, GError **error) {
    g_prefix_error(error, "%s: ", key_field(key));
    return value_blame(value, error);
}

static const char *item_read(const Key *key, const Value *item, const char *text,
                             const KeyScope *scope, GError **error) {
    const char *read = !key->expands || variable_check_references(text, false, error)
                           ? key_read_text(key, text, scope, error)
                           : NULL;
    if (!read)
        field_blame(key, item, error);
    return read;
}

static const char *variable_join(const Value *pair, Arena *arena, GError **error) {
    if (strchr(pair->text, '=')) {
        value_fail(pair, error, "the name of a variable can't hold \"=\"");
        return NULL;
    }
    return value_expect(pair + 1, VALUE_PLAIN, pair->text, error)
               ? arena_printf(arena, "%s=%s", pair->text, pair[1].text)
               : NULL;
}

/* A single value stands for a list of one, unless it looks like several words. */
static bool list_read(const Key *key, Strings *field, const Value *value, const KeyScope *scope,
                      GError **error) {
    g_autoptr(Arena) scratch = arena_new();
    bool pairs = key->type == KEY_ENV && value->kind == VALUE_MAP;
    bool lone = value_is_scalar(value) && !value_is_null(value) &&
                (key->type != KEY_WORDS || !strchr(value->text, ' '));
    ValueKind usual = key->type == KEY_ENV && value->kind != VALUE_LIST ? VALUE_MAP : VALUE_LIST;
    if (!lone && !value_expect(value, usual, key_field(key), error))
        return false;
    const Value *items = lone ? value : value->items;
    size_t count = lone ? 1 : value->count;
    size_t length = key->type == KEY_ENV ? strings_count(*field) : 0;
    const char **list = arena_adopt(scope->arena, g_new0(const char *, length + count + 1));
    for (size_t i = 0; i < length; i++)
        list[i] = (*field)[i];
    for (size_t i = 0; i < count; i += 1 + pairs) {
        if (!value_expect(&items[i], VALUE_PLAIN, "an item of this list", error))
            return false;
        const char *text = pairs ? variable_join(&items[i], scratch, error) : items[i].text;
        if (!text || !(list[length++] = item_read(key, &items[i], text, scope, error)))
            return false;
    }
    *field = length ? list : NULL;
    return true;
}

static bool command_read(const Key *key, Strings *field, const Value *value, const KeyScope *scope,
                         GError **error) {
    if (value_is_scalar(value) ? !value->text[strspn(value->text, " \t\n")] : !value->count)
        return value_fail(value, error, "the command is empty");
    if (!value_is_scalar(value))
        return list_read(key, field, value, scope, error);
    *field = arena_append(scope->arena, (const char *[]){"/bin/sh", "-c", NULL},
                          arena_copy(scope->arena, value->text));
    return true;
}

static bool field_read(const Key *key, void *target, const Value *value, const KeyScope *scope,
                       GError **error) {
    void *field = (char *)target + key->offset;
    switch (key->type) {
    case KEY_PATHS:
    case KEY_WORDS:
    case KEY_TEXTS:
    case KEY_ENV:
        return list_read(key, field, value, scope, error);
    case KEY_COMMAND:
        return command_read(key, field, value, scope, error);
    case KEY_JSON:
        *(const char **)field = arena_adopt(scope->arena, value_json(value));
        return true;
    case KEY_GROUP:
        return value_expect(value, VALUE_MAP, key_field(key), error) &&
               fields_read(key->keys, field, value, scope, error);
    case KEY_TASK:
    case KEY_TASKS:
        return value_expect(value, key->type == KEY_TASK ? VALUE_MAP : VALUE_LIST, key_field(key),
                            error);
    default:
        return value_expect(value, VALUE_PLAIN, key_field(key), error) &&
               (((!key->expands || variable_check_references(value->text, false, error)) &&
                 key_set(key, target, value->text, scope, error)) ||
                field_blame(key, value, error));
    }
}

static bool field_refuse(const Key *keys, const Value *name, GError **error) {
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (const Key *key = keys; key->name; key++) {
        if (key->type == KEY_TASK && keys_find_field(key->keys, name->text))
            return value_fail(name, error,
                              "unknown key \"%s\" for a job. It belongs in a task, or in \"%s\".",
                              name->text, key_field(key));
        g_ptr_array_add(known, (char *)key_field(key));
    }
    g_ptr_array_add(known, NULL);
    return value_fail_unknown(name, (Strings)known->pdata, error);
}

bool fields_read(const Key *keys, void *target, const Value *map, const KeyScope *scope,
                 GError **error) {
    for (size_t i = 0; i < map->count; i += 2) {
        const Key *key = keys_find_field(keys, map->items[i].text);
        if (!key)
            return field_refuse(keys, &map->items[i], error);
        if (!field_read(key, target, &map->items[i + 1], scope, error))
            return false;
    }
    return true;
}
