// Reads the part of the mangling grammar that kernels use. The C++ library's demangler is not in
// every process, and gives only text.
#include "capture/cuda/signature.h"

#include "core/base/containers.h"
#include "core/base/text.h"

enum { MOST_DEPTH = 64, LONGEST_TEXT = 1024 };

// A type, a name or a template argument.
typedef struct item {
    const char *text;
    uf_parameter_kind kind;
    bool is_const, is_list;
    const struct item *members; // of a pack, or of template arguments
    size_t count;
} item;

typedef struct parser {
    uf_arena *arena;
    const char *at;
    item *substitutions;
    item arguments;    // of the function whose signature is being read
    const char *plain; // the name, as far as it was read without arguments
    int depth;
    bool failed;
} parser;

static item read_type(parser *p);
static item read_argument(parser *p);

static item named(const char *text)
{
    return (item){.text = text, .kind = UF_PARAMETER_STRUCT};
}

// Whatever is read afterwards fails too.
static item fail(parser *p)
{
    p->failed = true;
    p->at = "";
    return named("");
}

static bool take(parser *p, const char *prefix)
{
    size_t length = strlen(prefix);
    bool found = strncmp(p->at, prefix, length) == 0;
    p->at += found ? length : 0;
    return found;
}

static bool at_one_of(const parser *p, const char *letters)
{
    return *p->at && strchr(letters, *p->at);
}

static bool at_end(parser *p)
{
    return p->failed || take(p, "E");
}

// Substitutions can double a text again and again, so it is cut.
static const char *join(parser *p, const char *first, const char *middle, const char *last)
{
    return uf_arena_printf(p->arena, "%.*s%s%.*s", LONGEST_TEXT, first, middle, LONGEST_TEXT, last);
}

static item remember(parser *p, item made)
{
    arrput(p->substitutions, made);
    return made;
}

// Frees `members`.
static item list_of(parser *p, item *members)
{
    item list = {.text = "", .is_list = true, .count = arrlenu(members)};
    list.members = uf_arena_copy(p->arena, members, list.count * sizeof *members);
    for (size_t i = 0; i < list.count; i++)
        list.text = join(p, list.text, *list.text && *members[i].text ? ", " : "", members[i].text);
    arrfree(members);
    return list;
}

static item read_list(parser *p, item (*read)(parser *))
{
    item *members = NULL;
    while (!at_end(p)) {
        item member = read(p);
        arrput(members, member);
    }
    return list_of(p, members);
}

// "_" is the first, and a number before it counts from the second.
static item read_reference(parser *p, int base, const item *items, size_t count)
{
    char *end = (char *)p->at;
    size_t index = *p->at == '_' ? 0 : strtoul(p->at, &end, base) + 1;
    p->at = end;
    return take(p, "_") && index < count ? items[index] : fail(p);
}

static item read_identifier(parser *p)
{
    char *start;
    size_t length = strtoul(p->at, &start, 10);
    if (!at_one_of(p, "123456789") || length > strlen(start))
        return fail(p);
    p->at = start + length;
    bool anonymous = strncmp(start, "_GLOBAL__N", 10) == 0;
    return named(anonymous ? "(anonymous namespace)"
                           : uf_arena_printf(p->arena, "%.*s", (int)length, start));
}

// Each beginning of a name can be substituted; the whole is the caller's to remember, if `is_new`.
// `arguments` gets those that it ends with.
static item read_name(parser *p, item *arguments, bool *is_new)
{
    bool nested = take(p, "N");
    item name = named("");
    *is_new = false;
    if (take(p, "St")) {
        name = named("std");
    } else if (take(p, "S")) {
        name = read_reference(p, 36, p->substitutions, arrlenu(p->substitutions));
    } else if (take(p, "T")) {
        name = read_reference(p, 10, p->arguments.members, p->arguments.count);
        *is_new = true;
    }
    bool wants_identifier = !*name.text && !name.is_list ? true : strcmp(name.text, "std") == 0;
    for (bool closed = false; nested ? !at_end(p) : wants_identifier || (!closed && *p->at == 'I');
         wants_identifier = false) {
        if (*is_new)
            remember(p, name);
        *is_new = true;
        closed = take(p, "I");
        *arguments = closed ? read_list(p, read_argument) : (item){0};
        if (closed) {
            name = named(join(p, name.text, "<", join(p, arguments->text, ">", "")));
            continue;
        }
        take(p, "L");
        // nvcc puts static functions into a namespace whose name differs from build to build.
        const char *scope = uf_starts_with(name.text, "_INTERNAL_") ? "" : name.text;
        name = named(join(p, scope, *scope ? "::" : "", read_identifier(p).text));
        p->plain = p->depth == 0 && !p->failed ? name.text : p->plain;
    }
    return name;
}

// A qualifier or a pointer. On a pack it applies to each member.
static item wrap(parser *p, item inner, const char *suffix)
{
    if (inner.is_list) {
        item *members = NULL;
        for (size_t i = 0; i < inner.count; i++) {
            item member = wrap(p, inner.members[i], suffix);
            arrput(members, member);
        }
        return list_of(p, members);
    }
    item made = inner;
    made.text = join(p, inner.text, suffix, "");
    made.is_const |= strcmp(suffix, " const") == 0;
    if (*suffix == '*' || *suffix == '&') {
        made.kind = inner.is_const ? UF_PARAMETER_CONST_POINTER : UF_PARAMETER_POINTER;
        made.is_const = false;
    }
    return made;
}

