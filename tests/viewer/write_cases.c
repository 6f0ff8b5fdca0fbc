// Writes the traces that the viewer's end-to-end tests open into the current folder.
#include "tests/viewer/cases.h"

int main(void)
{
    case_write("residual.uft", case_residual(CASE_ROW + 256, 40), 1, NULL);
    case_write("late.uft", case_residual(4 * CASE_ROW, 2), 300, case_residual(CASE_ROW, 2));
    case_write("layers.uft", case_layers(1000), 3, NULL);
    case_write("none.uft", case_guarded(), 0, NULL);
    case_write("guarded.uft", case_guarded(), 1, NULL);
    case_write("double.uft", case_double_run(), 1, NULL);
    case_write("elided.uft", case_elided(4), 1, NULL);
    case_write("reorder.uft", case_reorder(), 1, NULL);
    case_write("race.uft", case_race(), 1, NULL);
    return 0;
}
