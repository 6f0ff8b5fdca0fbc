#include "viewer/scene/layout.h"

#include "core/base/containers.h"

#include <math.h>

// In points, when the whole height is in view.
enum {
    FOLDED_HEIGHT = 3,
    LANE_TOP = 3,
    LANE_BOTTOM = 7,
    CALLOUT_HEIGHT = 66,
    TALLEST_SEGMENT = 96
};
enum { RANKS = 5 };

static bool is_busy(const vw_column *column)
{
    return column->uploads || column->downloads || column->waits;
}

static void build_edges(vw_layout *layout, const vw_scene *scene, const vw_emphasis *emphasis)
{
    size_t count = arrlenu(scene->columns), emphasised = arrlenu(emphasis->columns);
    double *widths = uf_alloc(count, sizeof *widths), window = 0;
    for (size_t i = 0; i < count; i++) {
        widths[i] = scene->columns[i].works ? 1 : is_busy(&scene->columns[i]) ? 0.75 : 0.4;
        if ((double)i >= emphasis->window.from && (double)i < emphasis->window.to)
            window += widths[i];
    }
    // However far apart they are, the favoured columns get half of the window.
    for (size_t i = 0; i < emphasised; i++)
        widths[emphasis->columns[i]] = fmax(widths[emphasis->columns[i]], 0.7) *
                                       fmax(1.5, window / fmax(4, (double)emphasised) - 1);
    double total = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        total += widths[i];
    for (size_t i = 0; i < count; i++) {
        arrput(layout->edges, sum / total);
        sum += widths[i];
    }
    arrput(layout->edges, 1);
    free(widths);
}

vw_lane *vw_find_lane(const vw_layout *layout, uint32_t buffer)
{
    for (size_t low = 0, high = arrlenu(layout->by_buffer); low < high;) {
        size_t middle = (low + high) / 2;
        vw_lane *lane = &layout->lanes[layout->by_buffer[middle]];
        if (lane->buffer->id == buffer)
            return lane;
        if (lane->buffer->id < buffer)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static int lane_rank(const vw_lane *lane)
{
    static const int ranks[] = {[UF_USAGE_COMPUTE] = 0, [UF_USAGE_ANY] = 2, [UF_USAGE_WEIGHTS] = 4};
    return ranks[lane->buffer->usage] + lane->buffer->host;
}

static int by_rank(const void *a, const void *b)
{
    const vw_lane *x = a, *y = b;
    return lane_rank(x) != lane_rank(y) ? lane_rank(x) - lane_rank(y)
                                        : (x->buffer > y->buffer) - (x->buffer < y->buffer);
}

static void list_lanes(vw_layout *layout, const uf_memory *memory)
{
    const uf_catalog *catalog = memory->catalog;
    int32_t *slots = uf_alloc((size_t)catalog->buffer_count + 1, sizeof *slots);
    for (int32_t i = 0; i < memory->value_count; i++) {
        const uf_buffer *buffer = uf_find_buffer(catalog, memory->values[i].bytes.buffer);
        if (!buffer)
            continue;
        int32_t *slot = &slots[buffer - catalog->buffers];
        if (!*slot) {
            arrput(layout->lanes,
                   ((vw_lane){.buffer = buffer, .first_tensor = memory->values[i].owner}));
            *slot = (int32_t)arrlen(layout->lanes);
        }
        vw_lane *lane = &layout->lanes[*slot - 1];
        lane->last_use = UF_MAX(lane->last_use, memory->values[i].dies);
        lane->tensor_count += memory->values[i].owner == memory->values[i].tensor;
        lane->written |= memory->values[i].state != UF_VALUE_GIVEN;
    }
    if (layout->lanes)
        qsort(layout->lanes, arrlenu(layout->lanes), sizeof *layout->lanes, by_rank);
    for (int32_t i = 0; i < arrlen(layout->lanes); i++)
        slots[layout->lanes[i].buffer - catalog->buffers] = i + 1;
    for (uint32_t i = 0; i < catalog->buffer_count; i++)
        if (slots[i])
            arrput(layout->by_buffer, slots[i] - 1);
    free(slots);
}

// Where a range of some rank starts or ends.
typedef struct border {
    uint32_t buffer;
    int8_t rank, step;
    uint64_t address;
} border;

static void add_borders(border **borders, uf_range range, int rank)
{
    if (!range.size)
        return;
    arrput(*borders, ((border){range.buffer, (int8_t)rank, 1, range.offset}));
    arrput(*borders, ((border){range.buffer, (int8_t)rank, -1, vw_end_of(range)}));
}

static int by_address(const void *a, const void *b)
{
    const border *x = a, *y = b;
    return x->buffer != y->buffer ? (x->buffer > y->buffer) - (x->buffer < y->buffer)
                                  : (x->address > y->address) - (x->address < y->address);
}

static border *list_borders(const vw_scene *scene, const vw_emphasis *emphasis)
{
    border *borders = NULL;
    for (vw_layer layer = 0; layer < VW_LAYER_COUNT; layer++) {
        for (ptrdiff_t i = 0; layer != VW_REUSE && i < arrlen(scene->shapes[layer]); i++) {
            const vw_shape *shape = &scene->shapes[layer][i];
            bool context = layer != VW_BOX && layer != VW_EXTENSION &&
                           shape->time.from >= emphasis->window.from &&
                           shape->time.from < emphasis->window.to;
            add_borders(&borders, shape->span, context);
        }
    }
    for (ptrdiff_t i = 0; i < arrlen(emphasis->ranges); i++)
        add_borders(&borders, emphasis->ranges[i], 2);
    for (ptrdiff_t i = 0; i < arrlen(emphasis->primary); i++)
        add_borders(&borders, emphasis->primary[i], 3);
    add_borders(&borders, emphasis->focus, 4);
    if (borders)
        qsort(borders, arrlenu(borders), sizeof *borders, by_address);
    return borders;
}

static void list_knots(vw_layout *layout, const vw_scene *scene, const vw_emphasis *emphasis)
{
    border *borders = list_borders(scene, emphasis);
    int32_t open[RANKS] = {0};
    for (ptrdiff_t i = 0; i < arrlen(borders); i++) {
        open[borders[i].rank] += borders[i].step;
        vw_lane *lane = vw_find_lane(layout, borders[i].buffer);
        if (!lane || (i + 1 < arrlen(borders) && by_address(&borders[i], &borders[i + 1]) == 0))
            continue;
        vw_knot knot = {borders[i].address, .empty = true};
        for (int rank = 0; rank < RANKS; rank++)
            if (open[rank])
                knot = (vw_knot){knot.address, .rank = rank};
        arrput(lane->knots, knot);
    }
    arrfree(borders);
}

static int top_rank(const vw_lane *lane)
{
    int rank = 0;
    for (ptrdiff_t i = 0; i < arrlen(lane->knots); i++)
        rank = UF_MAX(rank, lane->knots[i].rank);
    return rank;
}

static void fold_lanes(vw_layout *layout, vw_fold *folds)
{
    int best = 0;
    bool any_open = false;
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++) {
        best = UF_MAX(best, top_rank(&layout->lanes[i]));
        any_open |= layout->lanes[i].written;
    }
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++) {
        vw_lane *lane = &layout->lanes[i];
        const vw_fold *choice = folds ? hmgetp_null(folds, lane->buffer->id) : NULL;
        bool weights = lane->buffer->usage == UF_USAGE_WEIGHTS && !lane->written && any_open;
        lane->folded = choice ? choice->value : best >= 2 ? top_rank(lane) < 2 : weights;
    }
}