static const char *builtin_name(char letter)
{
    static const char *const names['z' - 'a' + 1] = {
        ['a' - 'a'] = "signed char",
        ['b' - 'a'] = "bool",
        ['c' - 'a'] = "char",
        ['d' - 'a'] = "double",
        ['e' - 'a'] = "long double",
        ['f' - 'a'] = "float",
        ['h' - 'a'] = "unsigned char",
        ['i' - 'a'] = "int",
        ['j' - 'a'] = "unsigned int",
        ['l' - 'a'] = "long",
        ['m' - 'a'] = "unsigned long",
        ['n' - 'a'] = "__int128",
        ['o' - 'a'] = "unsigned __int128",
        ['s' - 'a'] = "short",
        ['t' - 'a'] = "unsigned short",
        ['v' - 'a'] = "void",
        ['x' - 'a'] = "long long",
        ['y' - 'a'] = "unsigned long long",
    };
    return letter >= 'a' && letter <= 'z' ? names[letter - 'a'] : NULL;
}

static item read_compound_type(parser *p)
{
    if (at_one_of(p, "rVK")) {
        take(p, "r");
        take(p, "V");
        bool is_const = take(p, "K");
        return remember(p, wrap(p, read_type(p), is_const ? " const" : ""));
    }
    if (take(p, "P"))
        return remember(p, wrap(p, read_type(p), "*"));
    if (take(p, "R") || take(p, "O"))
        return remember(p, wrap(p, read_type(p), "&"));
    if (take(p, "Dp"))
        return remember(p, read_type(p));
    if (take(p, "Dn"))
        return (item){.text = "nullptr_t"};
    if (take(p, "F"))
        return remember(p, named(join(p, "function(", read_list(p, read_type).text, ")")));
    if (take(p, "A")) {
        p->at += strspn(p->at, "0123456789");
        return take(p, "_") ? remember(p, wrap(p, read_type(p), "[]")) : fail(p);
    }
    item arguments;
    bool is_new;
    item name = read_name(p, &arguments, &is_new);
    return is_new ? remember(p, name) : name;
}

static item read_type(parser *p)
{
    const char *builtin = builtin_name(*p->at);
    if (builtin) {
        p->at++;
        return (item){.text = builtin, .kind = UF_PARAMETER_VALUE};
    }
    item type = ++p->depth > MOST_DEPTH ? fail(p) : read_compound_type(p);
    p->depth--;
    return type;
}

// Leaves the parser at the first parameter.
static item read_function_name(parser *p)
{
    item arguments = {0};
    bool is_new;
    item name = read_name(p, &arguments, &is_new);
    p->arguments = arguments;
    return name;
}

static item read_literal(parser *p)
{
    if (take(p, "_Z")) {
        item outer = p->arguments, name = read_function_name(p);
        read_list(p, read_type);
        p->arguments = outer;
        return name;
    }
    bool is_builtin = builtin_name(*p->at) != NULL;
    item type = read_type(p);
    const char *sign = take(p, "n") ? "-" : "";
    size_t length = strspn(p->at, "0123456789abcdef");
    const char *value = uf_arena_printf(p->arena, "%s%.*s", sign, (int)length, p->at);
    p->at += length;
    if (!take(p, "E"))
        return fail(p);
    if (strcmp(type.text, "bool") == 0)
        return named(*value == '0' ? "false" : "true");
    return named(is_builtin ? value : join(p, "(", type.text, join(p, "", ")", value)));
}

// Literals, template parameters and addresses.
static item read_expression(parser *p)
{
    const char *sign = take(p, "ad") ? "&" : "";
    item value = take(p, "L")   ? read_literal(p)
                 : take(p, "T") ? read_reference(p, 10, p->arguments.members, p->arguments.count)
                                : fail(p);
    return take(p, "E") ? named(join(p, "", sign, value.text)) : fail(p);
}

static item read_argument(parser *p)
{
    item argument = ++p->depth > MOST_DEPTH ? fail(p)
                    : take(p, "L")          ? read_literal(p)
                    : take(p, "X")          ? read_expression(p)
                    : take(p, "J")          ? read_list(p, read_argument)
                                            : read_type(p);
    p->depth--;
    return argument;
}

// Returns how many the signature has, or has before the part that is not understood.
static size_t read_parameters(parser *p, uf_parameter *parameters, uint32_t count)
{
    size_t found = 0;
    if (p->arguments.is_list)
        read_type(p); // a template states its result
    while (*p->at && *p->at != '.' && !take(p, "v")) {
        item type = read_type(p);
        for (size_t i = 0; !p->failed && i < (type.is_list ? type.count : 1); i++, found++)
            if (found < count)
                parameters[found].kind = type.is_list ? type.members[i].kind : type.kind;
    }
    return found;
}

const char *cuda_read_signature(uf_arena *arena, const char *mangled, uf_parameter *parameters,
                                uint32_t count)
{
    // Separate compilation puts a prefix before the name of a static kernel.
    const char *start = strstr(mangled, "_Z");
    parser p = {.arena = arena, .at = start ? start + 2 : "", .plain = mangled};
    const char *name = read_function_name(&p).text;
    name = p.failed ? p.plain : name;
    size_t known = read_parameters(&p, parameters, count);
    if (known > count || (known < count && !p.failed))
        known = 0;
    for (uint32_t i = 0; i < count; i++) {
        uf_parameter *parameter = &parameters[i];
        if (i >= known || (parameter->kind != UF_PARAMETER_VALUE && parameter->size != 8))
            parameter->kind = UF_PARAMETER_STRUCT;
        // What holds a pointer is aligned as one.
        if (parameter->offset % 8 || parameter->size % 8)
            parameter->kind = UF_PARAMETER_VALUE;
    }
    arrfree(p.substitutions);
    return name;
}