// Until the lanes are stacked, a knot's y is the height of the segment above it, in any unit.
static void weigh_lane(vw_lane *lane, int32_t node_count)
{
    double total = 0;
    for (ptrdiff_t i = 0; i + 1 < arrlen(lane->knots); i++) {
        vw_knot *knot = &lane->knots[i];
        knot->y = knot->empty ? 1.5 : 1 + log2(1 + (double)(knot[1].address - knot->address) / 64);
        total += knot->y;
    }
    // Caches, and inputs that are dead early on, have many tensors but show little.
    double share = sqrt(total) * (lane->buffer->usage != UF_USAGE_COMPUTE
                                      ? 0.25
                                      : fmax(0.25, (lane->last_use + 1.0) / (node_count + 1)));
    for (ptrdiff_t i = 0; i + 1 < arrlen(lane->knots); i++)
        lane->knots[i].y *= share / total;
}

#define EACH_OPEN_SEGMENT(layout, knot)                                                            \
    for (vw_lane *lane = (layout)->lanes; lane && lane < &arrlast((layout)->lanes) + 1; lane++)    \
        for (vw_knot *knot = lane->knots; knot && !lane->folded && knot < &arrlast(lane->knots);   \
             knot++)

// Each rank, with those above it, gets at least its share of itself and the rank below.
static void emphasise(vw_layout *layout)
{
    static const double shares[RANKS] = {0, 0.88, 0.66, 0.6, 0.3};
    for (int rank = RANKS - 1; rank > 0; rank--) {
        double above = 0, below = 0;
        EACH_OPEN_SEGMENT(layout, knot)
        {
            above += knot->rank >= rank ? knot->y : 0;
            below += knot->rank == rank - 1 ? knot->y : 0;
        }
        double factor = fmax(1, shares[rank] / (1 - shares[rank]) * below / fmax(above, 1e-30));
        EACH_OPEN_SEGMENT(layout, knot)
        {
            knot->y *= knot->rank >= rank ? factor : 1;
        }
    }
}

static double bytes_of(const vw_lane *lane)
{
    return lane->knots ? (double)(arrlast(lane->knots).address - lane->knots[0].address) : 0;
}

static double weight_of(const vw_lane *lane)
{
    double weight = 0;
    for (ptrdiff_t i = 0; i + 1 < arrlen(lane->knots); i++)
        weight += lane->knots[i].y;
    return weight;
}

// The compute buffers keep their joint weight, and each other lane its own: on their scale, a cache
// would leave no room for them.
static void make_linear(vw_layout *layout)
{
    double weight = 0, bytes = 0;
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++) {
        const vw_lane *lane = &layout->lanes[i];
        if (!lane->folded && lane->buffer->usage == UF_USAGE_COMPUTE) {
            weight += weight_of(lane);
            bytes += bytes_of(lane);
        }
    }
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++) {
        vw_lane *lane = &layout->lanes[i];
        double per_byte = lane->buffer->usage == UF_USAGE_COMPUTE
                              ? weight / fmax(bytes, 1)
                              : weight_of(lane) / fmax(bytes_of(lane), 1);
        for (vw_knot *knot = lane->knots; knot && knot < &arrlast(lane->knots); knot++)
            knot->y = per_byte * (double)(knot[1].address - knot->address);
    }
}

// Turns weights into points, and returns how many of `room` are left over.
static double fit_segments(vw_layout *layout, double room)
{
    double total = 0, tallest = 0;
    EACH_OPEN_SEGMENT(layout, knot)
    {
        total += knot->y;
        tallest = fmax(tallest, knot->y);
    }
    double limit = layout->linear ? room : fmax(TALLEST_SEGMENT, room / 3);
    double factor = total ? fmin(room / total, limit / tallest) : 0;
    EACH_OPEN_SEGMENT(layout, knot)
    {
        knot->y *= factor;
    }
    return room - total * factor;
}

// Returns the height of the last knot.
static double stack_knots(vw_lane *lane, double y, double unit)
{
    for (ptrdiff_t i = 0; i < arrlen(lane->knots); i++) {
        double size = lane->folded ? FOLDED_HEIGHT / (double)UF_MAX(arrlen(lane->knots) - 1, 1)
                                   : lane->knots[i].y;
        lane->knots[i].y = y;
        y += i + 1 < arrlen(lane->knots) ? size * unit : 0;
    }
    return y;
}

// Callouts go beneath what they point at.
static bool needs_callout_space(const vw_lane *lane, const vw_emphasis *emphasis)
{
    for (ptrdiff_t i = 0; i < arrlen(emphasis->callout_buffers); i++)
        if (emphasis->callout_buffers[i] == lane->buffer->id)
            return !lane->folded;
    return false;
}

static void stack_lanes(vw_layout *layout, double height, const vw_emphasis *emphasis)
{
    double fixed = emphasis->bottom_margin, open = 0, wanting = 0;
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++) {
        fixed +=
            VW_TITLE_HEIGHT + (layout->lanes[i].folded ? FOLDED_HEIGHT : LANE_TOP + LANE_BOTTOM);
        open += !layout->lanes[i].folded;
        wanting += needs_callout_space(&layout->lanes[i], emphasis);
    }
    height = fmax(height, fixed * 1.5 + 1);
    double padding = wanting ? fmin(CALLOUT_HEIGHT, (height - fixed) * 0.3 / wanting) : 0;
    double spare = fit_segments(layout, height - fixed - padding * wanting);
    double y = (emphasis->bottom_margin + (open ? 0 : spare)) / height,
           pad = open ? spare / open / 2 : 0;
    for (ptrdiff_t i = arrlen(layout->lanes) - 1; i >= 0; i--) {
        vw_lane *lane = &layout->lanes[i];
        double bottom_margin =
            lane->folded ? 0
                         : LANE_BOTTOM + pad + (needs_callout_space(lane, emphasis) ? padding : 0);
        double top = stack_knots(lane, y + bottom_margin / height, 1 / height);
        lane->y =
            (vw_span){y, top + (VW_TITLE_HEIGHT + (lane->folded ? 0 : LANE_TOP + pad)) / height};
        y = lane->y.to;
    }
}

void vw_layout_build(vw_layout *layout, const vw_scene *scene, const vw_emphasis *emphasis,
                     vw_fold *folds, double height)
{
    vw_layout_free(layout);
    build_edges(layout, scene, emphasis);
    list_lanes(layout, scene->memory);
    list_knots(layout, scene, emphasis);
    fold_lanes(layout, folds);
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++)
        weigh_lane(&layout->lanes[i], scene->graph->node_count);
    if (layout->linear)
        make_linear(layout);
    else
        emphasise(layout);
    stack_lanes(layout, height, emphasis);
}

void vw_layout_free(vw_layout *layout)
{
    for (ptrdiff_t i = 0; i < arrlen(layout->lanes); i++)
        arrfree(layout->lanes[i].knots);
    arrfree(layout->lanes);
    arrfree(layout->by_buffer);
    arrfree(layout->edges);
    layout->serial++;
}
